// Chooses event types: from those of recent events, or as text.

import { listed } from "../../base/format.js";
import { useRead, useSettled } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { Field } from "../../controls/form.js";

export const selects = (pattern, type) => pattern === type || (pattern.endsWith("*") && type.startsWith(pattern.slice(0, -1)));

export function TypesField({ form }) {
  const recent = useRead("/events", { customer: useSettled(form.values.customer.trim()), limit: 100 });
  const seen = [...new Set(recent.data?.events.map(({ type }) => type))].sort();
  const chosen = listed(form.values.types);
  function toggle(type) {
    const others = type === "*" ? [] : chosen.filter((each) => each !== "*" && each !== type);
    form.set({ types: (chosen.includes(type) ? others : [...others, type]).join(", ") });
  }
  const option = (type) => html`
    <button key=${type} type="button" class=${type === "*" ? "" : "code"} aria-pressed=${chosen.includes(type)}
      onClick=${() => toggle(type)}>${type === "*" ? "All events" : type}</button>`;
  return html`
    <${Field} name="types" label="Event types" code
      hint="Separate them with commas. A * stands for any ending, as in order.*, or alone for all events." />
    ${seen.length > 0 && html`<div class="picks" role="group" aria-label="Types of recent events">${["*", ...seen].map(option)}</div>`}`;
}
