import { duration, number } from "../../base/format.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { Table } from "../../controls/table.js";
import { Chips } from "../../controls/text.js";
import { BROKERS } from "./brokers.js";
import { HealthNote, StateBadge } from "./health.js";
import { addressOf, nameOf, viewPath } from "./names.js";

const MODES = { webhook: "Webhook", pull: "Pull", websocket: "WebSocket" };

export function deliveryText({ delivery: { mode, ordered, batch } }) {
  const traits = [MODES[mode] ?? BROKERS[mode]?.name ?? mode, ordered && "ordered", batch && `batches of up to ${batch.max_events}`];
  return traits.filter(Boolean).join(", ");
}

export function SubscriptionTable({ subscriptions, empty }) {
  const session = useSession();
  const columns = [
    {
      title: "Name",
      kind: "main",
      cell: (each) => html`
        <a class="row-link" href="#${viewPath(session, each.subscription_id)}"><bdi>${nameOf(each)}</bdi></a>
        <small class="clipped">${(each.name && addressOf(each)) || deliveryText(each)}</small>`,
    },
    {
      title: "Events",
      kind: "share",
      cell: ({ types, filter }) => html`
        ${types.includes("*") ? "All events" : html`<${Chips} items=${types} />`}
        ${filter && html`<small class="clipped">if <code>${filter}</code></small>`}`,
    },
    {
      title: "State",
      kind: "share",
      cell: (each) => html`<${StateBadge} subscription=${each} /><${HealthNote} subscription=${each} />`,
    },
    {
      title: "Waiting",
      kind: "number",
      cell: ({ depth, oldest_pending_age_seconds: age }) => html`
        ${number(depth)}<span class="narrow-only"> waiting</span>
        ${depth > 0 && html`<small>oldest ${duration(age)}</small>`}`,
    },
  ];
  return html`
    <${Table} label="${session.words.subscription}s" columns=${columns} rows=${subscriptions}
      keyOf=${(each) => each.subscription_id} empty=${empty} />`;
}
