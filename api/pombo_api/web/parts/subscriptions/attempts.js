// One subscription's attempts, newest first.

import { go, link, useAddress } from "../../base/address.js";
import { duration } from "../../base/format.js";
import { useRead } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { Choice } from "../../controls/form.js";
import { Card } from "../../controls/page.js";
import { Empty, Loaded } from "../../controls/states.js";
import { Pager, Table } from "../../controls/table.js";
import { Time } from "../../controls/text.js";
import { Outcome } from "../outcomes.js";
import { PeriodButton } from "../period.js";
import { apiPath } from "./names.js";

const OUTCOMES = { "": "All attempts", failed: "Failed", succeeded: "Succeeded" };
const COLUMNS = [
  {
    title: "Outcome",
    kind: "main",
    cell: (each) => html`
      <${Outcome} ...${each} />
      ${each.response && html`<small class="clipped"><code>${each.response}</code></small>`}`,
  },
  {
    title: "Event",
    kind: "wide",
    cell: ({ event_id }) => html`<a class="row-link" href="#/events/${event_id}"><code>${event_id}</code></a>`,
  },
  { title: "Took", kind: "number", cell: ({ duration_ms }) => duration(duration_ms / 1000) },
  { title: "Time", kind: "time", cell: ({ at }) => html`<${Time} at=${at} />` },
];

export function Attempts({ subscription }) {
  const { path, query } = useAddress();
  const { outcome, since, until, cursor } = query;
  const selection = { outcome, since, until, cursor, limit: 25 };
  const page = useRead(`${apiPath(subscription)}/attempts`, selection, { seconds: 4 });
  const actions = html`
    <${Choice} label="Outcome" value=${outcome} options=${OUTCOMES}
      onChoose=${(chosen) => go(link(path, { outcome: chosen, since, until }))} />
    <${PeriodButton} />`;
  const empty = outcome || since || until
    ? html`<${Empty} icon="search" title="No attempt matches" />`
    : html`<${Empty} icon="send" title="Nothing has been sent yet">Each attempt will appear here, with its answer.<//>`;
  return html`
    <${Card} about="Open an attempt to see what was sent, and the whole answer." actions=${actions}>
      <${Loaded} from=${page}>
        ${({ attempts, next_cursor }) => html`
          <${Table} key=${JSON.stringify(selection)} label="Attempts" columns=${COLUMNS} rows=${attempts}
            keyOf=${({ event_id, at, status }) => `${event_id} ${at} ${status}`} empty=${empty} />
          <${Pager} next=${next_cursor} />`}
      <//>
    <//>`;
}
