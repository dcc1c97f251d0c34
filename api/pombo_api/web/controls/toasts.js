// Says what an action did. A success goes away by itself; anything else stays until it is dismissed.

import { html } from "../base/preact.js";
import { createStore, useStore } from "../base/store.js";
import { Icon } from "./icon.js";

const SUCCESS_MS = 6000;
const MAX_TOASTS = 4;

const toasts = createStore([]);
const dismiss = (gone) => toasts.update((all) => all.filter((each) => each !== gone));

export function toast(text, tone = "good") {
  const made = { text, tone };
  const stays = (each) => each.tone !== "good" && each.text !== text;
  toasts.update((all) => [...all.filter(stays), made].slice(-MAX_TOASTS));
  if (tone === "good") setTimeout(() => dismiss(made), SUCCESS_MS);
}

const Toast = ({ shown }) => html`
  <div class="toast ${shown.tone}" role=${shown.tone === "good" ? undefined : "alert"}>
    <${Icon} name=${shown.tone === "good" ? "check" : "alert"} />
    <p>${shown.text}</p>
    <button class="quiet square" aria-label="Dismiss" onClick=${() => dismiss(shown)}><${Icon} name="close" /></button>
  </div>`;

export const Toasts = () => html`
  <div class="toasts" aria-live="polite">
    ${useStore(toasts).map((each) => html`<${Toast} key=${each} shown=${each} />`)}
  </div>`;
