// A value that lives outside the components that show it.

import { useLayoutEffect, useState } from "./preact.js";

export function createStore(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(next) {
      if (next === value) return;
      value = next;
      for (const listener of [...listeners]) listener(next);
    },
    update(change) {
      this.set(change(value));
    },
    /** Returns the function that ends the subscription. */
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}

export function useStore(store) {
  const [, redraw] = useState(store.get());
  useLayoutEffect(() => {
    redraw(store.get());
    return store.subscribe(redraw);
  }, [store]);
  return store.get();
}
