// Keeps what a view shows up to date, one call at a time.

import { useEffect, useRef, useState } from "./preact.js";
import { useSession } from "./session.js";

const AFTER_FAILURE_SECONDS = 3;
const AFTER_REFUSAL_SECONDS = 60;

/** How long to wait before repeating a call that failed. */
export function retrySeconds(problem) {
  if ([400, 401, 403].includes(problem.status)) return AFTER_REFUSAL_SECONDS;
  return Math.max(AFTER_FAILURE_SECONDS, problem.retryAfterSeconds ?? 0);
}

/**
 * Gives `{data, error, reload}` of `load()`. It runs when `inputs` change, after each write, after a failure until it
 * succeeds, and every `seconds` if that is given. An answer for other inputs, or to an earlier call, is never shown.
 * `data` outlives a later error. A hidden tab makes no calls, unless `whileHidden`.
 */
export function useLoad(load, inputs, { seconds, whileHidden = false } = {}) {
  const { changes } = useSession();
  const key = JSON.stringify(inputs);
  const [state, setState] = useState({});
  const reload = useRef();

  useEffect(() => {
    let timer;
    let latest = 0;
    const roundIn = (wait) => {
      if (wait) timer = setTimeout(() => (document.hidden && !whileHidden ? roundIn(1) : round()), wait * 1000);
    };
    async function round() {
      clearTimeout(timer);
      const turn = ++latest;
      try {
        const data = await load();
        if (turn !== latest) return;
        setState({ key, data });
        roundIn(seconds);
      } catch (error) {
        if (turn !== latest) return;
        setState((last) => ({ key, error, data: last.key === key ? last.data : undefined }));
        roundIn(retrySeconds(error));
      }
    }
    reload.current = round;
    round();
    const unsubscribe = changes.subscribe(round);
    return () => {
      latest++;
      clearTimeout(timer);
      unsubscribe();
    };
  }, [key, changes]);

  const { data, error } = state.key === key ? state : {};
  return { data, error, reload: () => reload.current() };
}

/** `useLoad` of one GET. */
export function useRead(path, query, options) {
  const { read } = useSession();
  return useLoad(() => read(path, query), [path, query], options);
}

/** `value`, once it has stopped changing. */
export function useSettled(value, milliseconds = 400) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), milliseconds);
    return () => clearTimeout(timer);
  }, [JSON.stringify(value)]);
  return settled;
}
