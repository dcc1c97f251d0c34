// Events: live while the search is one that a stream can follow, and otherwise a page of history.

import { html } from "../../base/preact.js";
import { DialogButton } from "../../controls/dialog.js";
import { Field } from "../../controls/form.js";
import { Icon } from "../../controls/icon.js";
import { Card, Page } from "../../controls/page.js";
import { allOf, conditionOf } from "../../parts/events/condition.js";
import { EventResults } from "../../parts/events/list.js";
import { EventSearch, selectionOf } from "../../parts/events/search.js";
import { EraseDialog } from "../erasures.js";
import { Feed } from "./feed.js";
import { FilterPreview } from "./filter-preview.js";
import { PublishDialog } from "./publish.js";
import { TicketDialog } from "./ticket.js";

const filterOf = (values) => allOf(values.filter, conditionOf(values));

function MoreFields({ form: { values }, query }) {
  const unsearched = filterOf(values) === filterOf(query) ? "" : filterOf(values);
  return html`
    <div class="columns">
      <${Field} name="customer" label="Customer" code />
      <${Field} name="idempotency_key" label="Idempotency key" code />
      <${Field} name="ordering_key" label="Ordering key" code />
      <${Field} name="seat" label="Seat" code />
    </div>
    <${Field} name="filter" label="Filter in CEL" code placeholder="event.data.items.exists(i, i.price > 10)" />
    <${FilterPreview} types=${[values.type.trim() || "*"]} filter=${unsearched} customer=${values.customer} />`;
}

export function Events({ query }) {
  const selection = selectionOf(query);
  const { type, customer, ...narrower } = selection;
  const actions = html`
    <${DialogButton} dialog=${EraseDialog} props=${{ customer, seat: selection.seat }}>Erase…<//>
    <${DialogButton} dialog=${TicketDialog} props=${{ type, customer }}>Stream URL…<//>
    <${DialogButton} dialog=${PublishDialog} class="primary"><${Icon} name="plus" />Publish<//>`;
  return html`
    <${Page} title="Events" actions=${actions}>
      <${Card} padded><${EventSearch} query=${query} more=${MoreFields} /><//>
      ${Object.keys(narrower).length
        ? html`<${Card} title="Results"><${EventResults} selection=${selection} /><//>`
        : html`<${Feed} key=${JSON.stringify(selection)} selection=${selection} />`}
    <//>`;
}
