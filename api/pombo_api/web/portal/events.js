// A customer's events, and those that could not be delivered.

import { html } from "../base/preact.js";
import { Card, Page } from "../controls/page.js";
import { Empty } from "../controls/states.js";
import { DeadLetters } from "../parts/dead-letters/list.js";
import { EventResults } from "../parts/events/list.js";
import { EventSearch, selectionOf } from "../parts/events/search.js";

export function Events({ query }) {
  const selection = selectionOf(query);
  const isNewest = Object.keys(selection).length === 0;
  const empty = html`<${Empty} icon="event" title="No events yet">They appear here as things happen in your account.<//>`;
  return html`
    <${Page} title="Events" about="Open one to see its data, and what your server answered.">
      <${Card} padded><${EventSearch} query=${query} /><//>
      <${Card}><${EventResults} selection=${selection} ...${isNewest && { seconds: 5, empty }} /><//>
    <//>`;
}

export const FailedEvents = () => html`
  <${Page} title="Failed events" about="We stopped trying to deliver these. Resend them once your server can take them.">
    <${DeadLetters} />
  <//>`;
