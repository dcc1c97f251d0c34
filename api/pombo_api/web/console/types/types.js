// The catalogue: its list and exports, and one type.

import { go, link } from "../../base/address.js";
import { counted, number } from "../../base/format.js";
import { useRead } from "../../base/load.js";
import { html, useState } from "../../base/preact.js";
import { unlessGone } from "../../base/problems.js";
import { useSession } from "../../base/session.js";
import { ActionButton } from "../../controls/buttons.js";
import { DialogButton, FormDialog } from "../../controls/dialog.js";
import { Choice } from "../../controls/form.js";
import { Icon } from "../../controls/icon.js";
import { JsonView } from "../../controls/json-view.js";
import { Card, Page, Task } from "../../controls/page.js";
import { Empty, Failure, Loaded, Notice } from "../../controls/states.js";
import { Pager, Table } from "../../controls/table.js";
import { Badge, Facts, Time } from "../../controls/text.js";
import { Examples } from "../../parts/types/examples.js";
import { SchemaFields } from "../../parts/types/fields.js";
import { PublishDialog } from "../events/publish.js";

const BACK = ["#/types", "Types"];
const CHECKS = { off: "Off", warn: "Warn", enforce: "Enforce" };
const SELECTIONS = { "": "All types", true: "Declared", false: "Only published" };
const EXPORTS = { openapi: "OpenAPI", asyncapi: "AsyncAPI" };
const DOWNLOAD_MS = 60_000;

function TypeBadge({ type: { declared, deprecated } }) {
  if (!declared) return html`<${Badge}>Only published<//>`;
  return deprecated ? html`<${Badge} tone="warning">Deprecated<//>` : html`<${Badge} tone="good">Declared<//>`;
}

const COLUMNS = [
  {
    title: "Type",
    kind: "half",
    cell: ({ type, description }) => html`
      <a class="row-link" href="#/types/${type}"><code>${type}</code></a>${description && html`<small class="clipped">${description}</small>`}`,
  },
  { title: "State", kind: "fit", cell: (type) => html`<${TypeBadge} type=${type} />` },
  { title: "Validation", kind: "fit", cell: ({ declared, validation }) => declared && CHECKS[validation] },
  { title: "Version", kind: "number", cell: ({ version }) => version && html`<span class="narrow-only">Version </span>${version}` },
  {
    title: "Violations",
    kind: "number",
    cell: ({ declared, violations }) => (declared || violations > 0) && html`
      <span class=${violations ? "warning" : "muted"}>${number(violations)}<span class="narrow-only"> violation${violations === 1 ? "" : "s"}</span></span>`,
  },
];

function ExportButton({ format }) {
  const { call, workspace } = useSession();
  async function download() {
    const text = await call("GET", `/catalog?format=${format}`, { asText: true });
    const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
    Object.assign(document.createElement("a"), { href, download: `${workspace}.${format}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
  }
  return html`<${ActionButton} act=${download} aria-label="Download ${EXPORTS[format]}"><${Icon} name="download" />${EXPORTS[format]}<//>`;
}

export function Types({ query: { declared, cursor } }) {
  const page = useRead("/types", { declared, cursor }, { seconds: 15 });
  const actions = html`
    <${Choice} label="Types shown" value=${declared} options=${SELECTIONS} onChoose=${(chosen) => go(link("/types", { declared: chosen }))} />
    <a class="button primary" href="#/types/~new"><${Icon} name="plus" />Declare a type</a>`;
  const empty = declared === "false"
    ? html`<${Empty} icon="check" title="No type has been published without a declaration" />`
    : html`<${Empty} icon="type" title="No types are declared">Declare one to describe its data, and to have its events checked.<//>`;
  return html`
    <${Page} title="Types" about="What each kind of event looks like. Your customers see the declared ones in their portal." actions=${actions}>
      <${Card}>
        <${Loaded} from=${page}>
          ${({ types, next_cursor }) => html`
            <${Table} key="${declared} ${cursor}" label="Types" columns=${COLUMNS} rows=${types} keyOf=${(each) => each.type} empty=${empty} />
            <${Pager} next=${next_cursor} back="Previous" forward="Next" />`}
        <//>
      <//>
      <${Card}>
        <${Task} title="Export the catalogue" about="The declared types, for those who receive your events.">
          <div class="actions">${Object.keys(EXPORTS).map((format) => html`<${ExportButton} format=${format} />`)}</div>
        <//>
      <//>
    <//>`;
}

function DeleteDialog({ name }) {
  const { write } = useSession();
  const submit = () => write("DELETE", `/types/${name}`).catch(unlessGone).then(() => `Deleted the declaration of ${name}.`);
  return html`
    <${FormDialog} title="Delete this declaration?" submit=${submit} action="Delete" danger done=${() => go("#/types", { replace: true })}>
      <p>The schema, versions and examples of <strong>${name}</strong> are deleted, and its events stay. If the workspace rejects undeclared types, it can no longer be published. This cannot be undone.</p>
    <//>`;
}

function Violations({ type: { declared, version, violations, last_violation: last } }) {
  if (!last) return null;
  const fault = declared ? `did not fit version ${version}` : "came although the type is not declared";
  return html`
    <${Notice} tone="warning" title="${counted(violations, "stored event")} ${fault}"
      actions=${html`<a class="button" href="#/events/${last.event_id}">Open the last</a>`}>
      <p>${last.message}</p>
      <p class="muted">Last violation <${Time} at=${last.at} />.</p>
    <//>`;
}

function Schema({ versions }) {
  const [chosen, choose] = useState();
  const latest = versions.at(-1);
  const shown = versions.find(({ version }) => String(version) === chosen) ?? latest;
  const options = Object.fromEntries(versions.map(({ version }) => [version, `Version ${version}${version === latest.version ? ", in use" : ""}`]));
  return html`
    <${Card} title="Schema" about=${html`Declared <${Time} at=${shown.created_at} />`}
      actions=${versions.length > 1 && html`<${Choice} label="Version shown" value=${shown.version} options=${options} onChoose=${choose} />`}>
      ${shown.schema === "null"
        ? html`<p class="padded muted">There is none, so any data fits.</p>`
        : html`<${JsonView} text=${shown.schema} what="schema" />`}
    <//>`;
}

function Declaration({ type }) {
  const { version, validation, violations, updated_at } = type;
  const figures = { Version: String(version), Validation: CHECKS[validation], Violations: number(violations), Changed: html`<${Time} at=${updated_at} />` };
  return html`
    <${Facts} kind="figures" facts=${figures} />
    <div class="halves">
      <${Schema} versions=${type.versions} />
      <div class="stack"><${SchemaFields} schema=${type.schema} /><${Examples} type=${type} /></div>
    </div>
    <${Card}>
      <${Task} title="Delete the declaration" about="Its events stay in your history.">
        <${DialogButton} dialog=${DeleteDialog} props=${{ name: type.type }} class="danger">Delete…<//>
      <//>
    <//>`;
}

export function Type({ name }) {
  const loaded = useRead(`/types/${name}`, {}, { seconds: 10 });
  const type = loaded.data;
  if (!type || loaded.error?.status === 404) {
    return html`<${Page} title=${name} back=${BACK}><${Loaded} from=${{ ...loaded, data: undefined }} /><//>`;
  }
  const edit = `#/types/${name}/edit`;
  const actions = html`
    <a class="button" href=${link("/events", { type: name })}>Its events</a>
    <${DialogButton} dialog=${PublishDialog} props=${{ type }}>Publish…<//>
    ${type.declared && html`<a class="button" href=${edit}>Edit</a>`}`;
  return html`
    <${Page} title=${name} badge=${html`<${TypeBadge} type=${type} />`} about=${type.description} back=${BACK} actions=${actions}>
      <${Failure} ...${loaded} stale />
      <${Violations} type=${type} />
      ${type.declared ? html`<${Declaration} type=${type} />` : html`
        <${Card}>
          <${Empty} icon="type" title="This type is not declared" action=${html`<a class="button primary" href=${edit}>Declare it</a>`}>
            Events of it have been published, but nothing says what they look like.
          <//>
        <//>`}
    <//>`;
}
