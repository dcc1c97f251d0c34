// One subscription: its health, its attempts, its dead letters and its settings.

import { capital, duration, number, sentence } from "../../base/format.js";
import { useRead } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { DialogButton } from "../../controls/dialog.js";
import { Icon } from "../../controls/icon.js";
import { Links, Page } from "../../controls/page.js";
import { Failure, Loaded, Notice } from "../../controls/states.js";
import { Facts, Time } from "../../controls/text.js";
import { DeadLetters } from "../dead-letters/list.js";
import { Attempts } from "./attempts.js";
import { Details } from "./details.js";
import { TestDialog } from "./dialogs.js";
import { HealthNotice, isFailing, PauseButton, RetryButton, StateBadge } from "./health.js";
import { deliveryText } from "./list.js";
import { addressOf, isWebhook, nameOf, viewPath } from "./names.js";

function Actions({ subscription }) {
  const session = useSession();
  const { paused, depth, health, subscription_id } = subscription;
  const awaitsRetry = !paused && depth > 0 && health?.next_attempt_at && !isFailing(subscription);
  // A button that comes and goes stands first, where it moves no other.
  return html`
    ${awaitsRetry && html`<${RetryButton} subscription=${subscription} />`}
    ${(isWebhook(subscription) || (health && session.seesCustomers)) && html`
      <${DialogButton} dialog=${TestDialog} props=${{ subscription }}><${Icon} name="send" />Send a test<//>`}
    <${PauseButton} subscription=${subscription} class=${paused ? "toggle primary" : "toggle"} />
    <a class="button" href="#${viewPath(session, subscription_id)}/edit">Edit</a>`;
}

function figures({ depth, scheduled, oldest_pending_age_seconds: age, health }) {
  return {
    Waiting: number(depth),
    "Oldest waiting": depth ? duration(age) : "None",
    Scheduled: scheduled > 0 && number(scheduled),
    "Last success": health && (health.last_success_at ? html`<${Time} at=${health.last_success_at} />` : "None yet"),
  };
}

/** `moreTabs(subscription)` may give a page's own tabs, as `{name: [label, Component]}`. */
export function SubscriptionView({ id, tab = "", moreTabs }) {
  const session = useSession();
  const { words, readOnly, reword } = session;
  const loaded = useRead(`/subscriptions/${id}`, {}, { seconds: 3 });
  const hasDead = useRead("/dead", { subscription_id: id, limit: 1 }, { seconds: 10 }).data?.dead.length > 0;
  const subscription = loaded.data;
  if (!subscription || loaded.error?.status === 404) {
    const back = [`#${words.listOf({})}`, `${capital(words.subscription)}s`];
    return html`<${Page} title=${capital(words.subscription)} back=${back}><${Loaded} from=${{ ...loaded, data: undefined }} /><//>`;
  }

  const base = viewPath(session, id);
  const tabs = {
    "": ["Attempts", Attempts],
    ...moreTabs?.(subscription),
    [words.deadPath]: [`${capital(words.deadLetter)}s`, DeadLetters, hasDead && html`<span class="dot" role="img" aria-label="has some" />`],
    settings: ["Settings", Details],
  };
  const [, Tab] = Object.hasOwn(tabs, tab) ? tabs[tab] : tabs[""];
  const links = Object.entries(tabs).map(([name, [label, , mark]]) => ({ path: name ? `${base}/${name}` : base, label, mark }));
  return html`
    <${Page} title=${nameOf(subscription)} badge=${html`<${StateBadge} subscription=${subscription} />`}
      about=${[deliveryText(subscription), subscription.name && addressOf(subscription)].filter(Boolean).join(" · ")}
      back=${[`#${words.listOf(subscription)}`, words.listName(subscription)]}
      actions=${!readOnly && html`<${Actions} subscription=${subscription} />`}>
      <${Failure} ...${loaded} stale />
      ${subscription.warnings?.map((warning) => html`<${Notice} tone="warning">${sentence(reword(warning))}<//>`)}
      <${HealthNotice} subscription=${subscription} />
      <${Facts} kind="figures" facts=${figures(subscription)} />
      <${Links} label="Of this ${words.subscription}" links=${links} />
      <${Tab} subscription=${subscription} />
    <//>`;
}
