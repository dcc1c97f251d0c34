// The drawer of one event, open while the address ends in its id: its data, deliveries and attempts.

import { call } from "./api.js";
import { $, actionButton, badge, element, notify } from "./dom.js";
import { clock, duration } from "./format.js";
import { jsonBlock } from "./json.js";
import { nameOf } from "./names.js";
import { poll } from "./poll.js";

const TONES = { delivered: "good", pending: "warning", scheduled: "accent", dead: "bad" };

const isDead = ({ state }) => state === "dead";
const openId = () => location.hash.match(/^#(evt_\w+)$/)?.[1];

function facts(event) {
  const fields = {
    Id: event.event_id,
    Time: event.time,
    Source: event.source,
    Seat: event.seat,
    "Idempotency key": event.idempotency_key,
    "Ordering key": event.ordering_key,
    "Deliver at": event.deliver_at,
  };
  const terms = Object.entries(fields)
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return [element("dl", {}, ...terms), element("h3", {}, "Data"), jsonBlock(event.data)];
}

function attemptRow({ at, status, error, duration_ms, response }) {
  return element(
    "li",
    {},
    element("time", { dateTime: at, title: at }, clock(at)),
    element("strong", { className: error ? "bad" : "good" }, status ? `HTTP ${status}` : (error ?? "acknowledged")),
    element("span", {}, duration(duration_ms / 1000)),
    response && element("pre", { ariaLabel: "The receiver's answer" }, response),
  );
}

function deliveryCard({ subscription_id, state, attempts }) {
  return element(
    "article",
    {},
    element("h4", {}, element("bdi", {}, nameOf(subscription_id)), badge(state, TONES[state])),
    attempts.length ? element("ol", {}, ...attempts.map(attemptRow)) : element("p", {}, "No attempt has ended yet."),
  );
}

export function startEventDrawer() {
  const drawer = $("#event");
  const [title, head, body, notice] = ["h2", "#event-facts", "#event-deliveries", ".notice"].map((s) => $(s, drawer));
  let drawn = "";

  function show({ event, deliveries }) {
    if (!head.children.length) {
      title.textContent = event.type;
      head.append(...facts(event));
    }
    deliveries.sort((a, b) => isDead(b) - isDead(a));
    const content = JSON.stringify(deliveries.map((each) => [each, nameOf(each.subscription_id)]));
    if (content === drawn) return;
    drawn = content;
    const replay = actionButton("Replay", async () => {
      await call("POST", `/dead/${event.event_id}/replay`);
      await refresh();
    });
    body.replaceChildren(
      element("div", { className: "heading" }, element("h3", {}, "Deliveries"), deliveries.some(isDead) && replay),
      ...(deliveries.length ? deliveries.map(deliveryCard) : [element("p", {}, "No subscription has this event.")]),
    );
  }

  const refresh = poll({
    load: () => call("GET", `/events/${openId()}`),
    show,
    notice,
    seconds: 2,
    wanted: () => drawer.open && openId() && !document.hidden,
  });

  function followAddress() {
    if (!openId()) return drawer.close();
    drawn = "";
    title.textContent = "Event";
    for (const part of [head, body]) part.replaceChildren();
    $(".failure", drawer)?.remove();
    notify(notice);
    if (!drawer.open) drawer.showModal();
    refresh();
  }

  drawer.onclose = () => {
    if (!drawer.open) history.replaceState(null, "", location.pathname);
  };
  drawer.onclick = (click) => {
    if (click.target === drawer && click.clientX < drawer.getBoundingClientRect().left) drawer.close();
  };
  addEventListener("hashchange", followAddress);
  followAddress();
}
