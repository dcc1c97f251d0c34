// The portal: where one customer manages their endpoints, under the name of the company that sends the events.

import { html, render } from "../base/preact.js";
import { Session } from "../base/session.js";
import { useStore } from "../base/store.js";
import { Icon } from "../controls/icon.js";
import { Links } from "../controls/page.js";
import { Failure, Loading } from "../controls/states.js";
import { Badge } from "../controls/text.js";
import { EventView } from "../parts/events/view.js";
import { SubscriptionView } from "../parts/subscriptions/view.js";
import { Views } from "../parts/views.js";
import { access, checkAccess } from "./access.js";
import { applyBrand, name } from "./brand.js";
import { Edit, Endpoints, New } from "./endpoints.js";
import { Events, FailedEvents } from "./events.js";
import { Guide } from "./guide.js";
import { isFramed, offered, watchForTokens } from "./token.js";
import { EventType, EventTypes } from "./types.js";

const WRITING_ROUTES = { "/endpoints/new": New, "/endpoints/:id/edit": Edit };
const ROUTES = {
  "/(?:endpoints)?": Endpoints,
  "/endpoints/:id(?:/:tab)?": SubscriptionView,
  "/events": Events,
  "/events/:id": EventView,
  "/failed": FailedEvents,
  "/types": EventTypes,
  "/types/:name": EventType,
  "/guide": Guide,
};
const SECTIONS = [
  { path: "/", label: "Endpoints" },
  { path: "/events", label: "Events" },
  { path: "/failed", label: "Failed" },
  { path: "/types", label: "Event types" },
  { path: "/guide", label: "Guide" },
];

const Expired = () => html`
  <div class="empty" role="alert">
    <span class="emblem"><${Icon} name="clock" /></span>
    <h1>This link has expired</h1>
    <p>Your endpoints keep working. To manage them, ${isFramed ? "reload this page" : "go back to where you found the link, and open a new one"}.</p>
  </div>`;

function Closed({ state, problem }) {
  if (state === "expired") return html`<main class="closed"><${Expired} /></main>`;
  return html`
    <main class="closed">
      <h1 class="unseen">Webhooks</h1>
      ${problem ? html`<${Failure} error=${problem} reload=${checkAccess} />` : html`<${Loading} />`}
    </main>`;
}

function Portal() {
  const { state, session, problem } = useStore(access);
  const isOpen = state === "open";
  return html`
    <header class="masthead">
      <div>
        <p class="brand"><span aria-hidden="true">${[...name][0]}</span><bdi class="clipped">${name}</bdi></p>
        ${isOpen && session.readOnly && html`<${Badge}>Read only<//>`}
        ${isOpen && html`<${Links} label="Sections" links=${SECTIONS} />`}
      </div>
    </header>
    ${!isOpen && html`<${Closed} state=${state} problem=${problem} />`}
    ${session && html`
      <div key=${session} hidden=${!isOpen}>
        <${Session.Provider} value=${session}>
          <${Views} routes=${session.readOnly ? ROUTES : { ...WRITING_ROUTES, ...ROUTES }} />
        <//>
      </div>`}`;
}

watchForTokens();
offered.subscribe(checkAccess);
checkAccess();
applyBrand();
document.body.replaceChildren();
render(html`<${Portal} />`, document.body);
