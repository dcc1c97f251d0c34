// One route: what it takes and what it answers.

import { capital } from "../base/format.js";
import { html } from "../base/preact.js";
import { Card, Page } from "../controls/page.js";
import { Facts } from "../controls/text.js";
import { Prose } from "./document.js";
import { FieldList, Schema } from "./schema.js";
import { Trial } from "./trial.js";

const CREDENTIALS = { operator: "an operator key", ticket: "a ticket", nothing: "no credential" };

export const Route = ({ method, path }) => html`<code class="route"><strong class=${method.toLowerCase()}>${method}</strong> ${path}</code>`;

const schemaOf = (part) => Object.values(part?.content ?? {})[0]?.schema;

export function Operation({ operation }) {
  const { tag, summary, description, parameters = [], requestBody, responses, isWebhook, "x-needs": needs } = operation;
  const answers = Object.entries(responses);
  const successes = answers.filter(([status]) => status[0] < "3");
  const others = answers.filter(([status]) => status[0] >= "3").map(([status, each]) => [status, html`<${Prose} text=${each.description} />`]);
  const fields = parameters.map((each) => ({ ...each, schema: { ...each.schema, description: each.description } }));
  const isStream = "101" in responses || responses[200]?.content?.["text/event-stream"];
  return html`
    <${Page} title=${summary} back=${[`#/${tag}`, capital(tag.replaceAll("-", " "))]} about=${html`<${Prose} text=${description} />`}>
      <p>
        <${Route} ...${operation} />
        ${needs && html` <span class="muted">needs ${CREDENTIALS[needs] ?? html`<code>events:${needs}</code>`}</span>`}
      </p>
      <div class="halves">
        <div class="stack">
          ${fields.length > 0 && html`<${Card} title="Parameters" padded><${FieldList} fields=${fields} /><//>`}
          ${requestBody && html`<${Card} title="Body" padded><${Schema} schema=${schemaOf(requestBody)} /><//>`}
          ${successes.map(([status, answer]) => html`
            <${Card} title="Answers ${status}" about=${html`<${Prose} text=${answer.description} />`} padded=${Boolean(schemaOf(answer))}>
              ${schemaOf(answer) && html`<${Schema} schema=${schemaOf(answer)} />`}
            <//>`)}
          ${others.length > 0 && html`<${Card} title="Other answers" padded><${Facts} facts=${Object.fromEntries(others)} /><//>`}
        </div>
        ${!isWebhook && !isStream && html`<${Trial} operation=${operation} />`}
      </div>
    <//>`;
}
