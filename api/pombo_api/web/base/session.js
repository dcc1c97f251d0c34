// Who is reading: their credential, what they may do, and the words that they know things by.

import { queryString, request } from "./api.js";
import { createContext, useContext } from "./preact.js";
import { createStore } from "./store.js";

export const Session = createContext();
export const useSession = () => useContext(Session);

const NO_ANSWER = [0, 502, 504];

/**
 * `credential` returns the present key or token, and `onRefused` is told when that has stopped working.
 * `reword` may change the message of a problem or a warning. `traits` are copied to the session.
 */
export function createSession({ workspace, credential, onRefused, reword = ({ message }) => message, ...traits }) {
  const reachable = createStore(true);
  const changes = createStore(0);
  const refresh = () => changes.update((count) => count + 1);

  async function call(method, path, options) {
    const used = credential();
    try {
      const answer = await request(used, method, `/v1/workspaces/${workspace}${path}`, options);
      reachable.set(true);
      return answer;
    } catch (problem) {
      if (method === "GET") reachable.set(!NO_ANSWER.includes(problem.status));
      if (problem.status === 401 && used === credential()) onRefused();
      problem.message = reword(problem);
      throw problem;
    }
  }

  return {
    ...traits,
    workspace,
    reword,
    reachable,
    changes,
    refresh,
    call,
    read: (path, query) => call("GET", path + queryString(query)),
    /** Everything on the page loads again afterwards, also when the outcome is unknown. */
    write: (method, path, body, options) => call(method, path, { body, ...options }).finally(refresh),
  };
}
