// The API's reference, drawn from its OpenAPI document.

import { capital } from "../base/format.js";
import { html, render } from "../base/preact.js";
import { useStore } from "../base/store.js";
import { Icon } from "../controls/icon.js";
import { Card, Links, Main, NotFound, Page } from "../controls/page.js";
import { Loaded } from "../controls/states.js";
import { Table } from "../controls/table.js";
import { Facts } from "../controls/text.js";
import { Toasts } from "../controls/toasts.js";
import { loadReference, operations, Prose, reference } from "./document.js";
import { Operation, Route } from "./operation.js";

const titleOf = (tag) => capital(tag.replaceAll("-", " "));
const tags = () => [...new Set(operations().map(({ tag }) => tag))];

const COLUMNS = [
  {
    title: "Operation",
    kind: "lead",
    cell: ({ tag, operationId, summary }) => html`<a class="row-link" href="#/${tag}/${operationId}">${summary}</a>`,
  },
  { title: "Route", kind: "rest", cell: ({ method, path }) => html`<${Route} method=${method} path=${path.replace("/v1/workspaces/{workspace}", "…")} />` },
];

const Routes = ({ tag, title }) => html`
  <${Card} title=${title}>
    <${Table} label=${titleOf(tag)} columns=${COLUMNS} rows=${operations().filter((each) => each.tag === tag)} keyOf=${(each) => each.operationId} />
  <//>`;

function Introduction() {
  const { info, components } = reference.get().data;
  const credentials = Object.entries(components.securitySchemes).map(([name, each]) => [capital(name), html`<${Prose} text=${each.description} />`]);
  return html`
    <${Page} title="API reference" about=${html`<${Prose} text=${info.description} /> Below, … stands for <code>/v1/workspaces/{workspace}</code>.`}
      actions=${html`<a class="button" href="/openapi.json">OpenAPI document</a>`}>
      <${Card} title="Credentials" padded><${Facts} facts=${Object.fromEntries(credentials)} /><//>
      ${tags().map((tag) => html`<${Routes} tag=${tag} title=${titleOf(tag)} />`)}
    <//>`;
}

const Group = ({ tag }) => (tags().includes(tag) ? html`<${Page} title=${titleOf(tag)}><${Routes} tag=${tag} /><//>` : html`<${NotFound} />`);

function OneOperation({ id }) {
  const operation = operations().find(({ operationId }) => operationId === id);
  return operation ? html`<${Operation} operation=${operation} />` : html`<${NotFound} />`;
}

const ROUTES = { "/": Introduction, "/:tag": Group, "/:tag/:id": OneOperation };

function Reference() {
  const loaded = useStore(reference);
  if (!loaded.data) return html`<main><${Loaded} from=${{ ...loaded, reload: loadReference }} /></main>`;
  const links = [{ path: "/", label: "Introduction" }, ...tags().map((tag) => ({ path: `/${tag}`, label: titleOf(tag) }))];
  return html`
    <div class="shell">
      <header class="sidebar">
        <div class="brand">
          <img src="/assets/logo.svg" alt="" width="32" height="32" />
          <div><strong>Pombo</strong><small>API ${loaded.data.info.version}</small></div>
        </div>
        <${Links} kind="sections" label="Sections" links=${links} />
        <div class="leave"><a class="button quiet" href="/console"><${Icon} name="overview" /><span>Console</span></a></div>
      </header>
      <${Main} routes=${ROUTES}><${Toasts} /><//>
    </div>`;
}

loadReference();
document.body.replaceChildren();
render(html`<${Reference} />`, document.body);
