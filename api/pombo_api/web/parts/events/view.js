// One event: its data, and what became of it on each subscription.

import { capital, duration } from "../../base/format.js";
import { useLoad, useRead } from "../../base/load.js";
import { html, useRef } from "../../base/preact.js";
import { Problem } from "../../base/problems.js";
import { useSession } from "../../base/session.js";
import { ActionButton, Copyable } from "../../controls/buttons.js";
import { DialogButton, FormDialog } from "../../controls/dialog.js";
import { Field, useForm } from "../../controls/form.js";
import { JsonView } from "../../controls/json-view.js";
import { Card, Page } from "../../controls/page.js";
import { Empty, Loaded, Notice } from "../../controls/states.js";
import { Badge, Countdown, Facts, Time } from "../../controls/text.js";
import { replay } from "../dead-letters/actions.js";
import { Answer, Outcome } from "../outcomes.js";
import { nameOf, SubscriptionLink } from "../subscriptions/names.js";

const TONES = { delivered: "good", pending: "warning", scheduled: "plain", dead: "bad" };
const MAX_PAGES_OF_A_MOMENT = 20;

/** A dead letter holds its event for longer than history does. */
async function findDeadLetter({ read }, id, { subscription_id, dead_at }) {
  if (!subscription_id || !Date.parse(dead_at)) return undefined;
  const moment = { subscription_id, since: dead_at, until: new Date(Date.parse(dead_at) + 1).toISOString(), limit: 100 };
  let cursor;
  for (let pages = 0; pages < MAX_PAGES_OF_A_MOMENT && cursor !== null; pages++) {
    const page = await read("/dead", { ...moment, cursor });
    const letter = page.dead.find(({ event_id }) => event_id === id);
    if (letter) return letter;
    cursor = page.next_cursor;
  }
  return undefined;
}

async function loadEvent(session, id, query) {
  try {
    return await session.read(`/events/${id}`);
  } catch (problem) {
    const letter = [403, 404].includes(problem.status) && (await findDeadLetter(session, id, query));
    if (!letter) throw problem;
    const delivery = { subscription_id: letter.subscription_id, state: "dead", attempts: [], last_error: letter.last_error };
    return { event: letter.event, deliveries: [delivery], onlyDeadLetter: true };
  }
}

async function resend({ write, words }, event, subscription_id) {
  const { queued } = await write("POST", `/subscriptions/${subscription_id}/resend`, { ids: [event.event_id] });
  if (!queued) throw new Problem(`Nothing was queued: the event is already waiting, or does not match this ${words.subscription} now.`);
  return "The event is queued again.";
}

function SendDialog({ event }) {
  const session = useSession();
  const { words, seesCustomers } = session;
  const own = useRead("/subscriptions");
  const customer = seesCustomers && event.customer;
  const customers = useLoad(() => (customer ? session.read("/subscriptions", { customer }) : null), [customer]);
  const all = [own, customers].flatMap(({ data }) => data?.subscriptions ?? []);
  const options = { "": "Choose…", ...Object.fromEntries(all.map((each) => [each.subscription_id, nameOf(each)])) };
  const form = useForm({ to: "" });
  function submit({ to }) {
    if (!to) throw new Problem("Choose where to send it.", { field: "to" });
    return resend(session, event, to);
  }
  return html`
    <${FormDialog} title="Send this event" form=${form} submit=${submit} action="Send">
      <${Field} name="to" label=${capital(words.subscription)} options=${options}
        hint=${own.error?.message ?? "It must match the event's type and filter."} />
    <//>`;
}

const Attempt = ({ attempt }) => html`
  <li>
    <div>
      <${Outcome} ...${attempt} />
      <span class="muted">${duration(attempt.duration_ms / 1000)}</span>
      <${Time} at=${attempt.at} />
    </div>
    <${Answer} response=${attempt.response} />
  </li>`;

function Delivery({ event, delivery }) {
  const session = useSession();
  const { subscription_id, state, attempts, next_attempt_at, last_error } = delivery;
  const isWaiting = state === "pending" || state === "scheduled";
  async function act() {
    if (state !== "dead") return resend(session, event, subscription_id);
    try {
      await replay(session, event.event_id, subscription_id);
    } catch (problem) {
      if (problem.code !== "dead_event_not_found") throw problem;
      throw new Problem(`Its ${session.words.deadLetter} has been removed. Choose “Send to…” to send the event anyway.`);
    }
    return "The event is queued again.";
  }
  return html`
    <article class="delivery">
      <div class="top">
        <h3><${SubscriptionLink} id=${subscription_id} /><${Badge} tone=${TONES[state]}>${session.words.states[state] ?? capital(state)}<//></h3>
        ${!session.readOnly && !isWaiting && !event.erased && html`
          <${ActionButton} act=${act}>${state === "dead" ? session.words.replay : "Resend"}<//>`}
      </div>
      ${attempts.length > 0 && html`<ol>${attempts.map((attempt) => html`<${Attempt} attempt=${attempt} />`)}</ol>`}
      ${last_error && html`<p>Last error: <${Outcome} error=${last_error} /></p>`}
      ${isWaiting && html`
        <p class="muted">${next_attempt_at ? html`Next try <${Countdown} to=${next_attempt_at} />.` : "Waiting for its turn."}</p>`}
    </article>`;
}

/** The dead ones first. Each then keeps its place, so that no button moves when its state changes. */
function Deliveries({ event, deliveries }) {
  const order = useRef([]);
  const deadFirst = deliveries.toSorted((a, b) => (b.state === "dead") - (a.state === "dead"));
  order.current = [...new Set([...order.current, ...deadFirst.map((each) => each.subscription_id)])];
  const place = ({ subscription_id }) => order.current.indexOf(subscription_id);
  return deliveries
    .toSorted((a, b) => place(a) - place(b))
    .map((each) => html`<${Delivery} key=${each.subscription_id} event=${event} delivery=${each} />`);
}

function factsOf(event, traceparent, { seesCustomers }) {
  const code = (text) => text && html`<code>${text}</code>`;
  return {
    Id: html`<${Copyable} text=${event.event_id} what="id" />`,
    Time: html`<${Time} at=${event.time} />`,
    "Deliver at": event.deliver_at && html`<${Time} at=${event.deliver_at} />`,
    "Idempotency key": code(event.idempotency_key),
    "Ordering key": code(event.ordering_key),
    "Trace id": traceparent && html`<${Copyable} text=${traceparent.split("-")[1]} what="trace id" />`,
    Traceparent: code(traceparent),
    ...(seesCustomers && {
      Customer: event.customer && html`<a href="#/customers/${event.customer}">${event.customer}</a>`,
      Source: code(event.source),
      Seat: code(event.seat),
    }),
  };
}

/** `moreActions(event)` gives further buttons, for an event that is not erased. */
export function EventView({ id, query, moreActions }) {
  const session = useSession();
  const { words, readOnly } = session;
  const loaded = useLoad(() => loadEvent(session, id, query), [id], { seconds: 2 });
  const whole = loaded.data && !loaded.data.event.erased && loaded.data.event;
  const canSend = !readOnly && whole && !loaded.data.onlyDeadLetter;
  const actions = whole && html`
    ${moreActions?.(whole)}
    ${canSend && html`<${DialogButton} dialog=${SendDialog} props=${{ event: whole }}>Send to…<//>`}`;
  const show = ({ event, deliveries, traceparent, onlyDeadLetter }) => html`
    ${onlyDeadLetter && html`<${Notice}>The event's history is not available. This is the copy that its ${words.deadLetter} holds.<//>`}
    ${event.erased && html`<${Notice} title="This event is erased">Its data, seat, customer and keys are gone, and it cannot be sent again.<//>`}
    <div class="halves">
      <div class="stack">
        <${Card} padded><${Facts} facts=${factsOf(event, traceparent, session)} /><//>
        <${Card}><${JsonView} text=${event.data} what="data" /><//>
      </div>
      <${Card} title="Deliveries">
        <${Deliveries} event=${event} deliveries=${deliveries} />
        ${deliveries.length === 0 && html`<${Empty} icon="send" title=${event.erased ? "An erased event shows only the deliveries that succeeded" : `No ${words.subscription} has this event`} />`}
      <//>
    </div>`;
  return html`
    <${Page} title=${loaded.data?.event.type ?? "Event"} back=${["#/events", "Events"]} actions=${actions}>
      <${Loaded} from=${loaded}>${show}<//>
    <//>`;
}
