// The fields that a schema describes, for a reader who does not read JSON Schema.

import { capital } from "../../base/format.js";
import { html, useMemo } from "../../base/preact.js";
import { Card } from "../../controls/page.js";
import { Table } from "../../controls/table.js";

const MAX_FIELDS = 200;
const MAX_LEVELS = 4;
const MAX_PARTS = 50;
const KINDS = { string: "text", integer: "whole number", boolean: "true or false", array: "list" };

function target(root, reference) {
  try {
    const [anchor, ...steps] = decodeURIComponent(reference).split("/");
    return anchor === "#" && steps.reduce((part, step) => part[step.replaceAll("~1", "/").replaceAll("~0", "~")], root);
  } catch {
    return undefined;
  }
}

/** The schema, and those that it brings in by `$ref` and by the `keywords`. */
function partsOf(root, schema, keywords) {
  const parts = new Set([schema]);
  for (const part of parts) {
    if (parts.size > MAX_PARTS) break;
    if (part?.$ref) parts.add(target(root, part.$ref));
    for (const each of keywords.flatMap((keyword) => part?.[keyword] ?? [])) parts.add(each);
  }
  return [...parts].filter((part) => part && typeof part === "object");
}

function fieldsOf(root) {
  const fields = new Map();
  function visit(schema, path, level, around) {
    const parts = partsOf(root, schema, ["allOf", "anyOf", "oneOf"]).filter((part) => !around.includes(part));
    const required = partsOf(root, schema, ["allOf"]).flatMap((part) => part.required ?? []);
    if (level > MAX_LEVELS) return;
    for (const { properties } of parts) {
      for (const [name, field] of Object.entries(properties ?? {})) {
        const place = path ? `${path}.${name}` : name;
        if (fields.size >= MAX_FIELDS || fields.has(place) || field === false) continue;
        const own = partsOf(root, field, ["allOf", "anyOf", "oneOf"]);
        const kinds = new Set(own.flatMap(({ type }) => type ?? []).map((type) => KINDS[type] ?? type));
        const description = own.find((part) => part.description)?.description;
        fields.set(place, { place, kinds: [...kinds], description, isRequired: required.includes(name) });
        visit(field, place, level + 1, [...around, ...parts]);
      }
    }
    const item = parts.find(({ items }) => items)?.items;
    if (item) visit(item, `${path}[]`, level + 1, [...around, ...parts]);
  }
  visit(root, "", 1, []);
  return [...fields.values()];
}

const COLUMNS = [
  { title: "Field", kind: "lead", cell: ({ place }) => html`<code><bdi>${place}</bdi></code>` },
  {
    title: "Holds",
    kind: "fit",
    cell: ({ kinds, isRequired }) => html`${capital(kinds.join(" or ") || "any value")}${!isRequired && html`<span class="muted">, optional</span>`}`,
  },
  { title: "Meaning", kind: "rest", cell: ({ description }) => description && html`<small>${String(description)}</small>` },
];

/** `schema` is JSON text. */
export function SchemaFields({ schema }) {
  const fields = useMemo(() => fieldsOf(JSON.parse(schema)), [schema]);
  return fields.length > 0 && html`
    <${Card} title="Fields of its data" about=${fields.length >= MAX_FIELDS && `The first ${MAX_FIELDS}. The schema has them all.`}>
      <${Table} label="Fields" columns=${COLUMNS} rows=${fields} keyOf=${(each) => each.place} />
    <//>`;
}
