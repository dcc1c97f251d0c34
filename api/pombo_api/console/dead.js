// Dead letters, a page at a time, and their replay.

import { call } from "./api.js";
import { ask, period } from "./dialogs.js";
import { $, actionButton, element, setText, toast } from "./dom.js";
import { clock, counted } from "./format.js";
import { nameOf, onNames } from "./names.js";
import { poll } from "./poll.js";
import { moveWithArrows, syncRows, watchAim } from "./rows.js";

const PAGE_ROWS = 50;

function row(letter, refresh) {
  const cause = element("small");
  const link = element(
    "a",
    { href: `#${letter.event_id}`, tabIndex: -1 },
    element("time", { dateTime: letter.dead_at, title: letter.dead_at }, clock(letter.dead_at)),
    element("span", {}, element("strong", {}, letter.event.type), cause),
    element("code", { className: "bad" }, letter.last_error),
  );
  const replay = actionButton("Replay", async () => {
    const { subscriptions } = await call("POST", `/dead/${letter.event_id}/replay`);
    toast(`Replaying ${letter.event.type} to ${subscriptions.map(nameOf).join(", ")}.`);
    await refresh();
  });
  // Tab reaches the button of the row that the arrow keys have chosen.
  replay.tabIndex = -1;
  link.onfocus = () => (replay.tabIndex = 0);
  link.onblur = () => (replay.tabIndex = -1);
  const node = element("li", {}, link, replay);
  node.update = () => setText(cause, `${nameOf(letter.subscription_id)} · ${counted(letter.attempts, "attempt")}`);
  return node;
}

function option(id) {
  const node = element("option", { value: id });
  node.update = () => setText(node, id ? nameOf(id) : "All subscriptions");
  return node;
}

export function startDeadLetters() {
  const panel = $("#dead");
  const [list, chosen, newer, older] = [$(".rows", panel), $("select", panel), $("#dead-newer"), $("#dead-older")];
  const isAimedAt = watchAim(list);
  moveWithArrows(list);
  let cursors = []; // of the pages after the first, up to the one shown
  let nextCursor = null;

  function show({ dead, next_cursor }, asked) {
    if (!dead.length && cursors.length) return turnTo(cursors.slice(0, -1));
    if (!asked && list.children.length && isAimedAt()) return;
    nextCursor = next_cursor;
    const keyOf = (letter) => `${letter.event_id} ${letter.subscription_id} ${letter.dead_at}`;
    syncRows(list, dead, keyOf, (letter) => row(letter, refresh));
    $(".empty", panel).hidden = dead.length > 0;
    $("#replay-all").disabled = !dead.length;
    newer.disabled = !cursors.length;
    older.disabled = !nextCursor;
    $("footer", panel).hidden = newer.disabled && older.disabled;
  }

  function turnTo(pages) {
    cursors = pages;
    older.disabled = true;
    list.scrollTop = 0;
    refresh();
  }

  const refresh = poll({
    load: () => call("GET", "/dead", { limit: PAGE_ROWS, subscription_id: chosen.value, cursor: cursors.at(-1) }),
    show,
    notice: $(".notice", panel),
    seconds: 3,
  });
  onNames((ids) => {
    const before = chosen.value;
    syncRows(chosen, ["", ...ids], (id) => id, option);
    if (chosen.value !== before) turnTo([]);
    for (const each of list.children) each.update();
  });
  chosen.onchange = () => turnTo([]);
  newer.onclick = () => turnTo(cursors.slice(0, -1));
  older.onclick = () => turnTo([...cursors, nextCursor]);
  $("#replay-all").onclick = () => {
    const id = chosen.value || null;
    ask($("#replay"), id ? nameOf(id) : "all subscriptions", async (fields) => {
      const { replayed } = await call("POST", "/dead/replay", { subscription_id: id, ...period(fields) });
      toast(`Replaying ${counted(replayed, "dead letter")}.`);
      turnTo([]);
    });
  };
}
