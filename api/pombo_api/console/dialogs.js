// Forms, and the dialogs that hold them.

import { $, notify } from "./dom.js";

/** Runs `action` for one submission at a time. Its failure is shown in the form, which keeps what was typed. */
export function onSubmit(form, action) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    notify($(".notice", form));
    try {
      await action();
    } catch (error) {
      notify($(".notice", form), error.message);
    } finally {
      form.ariaBusy = null;
    }
  };
}

/** Opens a dialog with a fresh form, and closes it once `action(fields)` has succeeded. Returns the fields. */
export function ask(dialog, subject, action) {
  const form = $("form", dialog);
  form.reset();
  notify($(".notice", form));
  $("bdi", form)?.replaceChildren(subject);
  onSubmit(form, async () => {
    await action(form.elements);
    dialog.close();
  });
  dialog.showModal();
  return form.elements;
}

/** A form's `since` and `until`, as the API takes them. */
export function period({ since, until }) {
  const instant = ({ value }) => (value ? new Date(value).toISOString() : null);
  return { since: instant(since), until: instant(until) };
}

for (const button of document.querySelectorAll("[data-close]")) {
  button.onclick = () => button.closest("dialog").close();
}
