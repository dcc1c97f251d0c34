// Buttons that act once.

import { html, useRef, useState } from "../base/preact.js";
import { Icon } from "./icon.js";
import { toast } from "./toasts.js";

const COPIED_MS = 2000;

// The second click of a double click, or a held Enter, would land on whatever the first has put in its place.
function ignoreRepeat(event) {
  const repeated = event.type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
  if (!repeated || !event.target.closest("button, a, input[type=checkbox], label")) return;
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", ignoreRepeat, true);
addEventListener("keydown", ignoreRepeat, true);

/** `[busy, run]`. `run(work)` does nothing while earlier work is under way. */
export function useOneAtATime() {
  const [busy, setBusy] = useState(false);
  const running = useRef(false);
  async function run(work) {
    if (running.current) return;
    setBusy((running.current = true));
    try {
      await work();
    } finally {
      setBusy((running.current = false));
    }
  }
  return [busy, run];
}

/** Runs `act`, and tells the reader the text that it returns, or its problem. It keeps the focus while it cannot be used. */
export function ActionButton({ act, unavailable = false, children, ...attributes }) {
  const [busy, run] = useOneAtATime();
  async function actAndTell() {
    try {
      const outcome = await act();
      if (typeof outcome === "string") toast(outcome);
    } catch (problem) {
      toast(problem.message, "bad");
    }
  }
  return html`
    <button type="button" aria-disabled=${busy || unavailable} aria-busy=${busy}
      onClick=${() => unavailable || run(actAndTell)} ...${attributes}>${children}</button>`;
}

async function copy(text) {
  // The clipboard API is missing over plain HTTP, and refused in a frame that was not given it.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  if (!copied) await navigator.clipboard.writeText(text);
}

/** `what` completes its name for a screen reader. */
export function CopyButton({ text, what, compact = false }) {
  const [copied, setCopied] = useState(false);
  async function onClick() {
    try {
      await copy(text);
      setCopied(true);
      setTimeout(() => setCopied(false), COPIED_MS);
    } catch {
      toast("The browser did not allow copying. Select the text and copy it yourself.", "bad");
    }
  }
  return html`
    <button type="button" class=${compact ? "quiet square" : ""} aria-label="Copy ${what}" onClick=${onClick}>
      <${Icon} name=${copied ? "check" : "copy"} />
      <span class=${compact ? "unseen" : ""} aria-live="polite">${copied ? "Copied" : "Copy"}</span>
    </button>`;
}

export const Copyable = ({ text, what }) => html`
  <span class="copyable"><code>${text}</code><${CopyButton} text=${text} what=${what} compact /></span>`;
