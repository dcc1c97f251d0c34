// Secrets that are shown once. Each stays above every view, under its own name, until it is dismissed:
// its answer may come after the reader has moved on.

import { html, useLayoutEffect, useRef } from "../base/preact.js";
import { createStore, useStore } from "../base/store.js";
import { CopyButton } from "../controls/buttons.js";
import { Icon } from "../controls/icon.js";

// Object keys that look like integers are listed in ascending order.
export const OVERLAPS = { 0: "Stop at once", 3600: "1 hour", 86400: "1 day", 604800: "7 days" };

const secrets = createStore([]);

/** `{what, owner, value, advice}`. It replaces an earlier one with the same `id`, which it has made obsolete. */
export function showSecret(secret) {
  secrets.update((all) => [...all.filter(({ id }) => !id || id !== secret.id), secret]);
}

export const forgetSecrets = () => secrets.set([]);

function Secret({ secret }) {
  const { what, owner, value, advice, opens } = secret;
  const element = useRef();
  useLayoutEffect(() => element.current.scrollIntoView({ block: "nearest" }), []);
  const dismiss = () => secrets.update((all) => all.filter((each) => each !== secret));
  return html`
    <div ref=${element} class="secret" role="group" aria-label="${what} of ${owner}">
      <div role="status">
        <strong><${Icon} name="key" /><span>${what} of <bdi>${owner}</bdi></span></strong>
        <p>Copy it now, because it is shown only once. ${advice}</p>
      </div>
      <div class="actions">
        <input class="code" readonly aria-label=${what} value=${value} onFocus=${({ target }) => target.select()} />
        <${CopyButton} text=${value} what=${what.toLowerCase()} />
        ${opens && html`<a class="button" href=${value} target="_blank" rel="noreferrer">Open</a>`}
        <button onClick=${dismiss}>Done</button>
      </div>
    </div>`;
}

export const Secrets = () => useStore(secrets).map((each) => html`<${Secret} key=${each.value} secret=${each} />`);
