// What a view shows while it has nothing else: loading, empty or failed.

import { html } from "../base/preact.js";
import { ActionButton } from "./buttons.js";
import { Icon } from "./icon.js";

export const Notice = ({ tone = "plain", title, actions, children }) => html`
  <div class="notice ${tone}">
    <${Icon} name=${tone === "plain" ? "info" : tone === "good" ? "check" : "alert"} />
    <div class="words">${title && html`<strong>${title}</strong>`}<div>${children}</div></div>
    ${actions && html`<div class="actions">${actions}</div>`}
  </div>`;

export const Empty = ({ icon = "inbox", title, action, children }) => html`
  <div class="empty">
    <span class="emblem"><${Icon} name=${icon} /></span>
    <strong>${title}</strong>
    ${children && html`<p>${children}</p>`}
    ${action}
  </div>`;

export const Loading = () => html`
  <div class="loading" role="status"><span class="unseen">Loading</span><i /><i /><i /></div>`;

export function Failure({ error, reload, stale = false }) {
  if (!error) return null;
  const mayPass = reload && ![400, 403, 404].includes(error.status);
  return html`
    <div role="alert" class="failure">
      <${Notice} tone=${error.status === 403 ? "plain" : "bad"}
        actions=${mayPass && html`<${ActionButton} act=${reload}>Try again<//>`}>
        ${error.message}${stale && " What is shown may be out of date."}
      <//>
    </div>`;
}

/** `from` is what `useLoad` gives, and the child is a function of its data. */
export function Loaded({ from: { data, error, reload }, children: show }) {
  const known = data !== undefined;
  return html`
    <${Failure} error=${error} reload=${reload} stale=${known} />
    ${known ? show(data) : !error && html`<${Loading} />`}`;
}
