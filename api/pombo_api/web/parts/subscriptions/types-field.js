// Chooses event types: from the catalogue, from those of recent events, or as text.

import { listed } from "../../base/format.js";
import { useRead, useSettled } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { Field } from "../../controls/form.js";
import { Badge } from "../../controls/text.js";
import { selects, useCatalogue } from "../types/catalogue.js";
import { noMatchText } from "../warnings.js";

function Declared({ types, chosen, toggle }) {
  const row = ({ type, description, deprecated }) => {
    const pattern = chosen.find((each) => each !== type && each !== "*" && selects(each, type));
    return html`
      <label key=${type}>
        <input type="checkbox" checked=${Boolean(pattern) || chosen.includes(type)} disabled=${Boolean(pattern)} onInput=${() => toggle(type)} />
        <span>
          <code>${type}</code> ${deprecated && html`<${Badge} tone="warning">Deprecated<//>`} ${pattern && html`<span class="muted">by <code>${pattern}</code></span>`}
          ${description && html`<small class="clipped">${description}</small>`}
        </span>
      </label>`;
  };
  return types.length > 0 && html`<div class="checklist" role="group" aria-label="Types on offer" tabindex="0">${types.map(row)}</div>`;
}

export function TypesField({ form }) {
  const { seesCustomers, words } = useSession();
  const [declared, published] = [useCatalogue(), useCatalogue({ declared: false })];
  const recent = useRead("/events", { customer: useSettled(form.values.customer.trim()), limit: 100 });
  const names = (list = []) => list.map(({ type }) => type);
  const seen = [...new Set(names(recent.data?.events)).difference(new Set(names(declared.types)))].sort();
  const chosen = listed(form.values.types);

  // A customer's recent events are too few to tell that a type does not exist.
  const known = [...names(declared.types), ...names(published.types), ...seen];
  const canTell = declared.isWhole && published.isWhole && (seesCustomers ? known : declared.types).length > 0;
  const isUnknown = (pattern) => !words.isOwnType?.(pattern) && !known.some((type) => selects(pattern, type));
  const unknown = listed(useSettled(form.values.types)).filter((each) => canTell && chosen.includes(each) && isUnknown(each));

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
    <div role="status" class="result">
      ${unknown.length > 0 && html`<p class="warning">${noMatchText(unknown)}</p>`}
    </div>
    ${seen.length + declared.types.length > 0 && html`
      <div class="picks" role="group" aria-label="Types of recent events">${["*", ...seen].map(option)}</div>`}
    <${Declared} types=${declared.types} chosen=${chosen} toggle=${toggle} />`;
}
