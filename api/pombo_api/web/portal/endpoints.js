// A customer's endpoints, and the few fields of one.

import { useRead } from "../base/load.js";
import { html } from "../base/preact.js";
import { useSession } from "../base/session.js";
import { Field } from "../controls/form.js";
import { Icon } from "../controls/icon.js";
import { Card, Page } from "../controls/page.js";
import { Empty, Loaded } from "../controls/states.js";
import { EditSubscription, HeadersField, NewSubscription, UrlField } from "../parts/subscriptions/editor.js";
import { SubscriptionTable } from "../parts/subscriptions/list.js";
import { TypesField } from "../parts/subscriptions/types-field.js";

export function Endpoints() {
  const { readOnly } = useSession();
  const list = useRead("/subscriptions", {}, { seconds: 4 });
  const add = !readOnly && html`<a class="button primary" href="#/endpoints/new"><${Icon} name="plus" />Add an endpoint</a>`;
  const empty = html`
    <${Empty} icon="send" title="No endpoints yet">
      An endpoint is an address on your server. We send it a request whenever something happens in your account.
    <//>`;
  return html`
    <${Page} title="Endpoints" about="The addresses to which we send your events." actions=${add}>
      <${Card}>
        <${Loaded} from=${list}>
          ${({ subscriptions }) => html`<${SubscriptionTable} subscriptions=${subscriptions} empty=${empty} />`}
        <//>
      <//>
    <//>`;
}

function Fields({ form }) {
  const isWebhook = form.values["delivery.mode"] === "webhook";
  return html`
    <${Card} padded>
      ${isWebhook && html`<${UrlField} />`}
      <${Field} name="name" label="Name" optional placeholder="Production" />
      <${TypesField} form=${form} />
      ${isWebhook && html`
        <details>
          <summary>Headers and rate limit</summary>
          <div class="stack">
            <${HeadersField} />
            <${Field} name="delivery.rate_per_second" label="Requests a second" optional type="number" step="any"
              placeholder="No limit" hint="Events beyond it wait their turn." />
          </div>
        </details>`}
    <//>`;
}

export const New = () => html`<${NewSubscription} title="Add an endpoint" action="Add endpoint" fields=${Fields} />`;
export const Edit = ({ id }) => html`<${EditSubscription} id=${id} fields=${Fields} />`;
