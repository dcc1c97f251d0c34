// Follows the account stream, across the expiry of tickets and lost connections.

import { call } from "./api.js";
import { retrySeconds } from "./poll.js";
import { session } from "./session.js";

const TICKET_SECONDS = 900;
const RECONNECT_SECONDS = 1;
// Reading all of a flood would load the API and leave the page ever further behind.
const MAX_EVENTS_A_SECOND = 300;
const FLOOD_REST_SECONDS = 2;

/**
 * Passes the text of each event that matches `pattern` to `onEvent`, until the returned function is called.
 * `onState` gets "live", "flooded", "connecting", or "failed" and an error. Events are skipped only in a flood.
 */
export function follow(pattern, { onEvent, onState }) {
  let source, timer, ticket, stopped;
  let position = "";
  let second = { began: 0, events: 0 };

  function reopenIn(seconds, state, error) {
    source?.close();
    clearTimeout(timer);
    timer = setTimeout(open, seconds * 1000);
    onState(state, error);
  }

  function receive({ data, lastEventId }) {
    position = lastEventId;
    onEvent(data);
    if (performance.now() - second.began > 1000) second = { began: performance.now(), events: 0 };
    if (++second.events > MAX_EVENTS_A_SECOND) {
      position = "";
      reopenIn(FLOOD_REST_SECONDS, "flooded");
    }
  }

  function renew() {
    ticket = undefined;
    reopenIn(RECONNECT_SECONDS, "connecting");
  }

  async function open() {
    try {
      ticket ??= (await call("POST", "/tickets", { types: [pattern], ttl_seconds: TICKET_SECONDS })).ticket;
    } catch (error) {
      if (!stopped) reopenIn(retrySeconds(error), "failed", error);
      return;
    }
    if (stopped) return;
    const query = new URLSearchParams({ ticket, last_event_id: position });
    source = new EventSource(`/accounts/${session.workspace}/events?${query}`);
    source.onopen = () => onState("live");
    for (const type of ["position", "reset"]) {
      source.addEventListener(type, ({ lastEventId }) => (position = lastEventId));
    }
    source.addEventListener("event", receive);
    source.addEventListener("expired", renew);
    // After a refusal EventSource gives up; after any other fault it resumes by itself.
    source.onerror = () => (source.readyState === source.CLOSED ? renew() : onState("connecting"));
  }

  onState("connecting");
  open();
  return () => {
    stopped = true;
    source?.close();
    clearTimeout(timer);
  };
}
