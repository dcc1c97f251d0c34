// Erasing a person's events, and how far that is.

import { go } from "../base/address.js";
import { listed, number } from "../base/format.js";
import { useRead } from "../base/load.js";
import { html } from "../base/preact.js";
import { Problem } from "../base/problems.js";
import { useSession } from "../base/session.js";
import { Copyable } from "../controls/buttons.js";
import { DialogButton, FormDialog } from "../controls/dialog.js";
import { Field, useForm } from "../controls/form.js";
import { Card, Page } from "../controls/page.js";
import { Loaded, Notice } from "../controls/states.js";
import { Badge, Facts, Time } from "../controls/text.js";
import { EventView } from "../parts/events/view.js";

const SUBJECTS = { customer: "All events of a customer", seat: "All events of a seat", ids: "Events by their ids" };

export function EraseDialog({ customer = "", seat = "", ids = "" }) {
  const { write } = useSession();
  const form = useForm({ by: ids ? "ids" : seat ? "seat" : "customer", customer, seat, ids, confirmed: false });
  const { by } = form.values;
  function submit(values) {
    if (!values.confirmed) throw new Problem("Tick this to go on.", { field: "confirmed" });
    return write("POST", "/erasures", { [by]: by === "ids" ? listed(values.ids) : values[by].trim() });
  }
  return html`
    <${FormDialog} title="Erase events?" form=${form} submit=${submit} action="Erase" danger
      done=${({ erasure_id }) => go(`#/erasures/${erasure_id}`)}>
      <p>Their data, seat, customer and keys are removed, with their dead letters and the receivers' answers. They are never delivered again.</p>
      <${Field} name="by" label="What to erase" options=${SUBJECTS} />
      ${by === "ids"
        ? html`<${Field} key=${by} name="ids" label="Event ids" code rows="3" hint="One on each line, up to 1,000." />`
        : html`<${Field} key=${by} name=${by} label=${by === "seat" ? "Seat" : "Customer"} code hint="Later events are not erased." />`}
      <${Field} name="confirmed" type="checkbox" label="I understand that this cannot be undone" />
    <//>`;
}

const eraseButton = (event) => html`<${DialogButton} dialog=${EraseDialog} props=${{ ids: event.event_id }} class="danger">Erase…<//>`;

export const ErasableEvent = (props) => html`<${EventView} ...${props} moreActions=${eraseButton} />`;

function Progress({ erasure }) {
  const isDone = erasure.state === "done";
  const facts = {
    State: html`<${Badge} tone=${isDone ? "good" : "warning"}>${isDone ? "Done" : "Running"}<//>`,
    "Events erased": number(erasure.events),
    Id: html`<${Copyable} text=${erasure.erasure_id} what="id" />`,
    Requested: html`<${Time} at=${erasure.created_at} />`,
    Finished: isDone && html`<${Time} at=${erasure.done_at} />`,
    "Copies in Kafka expire by": erasure.kafka_clear_at && html`<${Time} at=${erasure.kafka_clear_at} />`,
  };
  return html`
    ${erasure.warnings?.map(({ message }) => html`<${Notice} tone="warning" title="Kafka keeps a copy">${message}<//>`)}
    ${isDone && erasure.events === 0 && html`
      <${Notice} tone="warning" title="It found no event to erase">Check the spelling, in which capitals count. An event that was erased before is not counted again.<//>`}
    <${Card} padded><${Facts} facts=${facts} /><//>`;
}

export const Erasure = ({ id }) => html`
  <${Page} title="Erasure" about="It goes on if you leave. Backups, and what receivers were sent, are not changed." back=${["#/events", "Events"]}>
    <${Loaded} from=${useRead(`/erasures/${id}`, undefined, { seconds: 2 })}>${(erasure) => html`<${Progress} erasure=${erasure} />`}<//>
  <//>`;
