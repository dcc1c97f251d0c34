import { go } from "../../base/address.js";
import { newIdempotencyKey } from "../../base/api.js";
import { apiTime, sentence } from "../../base/format.js";
import { withData } from "../../base/json.js";
import { html, useRef, useState } from "../../base/preact.js";
import { Problem } from "../../base/problems.js";
import { useSession } from "../../base/session.js";
import { closeDialog, Dialog } from "../../controls/dialog.js";
import { Field, Form, useForm, useIsShown } from "../../controls/form.js";
import { Notice } from "../../controls/states.js";
import { checkData } from "../../parts/subscriptions/dialogs.js";
import { useCatalogue } from "../../parts/types/catalogue.js";
import { examplesOf, TypeAndExample } from "../../parts/types/examples.js";
import { announce } from "../../parts/warnings.js";

const TIERS = { "": "Up to 16 KiB", advanced: "Up to 32 KiB (advanced)" };
const REJECTIONS = {
  schema_violation: ({ message }) => new Problem(`Rejected, because it does not fit the schema: ${message}.`, { field: "data" }),
  unknown_type: () => new Problem("Rejected, because this workspace takes only declared types. Check the spelling, or declare it under Types.", { field: "type" }),
};

const Warned = ({ event_id, warnings, done }) => html`
  <${Dialog} title="Published, with a warning">
    <div class="stack">
      <p>${done}</p>
      ${warnings.map(({ code, message }) => html`
        <${Notice} tone="warning" title=${code === "schema_violation" && "It does not fit the schema"}>${message}<//>`)}
      <div class="actions">
        <a class="button primary" href="#/events/${event_id}">Open the event</a>
        <button type="button" onClick=${closeDialog}>Close</button>
      </div>
    </div>
  <//>`;

/** `type` is one of the catalogue to start from. */
export function PublishDialog({ type }) {
  const session = useSession();
  const { types } = useCatalogue();
  const start = { type: type?.type ?? "", data: (type && examplesOf(type)[0]) ?? "{}" };
  const form = useForm({ ...start, customer: "", ordering_key: "", idempotency_key: "", seat: "", tier: "", deliver_at: "" });
  // Without a key, trying again after a lost answer would publish the event twice.
  const ownKey = useRef(`console-${newIdempotencyKey()}`);
  const [warned, setWarned] = useState();
  const shown = useIsShown();

  async function submit({ data, deliver_at, ...texts }) {
    checkData(data);
    const given = Object.entries(texts).map(([name, text]) => [name, text.trim()]).filter(([, text]) => text);
    const fields = { idempotency_key: ownKey.current, ...Object.fromEntries(given), deliver_at: apiTime(deliver_at) };
    if (!fields.type) throw new Problem("Give the event a type, such as order.paid.", { field: "type" });
    const { accepted: [entry], rejected: [refusal] } = await session.write("POST", "/events", `{"event":${withData(fields, data)}}`);
    if (refusal) throw REJECTIONS[refusal.code]?.(refusal) ?? new Problem(sentence(refusal.message));
    const isRepeat = entry.duplicate && fields.idempotency_key !== ownKey.current;
    const done = isRepeat ? "An event has this idempotency key already, so no other was made." : `Published ${fields.type}.`;
    if (!entry.warnings?.length || !shown.current) announce(session, done, entry);
    return { ...entry, done };
  }

  if (warned) return html`<${Warned} ...${warned} />`;
  return html`
    <${Dialog} title="Publish an event">
      <${Form} form=${form} submit=${submit} action="Publish" repeatable cancel=${closeDialog}
        done=${(entry) => (entry.warnings?.length ? setWarned(entry) : go(`#/events/${entry.event_id}`))}>
        <${TypeAndExample} form=${form} types=${types} label="Type" placeholder="order.paid"
          hint="It is a real event, which every matching subscription gets." />
        <${Field} name="data" label="Data" code rows="6" />
        <${Field} name="customer" label="Customer" optional code />
        <details>
          <summary>Keys, schedule and size</summary>
          <div class="columns">
            <${Field} name="ordering_key" label="Ordering key" code />
            <${Field} name="idempotency_key" label="Idempotency key" code />
            <${Field} name="seat" label="Seat" code />
            <${Field} name="deliver_at" label="Deliver at" type="datetime-local" />
            <${Field} name="tier" label="Size of the data" options=${TIERS} />
          </div>
        </details>
      <//>
    <//>`;
}
