// Each view's address is the URL's fragment, such as #/events?type=order.paid, so no search reaches a server's log.

import { queryString } from "./api.js";
import { createStore, useStore } from "./store.js";

export const fragment = createStore(location.hash);
addEventListener("hashchange", () => fragment.set(location.hash));

export const link = (path, query) => `#${path}${queryString(query)}`;

export function go(address, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address);
  fragment.set(location.hash);
}

/** `{path, query}`. */
export function useAddress() {
  const [, path, query] = useStore(fragment).match(/^#?([^?]*)(.*)$/s);
  return { path: path || "/", query: Object.fromEntries(new URLSearchParams(query)) };
}

/** The first of `routes`, `{"/events/:id": View}`, that fits the path: `[View, {id}]`, or `[]`. */
export function match(routes, path) {
  for (const [pattern, View] of Object.entries(routes)) {
    // Only what an id may hold, because a view puts it into the path of a call.
    const found = path.match(`^${pattern.replace(/(?<=\/):(\w+)/g, "(?<$1>(?!\\.\\.?(?:/|$))[\\w.:-]+)")}$`);
    if (found) return [View, { ...found.groups }];
  }
  return [];
}
