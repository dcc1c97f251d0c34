// The newest events: the stream's, merged with a page of history each time that the stream opens.

import { parse } from "../../base/json.js";
import { useRead } from "../../base/load.js";
import { html, useEffect, useRef, useState } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { useStore } from "../../base/store.js";
import { Card } from "../../controls/page.js";
import { Empty, Failure, Loading } from "../../controls/states.js";
import { Pager } from "../../controls/table.js";
import { Badge } from "../../controls/text.js";
import { EventTable } from "../../parts/events/list.js";
import { follow } from "./stream.js";

const MAX_ROWS = 100;
const DRAW_MS = 250;
const BADGES = {
  live: ["Live", "good"],
  flooded: ["Sampling", "warning"],
  connecting: ["Connecting", "plain"],
  failed: ["Not live", "bad"],
  paused: ["Paused", "plain"],
};

function fromStream(text) {
  const { id, type, occurredAt, payload, erased } = parse(text);
  return { event_id: id, type, time: occurredAt, data: payload, erased };
}

function newest(...lists) {
  const byId = new Map(lists.flat().map((event) => [event.event_id, event]));
  return [...byId.values()].sort((a, b) => (a.event_id < b.event_id ? 1 : -1)).slice(0, MAX_ROWS);
}

function useIsHidden() {
  const [hidden, setHidden] = useState(document.hidden);
  useEffect(() => {
    const note = () => setHidden(document.hidden);
    document.addEventListener("visibilitychange", note);
    return () => document.removeEventListener("visibilitychange", note);
  }, []);
  return hidden;
}

/** `{events, state, problem}` of the stream, while it is `wanted`. */
function useStream(selection, wanted, onOpen) {
  const session = useSession();
  const [events, setEvents] = useState([]);
  const [status, setStatus] = useState({ state: "connecting" });
  const position = useRef("");
  useEffect(() => {
    if (!wanted) return undefined;
    const unread = [];
    const stop = follow(session, selection, position, {
      onEvent: (text) => unread.push(text) > MAX_ROWS && unread.shift(),
      onState(state, problem) {
        setStatus({ state, problem });
        if (state === "live") onOpen();
      },
    });
    function draw() {
      const arrived = unread.splice(0).map(fromStream);
      if (arrived.length) setEvents((known) => newest(known, arrived));
    }
    const timer = setInterval(draw, DRAW_MS);
    return () => {
      stop();
      clearInterval(timer);
      draw();
    };
  }, [wanted]);
  return { events, ...status };
}

/** `selection` has at most `type` and `customer`, and does not change. */
export function Feed({ selection }) {
  const reachable = useStore(useSession().reachable);
  const [paused, setPaused] = useState(false);
  const history = useRead("/events", { ...selection, limit: MAX_ROWS });
  // A hidden tab gives its stream up, because a browser opens only six connections to a server. A stream whose server
  // has gone may never say so, and is opened again when calls are answered again.
  const stream = useStream(selection, !useIsHidden() && !paused && reachable, history.reload);
  // The stream names no customer, and rows that did would make the others look as if they had none.
  const events = newest(stream.events, history.data?.events.map(({ customer, ...event }) => event) ?? []);

  const [label, tone] = BADGES[paused ? "paused" : reachable ? stream.state : "failed"];
  const actions = html`
    <span role="status"><${Badge} tone=${tone}>${label}<//></span>
    <button class="toggle" onClick=${() => setPaused(!paused)}>${paused ? "Resume" : "Pause"}</button>`;
  const empty = history.data
    ? html`<${Empty} icon="event" title="No events yet">They appear here as they are published.<//>`
    : !history.error && html`<${Loading} />`;
  const mayHaveOlder = events.length === MAX_ROWS || history.data?.next_cursor;
  return html`
    <${Card} title="Newest events" actions=${actions}>
      <${Failure} ...${history} />
      ${stream.problem?.status !== history.error?.status && html`<${Failure} error=${stream.problem} />`}
      <${EventTable} events=${events} empty=${empty} />
      <${Pager} next=${mayHaveOlder && events.at(-1)?.event_id.replace("evt_", "")} />
    <//>`;
}
