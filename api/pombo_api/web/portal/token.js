// Where the portal's token comes from: its link, this tab's storage, or the page that frames it.

import { fragment, go } from "../base/address.js";
import { createStore } from "../base/store.js";

const STORED = `token of ${location.pathname}`;
const IS_TOKEN = /^act_[!-~]+$/;

export const isFramed = window.parent !== window;

/** The latest token that the page was given, which may not work. */
export const offered = createStore(null);

// A frame stores nothing: two frames of one page share their storage, and may be for different customers.
function withStorage(use) {
  try {
    return isFramed ? null : use(sessionStorage);
  } catch {
    return null; // the browser blocks storage, so the token lasts until a reload
  }
}

function offer(token) {
  withStorage((storage) => storage.setItem(STORED, token));
  offered.set(typeof token === "string" && IS_TOKEN.test(token) ? token : null);
}

/** It carries no secret, and only the workspace's own origins can be the parent. */
export function tellParent(type) {
  if (isFramed) window.parent.postMessage({ type }, "*");
}

export function watchForTokens() {
  let view = "#/";
  function takeFromAddress() {
    const token = new URLSearchParams(location.hash.slice(1)).get("token");
    if (token === null) {
      view = location.hash || view;
      return;
    }
    go(view, { replace: true });
    offer(token);
  }
  offer(withStorage((storage) => storage.getItem(STORED)));
  takeFromAddress();
  fragment.subscribe(takeFromAddress);
  addEventListener("message", ({ source, data }) => {
    if (isFramed && source === window.parent && data?.type === "portal.token") offer(data.token);
  });
}
