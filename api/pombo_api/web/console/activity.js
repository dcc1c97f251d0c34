// What the workspace has used: deliveries by day, and the calls of its keys.

import { duration, number } from "../base/format.js";
import { useRead } from "../base/load.js";
import { html } from "../base/preact.js";
import { Card, Links, Page } from "../controls/page.js";
import { Empty, Loaded } from "../controls/states.js";
import { Pager, Table } from "../controls/table.js";
import { Time } from "../controls/text.js";
import { PeriodButton } from "../parts/period.js";

const TABS = [
  { path: "/activity", label: "API calls" },
  { path: "/activity/usage", label: "Usage" },
];
const CALL_COLUMNS = [
  {
    title: "Call",
    kind: "main",
    cell: ({ method, route, request_id }) => html`
      <code>${method} ${route.replace("/v1/workspaces/{workspace}", "")}</code><small class="clipped">${request_id}</small>`,
  },
  { title: "Key", kind: "fit", cell: ({ key_id }) => html`<small>${key_id}</small>` },
  { title: "Status", kind: "number", cell: ({ status }) => html`<strong class="outcome ${status < 400 ? "good" : "bad"}">${status}</strong>` },
  { title: "Took", kind: "number", cell: ({ duration_ms }) => duration(duration_ms / 1000) },
  { title: "Time", kind: "time", cell: ({ at }) => html`<${Time} at=${at} />` },
];

function Calls({ query: { since, until, cursor } }) {
  return html`
    <${Loaded} from=${useRead("/activity", { since, until, cursor })}>
      ${({ activity, next_cursor }) => html`
        <${Table} key="${since} ${until} ${cursor}" label="API calls" columns=${CALL_COLUMNS} rows=${activity}
          keyOf=${(each) => each.request_id} empty=${html`<${Empty} icon="activity" title="No calls in this period" />`} />
        <${Pager} next=${next_cursor} />`}
    <//>`;
}

function UsageTable({ usage }) {
  const most = Math.max(1, ...usage.map(({ delivered }) => delivered));
  const columns = [
    { title: "Day (UTC)", kind: "lead", cell: ({ day }) => day },
    { title: "Beside the busiest day", kind: "rest", cell: ({ day, delivered }) => html`<progress aria-label=${day} max=${most} value=${delivered} />` },
    { title: "Delivered", kind: "number", cell: ({ delivered }) => number(delivered) },
  ];
  return html`
    <${Table} label="Usage" columns=${columns} rows=${usage.toSorted((a, b) => (a.day < b.day ? 1 : -1))} keyOf=${(each) => each.day}
      empty=${html`<${Empty} icon="activity" title="Nothing was delivered in this period" />`} />`;
}

const Usage = ({ query: { since, until } }) => html`
  <${Loaded} from=${useRead("/usage", { since, until })}>${({ usage }) => html`<${UsageTable} usage=${usage} />`}<//>`;

export function Activity({ tab, query }) {
  const [List, about] = tab === "usage"
    ? [Usage, "Completed deliveries of each UTC day."]
    : [Calls, "Every authenticated call, this console's too."];
  return html`
    <${Page} title="Activity">
      <${Links} label="Kinds of activity" links=${TABS} />
      <${Card} about=${about} actions=${html`<${PeriodButton} />`}><${List} query=${query} /><//>
    <//>`;
}
