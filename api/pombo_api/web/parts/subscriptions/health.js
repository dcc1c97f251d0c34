// Whether a subscription is well, and if not, why and what to do.

import { counted } from "../../base/format.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { useStore } from "../../base/store.js";
import { ActionButton } from "../../controls/buttons.js";
import { Notice } from "../../controls/states.js";
import { Badge, Countdown, Time } from "../../controls/text.js";
import { errorText } from "../outcomes.js";
import { apiPath, nameOf } from "./names.js";

const BEHIND_SECONDS = 300;

export const isFailing = ({ health }) => health?.state === "failing";
const wasStopped = ({ paused, paused_reason }) => paused && ["gone", "failing"].includes(paused_reason);

/** `[label, tone]`. */
export function stateOf(subscription) {
  if (wasStopped(subscription)) return ["Stopped", "bad"];
  if (subscription.paused) return ["Paused", "warning"];
  if (subscription.warnings?.some(({ code }) => code === "filter_broken")) return ["Held", "bad"];
  if (isFailing(subscription)) return ["Failing", "bad"];
  if (subscription.rewinding) return ["Catching up", "plain"];
  if (subscription.oldest_pending_age_seconds > BEHIND_SECONDS) return ["Behind", "warning"];
  return ["Active", "good"];
}

export function StateBadge({ subscription }) {
  const reachable = useStore(useSession().reachable);
  const [label, tone] = reachable ? stateOf(subscription) : ["Unknown", "plain"];
  return html`<${Badge} tone=${tone}>${label}<//>`;
}

/** One line, for a list. */
export function HealthNote({ subscription }) {
  const { health, paused, warnings } = subscription;
  if (warnings) return html`<small>${warnings[0].message}</small>`;
  if (!(isFailing(subscription) || wasStopped(subscription)) || !health?.last_error) return null;
  const next = !paused && health.next_attempt_at;
  return html`<small>${errorText(health.last_error)}${next && html`. Next try <${Countdown} to=${next} />`}</small>`;
}

export function PauseButton({ subscription, ...attributes }) {
  const { write } = useSession();
  const [verb, route, outcome] = subscription.paused ? ["Resume", "resume", "Resumed"] : ["Pause", "pause", "Paused"];
  async function act() {
    await write("POST", `${apiPath(subscription)}/${route}`);
    return `${outcome} ${nameOf(subscription)}.`;
  }
  return html`<${ActionButton} act=${act} aria-label="${verb} ${nameOf(subscription)}" ...${attributes}>${verb}<//>`;
}

export function RetryButton({ subscription }) {
  const { write } = useSession();
  async function act() {
    const { due } = await write("POST", `${apiPath(subscription)}/retry`);
    return due ? "Trying again now." : "Nothing is waiting for a retry.";
  }
  return html`<${ActionButton} act=${act}>Retry now<//>`;
}

const WHY_PAUSED = {
  gone: "Stopped, because the server answered 410 Gone",
  failing: "Stopped, because it kept failing",
};

export function HealthNotice({ subscription }) {
  const { readOnly } = useSession();
  const { health, paused, paused_reason, depth, delivery } = subscription;
  if (paused) {
    const waiting = depth > 0 && `${counted(depth, "event")} ${depth === 1 ? "is" : "are"} waiting. `;
    return html`
      <${Notice} tone=${stateOf(subscription)[1]} title=${WHY_PAUSED[paused_reason] ?? "Paused"}>
        ${waiting}Events are kept, and sent once it is resumed.
      <//>`;
  }
  if (!isFailing(subscription)) return null;
  return html`
    <${Notice} tone="bad" title=${html`Failing since <${Time} at=${health.since} />`}
      actions=${!readOnly && depth > 0 && html`<${RetryButton} subscription=${subscription} />`}>
      ${health.last_error && `Last error: ${errorText(health.last_error)}. `}
      ${health.next_attempt_at && html`Next try <${Countdown} to=${health.next_attempt_at} />. `}
      ${delivery.breaker ? "Waiting events are sent when the server recovers." : "Each event is given up after its last attempt."}
    <//>`;
}
