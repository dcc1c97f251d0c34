// What a developer needs to write the receiving end.

import { html } from "../base/preact.js";
import { CopyButton } from "../controls/buttons.js";
import { Card, Page } from "../controls/page.js";

const VERIFYING = `from standardwebhooks import Webhook

# Raises an error if the signature is wrong or old.
event = Webhook(SIGNING_SECRET).verify(raw_body, headers)
print(event["event_id"], event["type"], event["data"])`;

export const Guide = () => html`
  <${Page} title="Guide" about="How to receive webhooks.">
    <div class="editor stack">
      <${Card} title="Answer each request" padded>
        <p>We send a POST request with a JSON body, which holds the event's <code>event_id</code>, <code>type</code>, <code>time</code> and <code>data</code>. Answer with any 2xx status, quickly, and do slow work afterwards. Redirects are not followed.</p>
        <p>An event may arrive twice, so ignore an <code>event_id</code> that you have already handled.</p>
      <//>
      <${Card} title="Check the signature" padded actions=${html`<${CopyButton} text=${VERIFYING} what="the example" />`}>
        <p>Requests are signed as the Standard Webhooks specification says, in the headers <code>webhook-id</code>, <code>webhook-timestamp</code> and <code>webhook-signature</code>. Its libraries check them with your endpoint's signing secret. In Python:</p>
        <pre class="answer" tabindex="0">${VERIFYING}</pre>
      <//>
      <${Card} title="After an outage" padded>
        <ul>
          <li><strong>The endpoint is failing.</strong> We keep trying, and it shows when. Once your server is back, choose Retry now.</li>
          <li><strong>The endpoint has stopped.</strong> That follows a 410 answer, or a long time of failing. Its events are kept, so choose Resume.</li>
          <li><strong>Events are listed under Failed.</strong> They used up their attempts. Resend one, or all of them.</li>
          <li><strong>You accepted events, and then lost them.</strong> In the endpoint's settings, choose Resend a period.</li>
        </ul>
      <//>
    </div>
  <//>`;
