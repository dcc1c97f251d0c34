// The table of subscriptions.

import { call } from "./api.js";
import { $, actionButton, element, setBadge, setText } from "./dom.js";
import { duration, number } from "./format.js";
import { learnNames, nameOf } from "./names.js";
import { poll } from "./poll.js";
import { syncRows } from "./rows.js";
import { askToCreate, askToDelete, askToRewind } from "./steering.js";

function stateOf({ paused, rewinding, warnings }) {
  if (warnings?.some(({ code }) => code === "filter_broken")) return ["Held", "bad"];
  if (paused) return ["Paused", "warning"];
  return rewinding ? ["Rewinding", "accent"] : ["Active", "good"];
}

function row({ subscription_id: id, delivery }, refresh) {
  let paused;
  const name = element("strong");
  const [types, filter, batch, url] = ["code", "small", "span", "small"].map((tag) => element(tag));
  const warnings = element("small", { className: "warning" });
  const [depth, age] = ["pending", "oldest"].map((unit) => {
    const cell = element("td", { className: "number" });
    cell.dataset.unit = unit;
    return cell;
  });
  const state = element("span");
  const toggle = actionButton("Pause", async () => {
    await call("POST", `/subscriptions/${id}/${paused ? "resume" : "pause"}`);
    await refresh();
  });
  const actions = [
    toggle,
    element("button", { onclick: () => askToRewind(id, refresh) }, "Rewind"),
    element("button", { onclick: () => askToDelete(id, refresh) }, "Delete"),
  ];
  const node = element(
    "tr",
    {},
    element("th", { scope: "row" }, name, element("small", {}, id)),
    element("td", {}, types, filter, warnings),
    element("td", {}, delivery.mode, delivery.ordered && ", ordered", batch, url),
    depth,
    age,
    element("td", { className: "state" }, state),
    element("td", { className: "actions" }, ...actions),
  );
  node.update = (subscription) => {
    paused = subscription.paused;
    setText(name, subscription.name || "Unnamed");
    setText(types, subscription.types.join(", "));
    setText(filter, subscription.filter ? `if ${subscription.filter}` : "");
    setText(warnings, (subscription.warnings ?? []).map(({ message }) => `Warning: ${message}`).join("\n"));
    const most = subscription.delivery.batch?.max_events;
    setText(batch, most ? `, batches of up to ${number(most)}` : "");
    setText(url, subscription.delivery.url ?? "");
    setText(depth, number(subscription.depth));
    setText(age, subscription.depth ? duration(subscription.oldest_pending_age_seconds) : "–");
    setBadge(state, ...stateOf(subscription));
    setText(toggle, paused ? "Resume" : "Pause");
    for (const button of actions) button.ariaLabel = `${button.textContent} ${nameOf(id)}`;
  };
  return node;
}

export function startSubscriptions() {
  const panel = $("#subscriptions");
  const refresh = poll({
    load: () => call("GET", "/subscriptions"),
    show({ subscriptions }) {
      learnNames(subscriptions);
      syncRows($("tbody", panel), subscriptions, (each) => each.subscription_id, (each) => row(each, refresh));
      $("table", panel).hidden = !subscriptions.length;
      $(".empty", panel).hidden = subscriptions.length > 0;
    },
    notice: $(".notice", panel),
    seconds: 2,
  });
  $("#new-subscription").onclick = () => askToCreate(refresh);
}
