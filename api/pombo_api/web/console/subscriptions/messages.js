// Consuming a pull subscription by hand.

import { counted } from "../../base/format.js";
import { html, useState } from "../../base/preact.js";
import { Problem } from "../../base/problems.js";
import { useSession } from "../../base/session.js";
import { ActionButton } from "../../controls/buttons.js";
import { JsonPreview } from "../../controls/json-view.js";
import { Card } from "../../controls/page.js";
import { Empty } from "../../controls/states.js";
import { Table } from "../../controls/table.js";
import { apiPath } from "../../parts/subscriptions/names.js";

const MESSAGES_OF_A_PULL = 10;
const VERBS = {
  ack: { label: "Ack", outcome: "Acknowledged" },
  nack: { label: "Nack", outcome: "Failed", fields: { reason: "nacked in the console" } },
  release: { label: "Release", outcome: "Released" },
  extend: { label: "Extend" },
};

function Verbs({ subscription, message }) {
  const { write } = useSession();
  const [outcome, setOutcome] = useState();
  async function send(route) {
    const { fields, outcome: ending } = VERBS[route];
    const lease = route === "extend" && { lease_seconds: subscription.delivery.lease_seconds };
    const answer = await write("POST", `${apiPath(subscription)}/${route}`, { receipts: [message.receipt], ...fields, ...lease });
    if (!Object.values(answer)[0]) throw new Problem("The lease has ended. Pull the message again.");
    setOutcome(ending);
    return ending ? undefined : "The lease starts again from now.";
  }
  const button = ([route, { label }]) => html`
    <${ActionButton} act=${() => send(route)} unavailable=${Boolean(outcome)}>${label}<//>`;
  return html`<div class="actions"><span class="muted" role="status">${outcome}</span>${Object.entries(VERBS).map(button)}</div>`;
}

export function Messages({ subscription }) {
  const { write } = useSession();
  const [messages, setMessages] = useState([]);
  async function pull() {
    const pulled = (await write("POST", `${apiPath(subscription)}/pull`, { max: MESSAGES_OF_A_PULL })).messages;
    if (!pulled.length) return "No message is ready.";
    setMessages(pulled);
    return `Leased ${counted(pulled.length, "message")}.`;
  }
  const columns = [
    {
      title: "Event",
      kind: "main",
      cell: ({ event_id, type, data }) => html`
        <a href="#/events/${event_id}">${type}</a><small class="clipped"><${JsonPreview} text=${data} /></small>`,
    },
    { title: "Actions", kind: "buttons", cell: (message) => html`<${Verbs} subscription=${subscription} message=${message} />` },
  ];
  return html`
    <${Card} about="A pull leases messages as a consumer would. Release one to give it back without using an attempt."
      actions=${html`<${ActionButton} act=${pull}>Pull ${MESSAGES_OF_A_PULL}<//>`}>
      <${Table} label="Leased messages" columns=${columns} rows=${messages} keyOf=${(each) => each.receipt}
        empty=${html`<${Empty} title="Nothing is pulled yet" />`} />
    <//>`;
}
