import { go } from "../../base/address.js";
import { newIdempotencyKey } from "../../base/api.js";
import { apiTime, sentence } from "../../base/format.js";
import { withData } from "../../base/json.js";
import { html, useRef } from "../../base/preact.js";
import { Problem } from "../../base/problems.js";
import { useSession } from "../../base/session.js";
import { FormDialog } from "../../controls/dialog.js";
import { Field, useForm } from "../../controls/form.js";
import { checkData } from "../../parts/subscriptions/dialogs.js";

export function PublishDialog() {
  const { write } = useSession();
  const form = useForm({ type: "", data: "{}", customer: "", ordering_key: "", idempotency_key: "", seat: "", deliver_at: "" });
  // Without a key, trying again after a lost answer would publish the event twice.
  const ownKey = useRef(`console-${newIdempotencyKey()}`);
  const published = useRef();
  async function submit({ data, deliver_at, ...texts }) {
    checkData(data);
    const given = Object.entries(texts).map(([name, text]) => [name, text.trim()]).filter(([, text]) => text);
    const fields = { idempotency_key: ownKey.current, ...Object.fromEntries(given), deliver_at: apiTime(deliver_at) };
    if (!fields.type) throw new Problem("Give the event a type, such as order.paid.", { field: "type" });
    const { accepted, rejected } = await write("POST", "/events", `{"event":${withData(fields, data)}}`);
    if (rejected.length) throw new Problem(sentence(rejected[0].message));
    published.current = accepted[0].event_id;
    return `Published ${fields.type}.`;
  }
  return html`
    <${FormDialog} title="Publish an event" form=${form} submit=${submit} action="Publish" repeatable
      done=${() => go(`#/events/${published.current}`)}>
      <${Field} name="type" label="Type" code placeholder="order.paid" hint="It is a real event, which every matching subscription gets." />
      <${Field} name="data" label="Data" code rows="4" />
      <${Field} name="customer" label="Customer" optional code />
      <details>
        <summary>Keys and schedule</summary>
        <div class="columns">
          <${Field} name="ordering_key" label="Ordering key" code />
          <${Field} name="idempotency_key" label="Idempotency key" code />
          <${Field} name="seat" label="Seat" code />
          <${Field} name="deliver_at" label="Deliver at" type="datetime-local" />
        </div>
      </details>
    <//>`;
}
