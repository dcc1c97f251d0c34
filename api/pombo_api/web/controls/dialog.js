// Modal dialogs. Each opening has state of its own, so a slow answer to one cannot reach the next.

import { fragment } from "../base/address.js";
import { html, useId, useLayoutEffect, useRef } from "../base/preact.js";
import { createStore, useStore } from "../base/store.js";
import { Form } from "./form.js";
import { toast } from "./toasts.js";

const opened = createStore(null);
export const closeDialog = () => opened.set(null);
fragment.subscribe(closeDialog);

/** A button that opens the component `dialog` with `props`. The dialog outlives the button. */
export function DialogButton({ dialog, props, unavailable = false, children, ...attributes }) {
  const open = ({ currentTarget }) => unavailable || opened.set({ dialog, props, opener: currentTarget });
  return html`
    <button type="button" aria-haspopup="dialog" aria-disabled=${unavailable} onClick=${open} ...${attributes}>
      ${children}
    </button>`;
}

export function Dialogs() {
  const shown = useStore(opened);
  useLayoutEffect(() => {
    if (!shown) return undefined;
    return () => queueMicrotask(() => {
      if (document.activeElement === document.body) shown.opener.focus();
    });
  }, [shown]);
  return shown && html`<${shown.dialog} key=${shown} ...${shown.props} />`;
}

export function Dialog({ title, children }) {
  const [element, id] = [useRef(), useId()];
  useLayoutEffect(() => element.current.showModal(), []);
  return html`
    <dialog ref=${element} aria-labelledby=${id} onClose=${closeDialog}>
      <h2 id=${id}>${title}</h2>
      ${children}
    </dialog>`;
}

/** A `Form` in a dialog. It closes on success, and tells the reader the text that `submit` returns. */
export function FormDialog({ title, submit, done, children, ...rest }) {
  async function submitAndTell(values) {
    const outcome = await submit(values);
    if (typeof outcome === "string") toast(outcome);
    return outcome;
  }
  function finish(outcome) {
    closeDialog();
    done?.(outcome);
  }
  return html`
    <${Dialog} title=${title}>
      <${Form} submit=${submitAndTell} done=${finish} cancel=${closeDialog} ...${rest}>${children}<//>
    <//>`;
}
