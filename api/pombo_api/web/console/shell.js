// The console's navigation, and its views by their addresses.

import { html } from "../base/preact.js";
import { useSession } from "../base/session.js";
import { useStore } from "../base/store.js";
import { Icon } from "../controls/icon.js";
import { Links } from "../controls/page.js";
import { Badge } from "../controls/text.js";
import { Views } from "../parts/views.js";
import { Activity } from "./activity.js";
import { Channels } from "./channels.js";
import { Customer, Customers } from "./customers.js";
import { AllDeadLetters } from "./dead-letters.js";
import { ErasableEvent, Erasure } from "./erasures.js";
import { Events } from "./events/events.js";
import { Overview } from "./overview/overview.js";
import { Sampler } from "./overview/samples.js";
import { Settings } from "./settings.js";
import { EditSource, NewSource } from "./sources/form.js";
import { Source, Sources } from "./sources/sources.js";
import { Edit, New } from "./subscriptions/form.js";
import { Subscription, Subscriptions } from "./subscriptions/subscriptions.js";
import { EditType, NewType } from "./types/form.js";
import { Type, Types } from "./types/types.js";

const ROUTES = {
  "/": Overview,
  "/events": Events,
  "/events/:id": ErasableEvent,
  "/erasures/:id": Erasure,
  "/subscriptions": Subscriptions,
  "/subscriptions/new": New,
  "/subscriptions/:id/edit": Edit,
  "/subscriptions/:id(?:/:tab)?": Subscription,
  "/dead": AllDeadLetters,
  "/customers": Customers,
  "/customers/:customer": Customer,
  "/types": Types,
  "/types/~new": NewType, // a type or a source may be named new
  "/types/:name": Type,
  "/types/:name/edit": EditType,
  "/sources": Sources,
  "/sources/~new": NewSource,
  "/sources/:name": Source,
  "/sources/:name/edit": EditSource,
  "/channels": Channels,
  "/activity(?:/:tab)?": Activity,
  "/settings": Settings,
};

const SECTIONS = [
  { path: "/", label: "Overview", icon: "overview" },
  { path: "/events", label: "Events", icon: "event", alsoAt: "/erasures" },
  { path: "/subscriptions", label: "Subscriptions", icon: "send" },
  { path: "/dead", label: "Dead letters", icon: "inbox" },
  { path: "/customers", label: "Customers", icon: "customer" },
  { path: "/types", label: "Types", icon: "type" },
  { path: "/sources", label: "Sources", icon: "source" },
  { path: "/channels", label: "Channels", icon: "channel" },
  { path: "/activity", label: "Activity", icon: "activity" },
  { path: "/settings", label: "Settings", icon: "settings" },
];

function Connection() {
  const reachable = useStore(useSession().reachable);
  return html`<div class="connection" role="status">${!reachable && html`<${Badge} tone="bad">Not connected<//>`}</div>`;
}

export function Shell({ signOut }) {
  return html`
    <div class="shell">
      <header class="sidebar">
        <div class="brand">
          <img src="/assets/logo.svg" alt="" width="32" height="32" />
          <div><strong>Pombo</strong><small id="workspace" class="clipped">${useSession().workspace}</small></div>
        </div>
        <${Links} kind="sections" label="Sections" links=${SECTIONS} />
        <${Connection} />
        <div class="leave">
          <a class="button quiet" href="/docs"><${Icon} name="book" /><span>API reference</span></a>
          <button class="quiet" onClick=${signOut}><${Icon} name="exit" /><span>Sign out</span></button>
        </div>
      </header>
      <${Views} routes=${ROUTES} />
      <${Sampler} />
    </div>`;
}
