// The newest events: the stream's, merged with a page of history each time that the stream opens.

import { call } from "./api.js";
import { $, element, notify, setBadge, setText } from "./dom.js";
import { clock } from "./format.js";
import { parse } from "./json.js";
import { moveWithArrows, syncRows, watchAim } from "./rows.js";
import { follow } from "./stream.js";

const MAX_ROWS = 100;
const PREVIEW_CHARACTERS = 200;
const DRAW_MS = 250;
const BADGES = {
  live: ["Live", "good"],
  flooded: ["Sampling", "warning"],
  connecting: ["Connecting", "plain"],
  failed: ["Not live", "bad"],
  paused: ["Paused", "plain"],
};

function row({ id, type, time, data }) {
  const preview = data.length > PREVIEW_CHARACTERS ? `${data.slice(0, PREVIEW_CHARACTERS)}…` : data;
  const link = element(
    "a",
    { href: `#${id}`, tabIndex: -1 },
    element("time", { dateTime: time, title: time }, clock(time)),
    element("strong", {}, type),
    element("code", {}, preview),
  );
  return element("li", {}, link);
}

function fromStream(text) {
  const { id, type, occurredAt, payload } = parse(text);
  return { id, type, time: occurredAt, data: payload };
}

export function startFeed() {
  const panel = $("#feed");
  const [list, empty, search, pause] = [".rows", ".empty", "input", "#feed-pause"].map((each) => $(each, panel));
  const isAimedAt = watchAim(list);
  moveWithArrows(list);
  let pattern = "*";
  let paused = false;
  let stop = () => {};
  let events = [];
  let unread = [];
  let changed = false;

  function merge(more) {
    const byId = new Map([...events, ...more].map((event) => [event.id, event]));
    events = [...byId.values()].sort((a, b) => (a.id < b.id ? 1 : -1)).slice(0, MAX_ROWS);
    changed = true;
  }

  function draw() {
    if (unread.length) merge(unread.splice(0).map(fromStream));
    if (!changed || (list.children.length && isAimedAt())) return;
    changed = false;
    syncRows(list, events, (event) => event.id, row);
    notify(empty, events.length ? "" : `No events${pattern === "*" ? "" : ` match ${pattern}`} yet.`);
  }

  async function loadHistory() {
    const type = pattern;
    try {
      const page = await call("GET", "/events", { type, limit: MAX_ROWS });
      if (type !== pattern || paused) return;
      notify($("#history-notice"));
      merge(page.events.map((event) => ({ ...event, id: event.event_id })));
    } catch (error) {
      notify($("#history-notice"), `Earlier events cannot be shown. ${error.message}`);
    }
  }

  function onState(state, error) {
    setBadge($("#feed-state"), ...BADGES[state]);
    notify($("#stream-notice"), error?.message);
    if (state === "live" || error?.lacksPermission) loadHistory();
  }

  function onEvent(text) {
    if (unread.push(text) > MAX_ROWS) unread.shift();
  }

  // A hidden tab gives its stream up, because a browser opens only six connections to a server.
  function restart() {
    stop();
    setText(pause, paused ? "Resume" : "Pause");
    if (paused || document.hidden) onState("paused");
    else stop = follow(pattern, { onEvent, onState });
  }

  function find() {
    const text = search.value.trim();
    if (/^evt_[0-9A-Z]{26}$/i.test(text)) {
      location.hash = text;
    } else {
      [pattern, paused, events, unread] = [text || "*", false, [], []];
      list.replaceChildren();
      notify(empty);
      restart();
    }
  }

  $("form", panel).onsubmit = (event) => {
    event.preventDefault();
    find();
  };
  search.oninput = () => {
    if (!search.value && pattern !== "*") find();
  };
  pause.onclick = () => {
    paused = !paused;
    restart();
  };
  document.addEventListener("visibilitychange", restart);
  setInterval(draw, DRAW_MS);
  restart();
}
