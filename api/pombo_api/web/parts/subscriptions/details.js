// A subscription's settings, and the actions that are rarely needed.

import { capital, counted, duration } from "../../base/format.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { Copyable } from "../../controls/buttons.js";
import { DialogButton } from "../../controls/dialog.js";
import { Card, Task } from "../../controls/page.js";
import { Chips, Facts, Time } from "../../controls/text.js";
import { DeleteDialog, RewindDialog, RotateDialog } from "./dialogs.js";
import { deliveryText } from "./list.js";
import { isWebhook } from "./names.js";

function retryText({ max_attempts, initial_seconds, max_seconds } = {}) {
  if (!max_attempts) return "Without limit";
  const waits = initial_seconds && max_attempts > 1 ? `, ${duration(initial_seconds)} to ${duration(max_seconds)} apart` : "";
  return `Up to ${counted(max_attempts, "attempt")}${waits}`;
}

function factsOf(subscription) {
  const { subscription_id, types, filter, created_at, delivery } = subscription;
  const { url, retry, breaker, timeout_seconds, lease_seconds, max_in_flight, rate_per_second, headers } = delivery;
  const { topic, brokers, tls, sasl, exchange, queue_url, region } = delivery;
  return {
    Id: html`<${Copyable} text=${subscription_id} what="id" />`,
    URL: url && html`<${Copyable} text=${url} what="URL" />`,
    Topic: topic && html`<${Copyable} text=${subscription.topic ?? topic} what="topic" />`,
    Brokers: brokers && html`<${Chips} items=${brokers} />`,
    Security: brokers && [tls ? "TLS" : "Not encrypted", sasl && `SASL ${sasl.mechanism}`].filter(Boolean).join(", "),
    Exchange: exchange && html`<code>${exchange}</code>`,
    Queue: queue_url && html`<${Copyable} text=${queue_url} what="queue URL" />`,
    Region: region,
    Delivery: deliveryText(subscription),
    "Event types": html`<${Chips} items=${types} />`,
    Filter: filter && html`<code>${filter}</code>`,
    Retries: retryText(retry),
    "In an outage": subscription.health && (breaker
      ? `Events wait, and it stops after ${duration(breaker.pause_after_seconds)} of failing`
      : "Events use up their attempts"),
    Timeout: timeout_seconds && duration(timeout_seconds),
    Lease: lease_seconds && duration(lease_seconds),
    Pace: max_in_flight && `${counted(max_in_flight, "request")} at once${rate_per_second ? `, ${rate_per_second} a second` : ""}`,
    Headers: headers?.length > 0 && html`<${Chips} items=${headers} />`,
    Created: html`<${Time} at=${created_at} />`,
  };
}

export function Details({ subscription }) {
  const { readOnly, words } = useSession();
  const task = (title, about, dialog, label, kind) => html`
    <${Task} title=${title} about=${about}>
      <${DialogButton} dialog=${dialog} props=${{ subscription }} class=${kind}>${label}…<//>
    <//>`;
  return html`
    <${Card} padded><${Facts} facts=${factsOf(subscription)} /><//>
    ${!readOnly && html`
      <${Card}>
        ${isWebhook(subscription) &&
          task("Signing secret", "It is shown only when it is made. If it is lost or has leaked, make a new one.", RotateDialog, "Rotate secret")}
        ${task("Past events", "Send a period's events again, such as after losing data.", RewindDialog, words.rewind)}
        ${task(`Delete the ${words.subscription}`, `${capital(words.deadLetter)}s and waiting events go with it.`, DeleteDialog, "Delete", "danger")}
      <//>`}`;
}
