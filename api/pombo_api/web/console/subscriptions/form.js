// Every field of a subscription.

import { listed } from "../../base/format.js";
import { html } from "../../base/preact.js";
import { Field, useForm } from "../../controls/form.js";
import { Card } from "../../controls/page.js";
import { allOf, ConditionFields, conditionOf, NO_CONDITION } from "../../parts/events/condition.js";
import { EditSubscription, HeadersField, NewSubscription, UrlField } from "../../parts/subscriptions/editor.js";
import { TypesField } from "../../parts/subscriptions/types-field.js";
import { FilterPreview } from "../events/filter-preview.js";
import { BROKER_FIELDS } from "./broker-fields.js";

const MODES = {
  webhook: "Webhook: events are posted to a URL",
  pull: "Pull: your code asks for events",
  websocket: "WebSocket: events are streamed",
  kafka: "Kafka: events are written to a topic",
  rabbitmq: "RabbitMQ: events go to an exchange",
  sqs: "SQS: events are sent to a queue",
};

const Amount = ({ name, label, usual }) => html`
  <${Field} name="delivery.${name}" label=${label} type="number" step="any" placeholder=${usual} />`;

/** Writes into the filter as its plain fields are filled, so that nothing is left to apply. */
function FilterBuilder({ form }) {
  const parts = useForm({ ...NO_CONDITION, written: "" });
  function set(changes) {
    const { written } = parts.values;
    const { filter } = form.values;
    const rest = written && filter.endsWith(written) ? filter.slice(0, -written.length).replace(/ && $/, "") : filter;
    const condition = conditionOf({ ...parts.values, ...changes });
    parts.set({ ...changes, written: condition });
    form.set({ filter: allOf(rest, condition) });
  }
  return html`
    <details>
      <summary>Write a condition with plain fields</summary>
      <div class="stack">
        <${ConditionFields} form=${{ ...parts, set }} />
        <div class="actions">
          <button type="button" onClick=${() => parts.set({ ...NO_CONDITION, written: "" })}>Add another condition</button>
        </div>
      </div>
    </details>`;
}

const PushTuning = ({ values, isNew, isWebhook }) => html`
  <div class="columns">
    <${Amount} name="retry.max_attempts" label="Attempts" usual="5" />
    <${Amount} name="retry.initial_seconds" label="First wait (s)" usual="10" />
    <${Amount} name="retry.max_seconds" label="Longest wait (s)" usual="600" />
  </div>
  <div class="columns">
    <${Amount} name="timeout_seconds" label="Timeout (s)" usual="10" />
    <${Amount} name="max_in_flight" label="Requests at once" usual="32" />
    <${Amount} name="rate_per_second" label="${isWebhook ? "Requests" : "Messages"} a second" usual="No limit" />
  </div>
  ${values["delivery.breaker"] && html`
    <${Amount} name="breaker.pause_after_seconds" label="Pause after failing for (s)" usual="432000, which is five days" />`}
  ${isWebhook && html`<${HeadersField} />`}
  ${isWebhook && isNew && html`
    <${Field} name="delivery.secret" label="Your own secret" optional code placeholder="whsec_…"
      hint="Leave it empty to have one made. One that you bring cannot be rotated." />`}`;

const BatchFields = () => html`
  <div class="columns">
    <${Amount} name="batch.max_events" label="Events in one request" usual="100" />
    <${Amount} name="batch.max_bytes" label="Bytes in one request" usual="262144" />
    <${Amount} name="batch.max_wait_seconds" label="Wait to fill (s)" usual="0" />
  </div>`;

const InboxTuning = () => html`
  <div class="columns">
    <${Amount} name="retry.max_attempts" label="Attempts" usual="No limit" />
    <${Amount} name="lease_seconds" label="Lease (s)" usual="30" />
  </div>`;

function Fields({ form, subscription }) {
  const { values } = form;
  const isNew = !subscription;
  const isWebhook = values["delivery.mode"] === "webhook";
  const BrokerFields = BROKER_FIELDS[values["delivery.mode"]];
  const isPushed = isWebhook || Boolean(BrokerFields);
  return html`
    <${Card} title="Destination" padded>
      <div class="columns">
        <${Field} name="name" label="Name" optional placeholder="Billing" />
        <${Field} name="delivery.mode" label="Delivery" options=${MODES} disabled=${!isNew} />
      </div>
      ${isWebhook && html`<${UrlField} />`}
      ${BrokerFields && html`<${BrokerFields} values=${values} stored=${subscription?.delivery} />`}
      ${(isNew || values.customer) && html`
        <${Field} name="customer" label="Customer" optional code disabled=${!isNew}
          hint="With a customer, it gets only that customer's events, and appears in their portal." />`}
    <//>
    <${Card} title="Events" padded>
      <${TypesField} form=${form} />
      <${Field} name="filter" label="Filter" optional code rows="2" placeholder="event.data.amount >= 100"
        hint="A CEL expression. Only events for which it is true are delivered." />
      <${FilterBuilder} form=${form} />
      <${FilterPreview} types=${listed(values.types)} filter=${values.filter} customer=${values.customer} />
    <//>
    <${Card} title="Behaviour" padded>
      ${isPushed && html`
        <${Field} name="delivery.breaker" type="checkbox" label="Hold events through an outage (breaker)"
          hint="While the receiver is down, events wait and only a probe is sent. Without this, they use up their attempts and become dead letters." />`}
      <${Field} name="delivery.ordered" type="checkbox" label="Keep each ordering key in order" disabled=${!isNew}
        hint="Events that share a key go one at a time. This cannot change later." />
      ${isWebhook && html`
        <${Field} name="delivery.batch" type="checkbox" label="Send events in batches"
          hint='Each body is then {"events": […]}, so the receiver must expect that.' />
        ${values["delivery.batch"] && html`<${BatchFields} />`}`}
      <details>
        <summary>Retries and limits</summary>
        <div class="stack">
          ${isPushed ? html`<${PushTuning} values=${values} isNew=${isNew} isWebhook=${isWebhook} />` : html`<${InboxTuning} />`}
        </div>
      </details>
    <//>`;
}

export const New = ({ query }) => html`
  <${NewSubscription} title="New subscription" action="Create" fields=${Fields} customer=${query.customer} />`;

export const Edit = ({ id }) => html`<${EditSubscription} id=${id} fields=${Fields} />`;
