// A condition on an event's data, from plain fields, for those who do not know CEL.

import { html } from "../../base/preact.js";
import { Field } from "../../controls/form.js";

const COMPARISONS = { is: "is", not: "is not", contains: "contains", over: "is more than", under: "is less than", set: "is present" };
const RESERVED = /^(true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while)$/;
// With more digits, an integer is not a valid literal.
const NUMBER = /^-?(0|[1-9]\d{0,17})(\.\d+)?$/;

export const NO_CONDITION = { field: "", comparison: "is", value: "" };

function step(name) {
  if (/^\d+$/.test(name)) return `[${Number(name)}]`;
  return /^[A-Za-z_]\w*$/.test(name) && !RESERVED.test(name) ? `.${name}` : `[${JSON.stringify(name)}]`;
}

/** As CEL. Empty if no field is named. */
export function conditionOf({ field = "", comparison, value = "" }) {
  const names = field.trim().replace(/^(event\.)?data\./, "").split(/[.[\]]/).filter(Boolean);
  if (!names.length) return "";
  const path = `event.data${names.map(step).join("")}`;
  const text = JSON.stringify(value);
  const literal = NUMBER.test(value) || ["true", "false", "null"].includes(value) ? value : undefined;
  // Someone who types 7 cannot know whether it was published as 7 or as "7".
  const equals = literal ? `${path} in [${literal}, ${text}]` : `${path} == ${text}`;
  const forms = {
    not: `!(${equals})`,
    contains: `${path}.contains(${text})`,
    over: `${path} > ${literal ?? text}`,
    under: `${path} < ${literal ?? text}`,
    set: `${path} != null`,
  };
  return Object.hasOwn(forms, comparison) ? forms[comparison] : equals;
}

/** A filter that holds when all of these do. Empty ones are left out. */
export function allOf(...filters) {
  const given = filters.map((each) => each?.trim()).filter(Boolean);
  return given.map((each) => (given.length > 1 && /\|\||\?/.test(each) ? `(${each})` : each)).join(" && ");
}

export const ConditionFields = ({ form }) => html`
  <div class="columns">
    <${Field} form=${form} name="field" label="Field of the data" code placeholder="order.total" />
    <${Field} form=${form} name="comparison" label="Comparison" options=${COMPARISONS} />
    <${Field} form=${form} name="value" label="Value" code disabled=${form.values.comparison === "set"} />
  </div>`;
