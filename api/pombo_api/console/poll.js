// Keeps a panel up to date, one call at a time.

import { notify } from "./dom.js";

const AFTER_FAILURE_SECONDS = 4;
const AFTER_REFUSAL_SECONDS = 60;

/** How long to wait before repeating a call that failed. */
export function retrySeconds(error) {
  if (error.status === 400 || error.status === 403) return AFTER_REFUSAL_SECONDS;
  return Math.max(AFTER_FAILURE_SECONDS, error.retryAfterSeconds ?? 0);
}

/**
 * Passes what `load` returns to `show`, now and every `seconds`, while `wanted()`. A failure goes to `notice`.
 * Returns a function that loads at once and drops the answer of any earlier call. It passes `show` a second
 * argument, true, which says that the user is waiting for this.
 */
export function poll({ load, show, notice, seconds, wanted = () => !document.hidden }) {
  let timer;
  let latest = 0;
  async function round(asked) {
    clearTimeout(timer);
    const turn = ++latest;
    let wait = seconds;
    try {
      if (wanted()) {
        const answer = await load();
        if (turn !== latest) return;
        notify(notice);
        show(answer, asked);
      }
    } catch (error) {
      if (turn !== latest) return;
      notify(notice, error.message);
      wait = retrySeconds(error);
    }
    timer = setTimeout(round, wait * 1000, false);
  }
  round(true);
  return () => round(true);
}
