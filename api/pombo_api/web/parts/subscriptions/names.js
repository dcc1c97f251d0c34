// What a subscription is called, and where it is.

import { html, useEffect, useState } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { BROKERS, isBroker } from "./brokers.js";

const KEPT_MS = 60_000;
const AFTER_FAILURE_MS = 3000;
const MAX_KEPT = 1000;

/** Where it pushes to, if it does. */
export const addressOf = ({ delivery, topic }) => (isBroker(delivery.mode) ? BROKERS[delivery.mode].address(delivery, topic) : delivery.url);
export const nameOf = (subscription) => subscription.name || addressOf(subscription) || subscription.subscription_id;
export const isWebhook = ({ delivery }) => delivery.mode === "webhook";

/** Of its routes in the API. */
export const apiPath = ({ subscription_id }) => `/subscriptions/${subscription_id}`;

/** Of its view, which each page names in its own word. */
export const viewPath = ({ words }, id) => `/${words.subscription}s/${id}`;

// Rows know a subscription only by its id, and many of them the same one.
const lookups = new Map();

export const forgetName = (id) => lookups.delete(id);

function lookUp(session, id) {
  if (!(lookups.get(id)?.until > Date.now())) {
    if (lookups.size >= MAX_KEPT) lookups.clear();
    const describe = (found) => ({ name: nameOf(found), customer: found.customer });
    const known = session.read(`/subscriptions/${id}`).then(describe, ({ status }) => {
      if (status === 404) return null;
      if (status !== 403) setTimeout(() => forgetName(id), AFTER_FAILURE_MS);
      return { name: id };
    });
    lookups.set(id, { known, until: Date.now() + KEPT_MS });
  }
  return lookups.get(id).known;
}

export function SubscriptionLink({ id }) {
  const session = useSession();
  const [known, setKnown] = useState({ name: "…" });
  useEffect(() => void lookUp(session, id).then(setKnown));
  if (!known) return html`<span class="muted" title=${id}>A deleted ${session.words.subscription}</span>`;
  return html`
    <span>
      <a href="#${viewPath(session, id)}"><bdi>${known.name}</bdi></a>
      ${session.seesCustomers && known.customer && html` <span class="owner">of ${known.customer}</span>`}
    </span>`;
}
