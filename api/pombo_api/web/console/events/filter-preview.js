// The recent events that a filter would match, while it is typed. The API judges it, as it will the real ones.

import { useLoad, useSettled } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { EventTable } from "../../parts/events/list.js";
import { selects } from "../../parts/types/catalogue.js";

const SHOWN_EVENTS = 5;

async function matches({ read }, { types, filter, customer }) {
  if (!filter) return null;
  // A call takes one pattern of types.
  const query = types.length === 1 ? { type: types[0], limit: SHOWN_EVENTS } : { limit: 100 };
  const { events } = await read("/events", { ...query, filter, customer });
  return events.filter(({ type }) => types.some((pattern) => selects(pattern, type))).slice(0, SHOWN_EVENTS);
}

export function FilterPreview({ types, filter, customer }) {
  const session = useSession();
  const asked = useSettled({ types, filter: filter.trim(), customer: customer.trim() });
  const { data: events, error } = useLoad(() => matches(session, asked), [asked]);
  if (!asked.filter) return null;
  let summary = "Looking at recent events…";
  if (events) summary = events.length ? "The newest events that match:" : "No recent event matches.";
  return html`
    <div class="matches" role="group" aria-label="Recent events that match">
      <p role="status" class=${error ? "warning" : "muted"}>${error?.message ?? summary}</p>
      ${events?.length > 0 && html`<${EventTable} events=${events} linked=${false} />`}
    </div>`;
}
