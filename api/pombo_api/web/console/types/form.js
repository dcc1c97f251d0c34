// Declaring a type, and changing its declaration.

import { go } from "../../base/address.js";
import { compact, indented, isJson } from "../../base/json.js";
import { useRead } from "../../base/load.js";
import { html, useState } from "../../base/preact.js";
import { Problem, unlessGone } from "../../base/problems.js";
import { useSession } from "../../base/session.js";
import { Field, Form, useForm } from "../../controls/form.js";
import { Icon } from "../../controls/icon.js";
import { Card, Page } from "../../controls/page.js";
import { Loaded, Notice } from "../../controls/states.js";
import { toast } from "../../controls/toasts.js";
import { examplesOf } from "../../parts/types/examples.js";

const EXAMPLES = Array.from({ length: 10 }, (_, at) => `examples.${at}`);
const CHECKS = {
  warn: "Warn: store an event that does not fit, and count it",
  enforce: "Enforce: reject an event that does not fit",
  off: "Off: check nothing",
};
const SCHEMA_EXAMPLE = `{
  "type": "object",
  "required": ["order"],
  "properties": {"order": {"type": "integer"}}
}`;
const UNDECLARED = { type: "", schema: "null", examples: "[]" };

function valuesOf(type) {
  const examples = examplesOf(type);
  return {
    type: type.type,
    description: type.description ?? "",
    validation: type.declared ? type.validation : "warn",
    deprecated: Boolean(type.deprecated),
    schema: type.schema === "null" ? "" : indented(type.schema),
    ...Object.fromEntries(EXAMPLES.map((name, at) => [name, examples[at] ?? ""])),
    force: false,
  };
}

const givenExamples = (values) => EXAMPLES.filter((name) => values[name].trim());

/** The members of the request, each as JSON text, so that no number is rounded. */
function membersOf(values) {
  function json(field) {
    if (!isJson(values[field])) throw new Problem("This is not valid JSON. Look for a missing quote, comma or bracket.", { field });
    return compact(values[field]);
  }
  return {
    description: JSON.stringify(values.description.trim() || null),
    validation: JSON.stringify(values.validation),
    deprecated: String(values.deprecated),
    schema: values.schema.trim() ? json("schema") : "null",
    examples: `[${givenExamples(values).map(json)}]`,
  };
}

/** A PUT replaces the declaration whole, so what was not edited is taken from the `present` one. */
function bodyOf(initial, values, present) {
  const [before, after, kept] = [initial, values, present].map(membersOf);
  return `{${Object.keys(after).map((name) => `"${name}":${(after[name] === before[name] ? kept : after)[name]}`)}}`;
}

function fieldAtFault(problem, values) {
  if (problem.code !== "invalid_schema") return problem.field;
  const [, index] = problem.message.match(/^An example .*?examples\/(\d+)/) ?? [];
  return index ? givenExamples(values)[index] : "schema";
}

function Conflict({ message }) {
  const [, version, causes] = message.match(/version (\d+): (.*)\. Declare a new type/s) ?? [];
  return html`
    <${Notice} tone="warning" title="This change could break programs that read version ${version ?? "in use"}">
      <ul>${(causes?.split("; ") ?? [message]).map((cause) => html`<li>${cause}</li>`)}</ul>
      <p>It is safer to declare a new type, and to deprecate this one.</p>
    <//>
    <${Field} name="force" type="checkbox" label="Force the change" hint="It becomes a new version, against which events are checked from then on." />`;
}

function Editor({ type, back }) {
  const { read, write } = useSession();
  const form = useForm(valuesOf(type));
  const [shownExamples, showExamples] = useState(Math.max(1, givenExamples(form.initial).length));
  const [conflict, setConflict] = useState();
  // Consent is to the changes that were listed, so it ends when the schema is edited.
  const inConflict = conflict?.schema === form.values.schema;

  async function submit(values) {
    const name = values.type.trim();
    if (!/^[a-z0-9_-]+(\.[a-z0-9_-]+)*$/.test(name) || name.length > 128) {
      throw new Problem("Use words of a-z, 0-9, _ and -, joined by dots, such as order.paid.", { field: "type" });
    }
    const present = await read(`/types/${name}`).catch(unlessGone);
    if (present?.declared && !type.type) throw new Problem("This type is declared already. Open it to change it.", { field: "type" });
    const body = bodyOf(form.initial, values, present?.declared ? valuesOf(present) : values);
    try {
      const { version } = await write("PUT", `/types/${name}?force=${inConflict && values.force}`, body);
      toast(`Saved version ${version} of ${name}.`);
      return name;
    } catch (problem) {
      if (problem.code !== "incompatible_schema") {
        const field = fieldAtFault(problem, values);
        throw Object.assign(problem, { field, message: problem.message.replace(/^An example (.*?)examples\/\d+/, "This $1data") });
      }
      setConflict({ schema: values.schema, message: problem.message });
      form.set({ force: false });
      throw new Problem("Not saved, because the schema could break readers. Undo the change, or force it.", { field: "force" });
    }
  }

  return html`
    <${Form} class="editor" form=${form} submit=${submit} action=${type.declared ? "Save" : "Declare"} cancel=${() => go(back)}
      done=${(name) => go(`#/types/${name}`, { replace: true })}>
      <${Card} padded>
        <${Field} name="type" label="Type" code placeholder="order.paid" disabled=${Boolean(type.type)} />
        <${Field} name="description" label="Description" optional rows="2" spellcheck placeholder="A customer has paid for an order."
          hint="Your customers see it in their portal, with the schema and the examples." />
        <${Field} name="deprecated" type="checkbox" label="Deprecated" hint="A mark for readers. Its events are treated as before." />
      <//>
      <${Card} title="Data" padded>
        <${Field} name="schema" label="Schema" optional code rows="12" placeholder=${SCHEMA_EXAMPLE}
          hint="A JSON Schema of the event's data. With none, any data fits." />
        ${inConflict && html`<${Conflict} message=${conflict.message} />`}
        <${Field} name="validation" label="Validation" options=${CHECKS}
          hint="Only published events and Kafka records can be rejected. Those that come any other way are stored and counted." />
      <//>
      <${Card} title="Examples" about="Each must fit the schema. They are offered for tests. Empty one to remove it." padded>
        ${EXAMPLES.slice(0, shownExamples).map((name, at) => html`
          <${Field} key=${name} name=${name} label="Example ${at + 1}" optional code rows="5" placeholder='{"order": 7}' />`)}
        ${shownExamples < EXAMPLES.length && html`
          <div class="actions"><button type="button" onClick=${() => showExamples(shownExamples + 1)}><${Icon} name="plus" />Add an example</button></div>`}
      <//>
    <//>`;
}

export const NewType = () => html`
  <${Page} title="Declare a type" back=${["#/types", "Types"]}><${Editor} type=${UNDECLARED} back="#/types" /><//>`;

export function EditType({ name }) {
  const loaded = useRead(`/types/${name}`);
  return html`
    <${Page} title=${loaded.data?.declared === false ? "Declare a type" : "Edit type"} back=${[`#/types/${name}`, name]}>
      <${Loaded} from=${loaded}>${(type) => html`<${Editor} type=${type} back="#/types/${name}" />`}<//>
    <//>`;
}
