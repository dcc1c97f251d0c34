// Follows the account stream, across the expiry of tickets and lost connections.

import { retrySeconds } from "../../base/load.js";

const TICKET_SECONDS = 900;
const RECONNECT_SECONDS = 1;
// Reading all of a flood would load the API and leave the page ever further behind.
const MAX_EVENTS_A_SECOND = 300;
const FLOOD_REST_SECONDS = 2;

/**
 * Passes the text of each selected event to `onEvent`, until the returned function is called. `position.current` is
 * where to go on from, and is kept up to date. Events are skipped only in a flood.
 * `onState` gets "live", "flooded", "connecting", or "failed" and a problem.
 */
export function follow(session, { type = "*", customer }, position, { onEvent, onState }) {
  let source, timer, ticket, stopped;
  let second = { began: 0, events: 0 };

  function reopenIn(seconds, state, problem) {
    source?.close();
    clearTimeout(timer);
    timer = setTimeout(open, seconds * 1000);
    onState(state, problem);
  }

  function receive({ data, lastEventId }) {
    position.current = lastEventId;
    onEvent(data);
    if (performance.now() - second.began > 1000) second = { began: performance.now(), events: 0 };
    if (++second.events > MAX_EVENTS_A_SECOND) {
      position.current = "";
      reopenIn(FLOOD_REST_SECONDS, "flooded");
    }
  }

  function renew() {
    ticket = undefined;
    reopenIn(RECONNECT_SECONDS, "connecting");
  }

  async function open() {
    try {
      const body = { types: [type], customer, ttl_seconds: TICKET_SECONDS };
      ticket ??= (await session.call("POST", "/tickets", { body })).ticket;
    } catch (problem) {
      if (!stopped) reopenIn(retrySeconds(problem), "failed", problem.outcomeUnknown ? undefined : problem);
      return;
    }
    if (stopped) return;
    const query = new URLSearchParams({ ticket, last_event_id: position.current });
    source = new EventSource(`/accounts/${session.workspace}/events?${query}`);
    // Not on `open`: an API that cannot reach its database answers with an empty stream.
    for (const name of ["position", "reset"]) {
      source.addEventListener(name, ({ lastEventId }) => {
        position.current = lastEventId;
        onState("live");
      });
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
