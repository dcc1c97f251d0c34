// The kinds of event that the company sends, and what each holds.

import { useRead } from "../base/load.js";
import { html } from "../base/preact.js";
import { JsonView } from "../controls/json-view.js";
import { Card, Page } from "../controls/page.js";
import { Empty, Loaded, Notice } from "../controls/states.js";
import { Pager, Table } from "../controls/table.js";
import { Badge } from "../controls/text.js";
import { Examples } from "../parts/types/examples.js";
import { SchemaFields } from "../parts/types/fields.js";

const COLUMNS = [
  {
    title: "Type",
    kind: "main",
    cell: ({ type, deprecated }) => html`
      <a class="row-link" href="#/types/${type}"><code>${type}</code></a> ${deprecated && html`<${Badge} tone="warning">Deprecated<//>`}`,
  },
  { title: "What it means", kind: "wide", cell: ({ description }) => description && html`<span class="clipped">${description}</span>` },
];

export function EventTypes({ query: { cursor } }) {
  const empty = html`<${Empty} icon="type" title="No event types are described yet">You can see those of your own events under Events.<//>`;
  return html`
    <${Page} title="Event types" about="The kinds of event that we can send you. Open one to see what it holds.">
      <${Card}>
        <${Loaded} from=${useRead("/types", { cursor })}>
          ${({ types, next_cursor }) => html`
            <${Table} key=${cursor} label="Event types" columns=${COLUMNS} rows=${types} keyOf=${(each) => each.type} empty=${empty} />
            <${Pager} next=${next_cursor} back="Previous" forward="Next" />`}
        <//>
      <//>
    <//>`;
}

export function EventType({ name }) {
  const loaded = useRead(`/types/${name}`);
  const show = (type) => html`
    ${type.deprecated && html`<${Notice} tone="warning" title="Deprecated">This type is being phased out, so do not build anything new on it.<//>`}
    <div class="halves"><${SchemaFields} schema=${type.schema} /><${Examples} type=${type} /></div>
    ${type.schema !== "null" && html`
      <details>
        <summary>The exact rules, as JSON Schema</summary>
        <div class="stack"><${Card}><${JsonView} text=${type.schema} what="schema" /><//></div>
      </details>`}`;
  return html`
    <${Page} title=${name} about=${loaded.data?.description} back=${["#/types", "Event types"]}
      actions=${loaded.data && html`<a class="button" href="#/events?type=${name}">Your events of this type</a>`}>
      <${Loaded} from=${loaded}>${show}<//>
    <//>`;
}
