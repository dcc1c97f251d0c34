// The form that searches events. What it holds is part of the address.

import { go, link } from "../../base/address.js";
import { html, useLayoutEffect, useState } from "../../base/preact.js";
import { Field, Form, useForm } from "../../controls/form.js";
import { pastRange, RangeFields, rangeValues } from "../period.js";
import { allOf, ConditionFields, conditionOf, NO_CONDITION } from "./condition.js";

const EVENT_ID = /^evt_[0-9A-Z]{26}$/i;
const PASSED_ON = ["type", "customer", "idempotency_key", "ordering_key", "seat", "since", "until"];

/** The query of GET /events for that of an address. It has only what was given. */
export function selectionOf(query) {
  const fields = [...PASSED_ON, "cursor"].map((name) => [name, query[name]]);
  fields.push(["filter", allOf(query.filter, conditionOf(query))]);
  return Object.fromEntries(fields.filter(([, value]) => value));
}

function search(values) {
  const given = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value.trim()]));
  if (EVENT_ID.test(given.type)) return go(`#/events/${given.type}`);
  const condition = given.field ? {} : { comparison: "", value: "" };
  return go(link("/events", { ...given, ...condition, ...pastRange(values) }));
}

const BLANK = { ...Object.fromEntries([...PASSED_ON, "filter"].map((name) => [name, ""])), ...NO_CONDITION };

/** `more` is a component with a page's own fields. It gets `form`, and the address's `query`. */
export function EventSearch({ query, more }) {
  const asked = Object.fromEntries(Object.entries(query).filter(([name]) => name in BLANK));
  const values = { ...BLANK, ...asked, ...rangeValues(query) };
  const isNarrow = Object.keys(asked).some((name) => name !== "type");
  const form = useForm(values);
  const [open, setOpen] = useState(isNarrow);
  useLayoutEffect(() => {
    form.set(values);
    if (isNarrow) setOpen(true);
  }, [JSON.stringify(asked)]);
  const extra = html`
    <button type="button" aria-expanded=${open} onClick=${() => setOpen(!open)}>${open ? "Fewer" : "More"} fields</button>
    ${Object.keys(asked).length > 0 && html`<a class="button quiet" href="#/events">Clear</a>`}`;
  return html`
    <${Form} class=${open ? "search" : "search brief"} role="search" form=${form} submit=${search} action="Search" extra=${extra}>
      <${Field} name="type" label="Type, or an event's id" type="search" code placeholder="order.* or evt_…" />
      ${open && html`<${RangeFields} /><${ConditionFields} form=${form} />${more && html`<${more} form=${form} query=${query} />`}`}
    <//>`;
}
