// Lists of events, and the search that fills them.

import { useLoad } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { JsonPreview } from "../../controls/json-view.js";
import { Empty, Loaded } from "../../controls/states.js";
import { Pager, Table } from "../../controls/table.js";
import { Time } from "../../controls/text.js";

const PAGE_EVENTS = 50;
const MAX_CALLS_OF_A_PAGE = 10;

/** With a filter, a call reads only so many events and may find none, so this goes on for some more. */
export async function searchEvents({ read }, selection, wanted = PAGE_EVENTS) {
  const events = [];
  let { cursor } = selection;
  for (let calls = 0; calls < MAX_CALLS_OF_A_PAGE; calls++) {
    const page = await read("/events", { ...selection, cursor, limit: wanted - events.length });
    events.push(...page.events);
    cursor = page.next_cursor;
    if (!cursor || events.length >= wanted) break;
  }
  return { events, next_cursor: cursor };
}

/** Rows that are not `linked` cannot lead away from a half-filled form. */
export function EventTable({ events, empty, linked = true }) {
  const { seesCustomers } = useSession();
  const columns = [
    {
      title: "Type",
      kind: "lead",
      cell: ({ event_id, type, customer }) => html`
        ${linked ? html`<a class="row-link" href="#/events/${event_id}">${type}</a>` : html`<strong>${type}</strong>`}
        ${seesCustomers && customer && html` <span class="muted">${customer}</span>`}`,
    },
    { title: "Data", kind: "rest", cell: ({ data, erased }) => html`<span class="clipped muted">${erased ? "Erased" : html`<${JsonPreview} text=${data} />`}</span>` },
    { title: "Time", kind: "time", cell: ({ time }) => html`<${Time} at=${time} />` },
  ];
  return html`<${Table} label="Events" columns=${columns} rows=${events} keyOf=${(each) => each.event_id} empty=${empty} />`;
}

/** `selection` is the query of GET /events. `empty` is shown if it selects nothing at all. */
export function EventResults({ selection, seconds, empty }) {
  const session = useSession();
  const page = useLoad(() => searchEvents(session, selection), [selection], { seconds });
  const nothingSoFar = html`<${Empty} icon="search" title="No match so far">There are older events still to search.<//>`;
  const nothing = html`<${Empty} icon="search" title="No event matches">Try fewer conditions, or a longer period.<//>`;
  return html`
    <${Loaded} from=${page}>
      ${({ events, next_cursor }) => html`
        <${EventTable} key=${JSON.stringify(selection)} events=${events} empty=${next_cursor ? nothingSoFar : (empty ?? nothing)} />
        <${Pager} next=${next_cursor} forward=${events.length < PAGE_EVENTS ? "Search further back" : "Older"} />`}
    <//>`;
}
