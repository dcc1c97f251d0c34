// A JSON Schema as a list of fields, whose objects open in place.

import { html, useState } from "../base/preact.js";
import { Prose, resolve } from "./document.js";

const BOUNDS = {
  minimum: "at least",
  exclusiveMinimum: "over",
  maximum: "at most",
  minItems: "fewest items:",
  maxItems: "most items:",
  maxLength: "most characters:",
};

const alternatives = (schema) => (schema.properties ? undefined : (schema.anyOf ?? schema.oneOf));

function typeOf(given) {
  const schema = resolve(given);
  if (schema.enum) return schema.enum.map((each) => JSON.stringify(each)).join(" | ");
  if (alternatives(schema)) return alternatives(schema).map(typeOf).join(" | ");
  if (schema.type === "array") return `list of ${typeOf(schema.items)}`;
  if (schema.properties && given.$ref) return given.$ref.split("/").at(-1);
  return schema.format ?? schema.type ?? "any JSON";
}

/** The schemas with fields that it is, or is a list or a choice of. */
function objectsIn(given) {
  const schema = resolve(given);
  if (schema.properties) return [given];
  return (alternatives(schema) ?? (schema.items ? [schema.items] : [])).flatMap(objectsIn);
}

function notesOf(given) {
  const schema = resolve(given);
  const { description, default: usual, ...rules } = { ...resolve(alternatives(schema)?.[0]), ...schema };
  const bounds = Object.entries(BOUNDS).filter(([name]) => name in rules).map(([name, words]) => `${words} ${rules[name]}`);
  if (usual !== undefined && usual !== null && usual !== "") bounds.push(`default \`${JSON.stringify(usual)}\``);
  return [description, bounds.length && `(${bounds.join("; ")})`].filter(Boolean).join(" ");
}

function Nested({ schema }) {
  const [open, setOpen] = useState(false);
  return html`
    <details onToggle=${({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>Fields of ${typeOf(schema)}</summary>
      ${open && html`<${Schema} schema=${schema} />`}
    </details>`;
}

/** `fields` are `{name, schema, required}`. */
export const FieldList = ({ fields }) => html`
  <ul class="schema">
    ${fields.map(({ name, schema, required }) => html`
      <li key=${name}>
        <p><code class="name">${name}</code> <span class="muted">${typeOf(schema)}</span> ${required && html`<span class="warning">required</span>`}</p>
        ${notesOf(schema) && html`<p class="muted"><${Prose} text=${notesOf(schema)} /></p>`}
        ${objectsIn(schema).map((each) => html`<${Nested} schema=${each} />`)}
      </li>`)}
  </ul>`;

export function Schema({ schema }) {
  const { properties, required = [] } = resolve(schema);
  if (!properties) return html`<${FieldList} fields=${[{ name: "body", schema }]} />`;
  const fields = Object.entries(properties).map(([name, field]) => ({ name, schema: field, required: required.includes(name) }));
  return html`<${FieldList} fields=${fields} />`;
}
