// Forms. A field is named by its path in the request, so that the API's complaint appears beside it.

import { zone } from "../base/format.js";
import { createContext, html, useContext, useEffect, useId, useLayoutEffect, useRef, useState } from "../base/preact.js";
import { useOneAtATime } from "./buttons.js";
import { Notice } from "./states.js";
import { toast } from "./toasts.js";

const Fields = createContext();

/** `{values, initial, set}`. Later changes to `initial` are ignored, so that a poll cannot undo typing. */
export function useForm(initial) {
  const [first] = useState(initial);
  const [values, setValues] = useState(first);
  return { values, initial: first, set: (changes) => setValues((last) => ({ ...last, ...changes })) };
}

/** `{current}` says whether the component is still on the page. */
export function useIsShown() {
  const shown = useRef(true);
  useEffect(() => () => (shown.current = false), []);
  return shown;
}

function reveal(control) {
  const section = control.closest("details");
  if (section) section.open = true;
  control.focus();
}

/**
 * `submit(values)` runs once at a time, and throws a `Problem` to refuse. `done(result)` follows only if the reader
 * is still here; a problem that comes after they have left becomes a toast.
 *
 * `repeatable` says that the same request may safely be sent twice. Its fields are then locked while the outcome is
 * unknown, because a changed request would count as a second one.
 */
export function Form({ form, submit, done, cancel, action, danger, repeatable, extra, children, ...attributes }) {
  const [busy, run] = useOneAtATime();
  const [problem, setProblem] = useState();
  const [locked, setLocked] = useState(false);
  const [element, shown] = [useRef(), useIsShown()];

  async function send() {
    setProblem();
    try {
      const result = await submit(form?.values);
      setLocked(false);
      if (shown.current) done?.(result);
    } catch (failure) {
      if (!shown.current) return toast(`${action}: ${failure.message}`, "bad");
      setProblem(failure);
      if (repeatable && failure.status !== 429) setLocked(failure.outcomeUnknown);
    }
  }

  function onSubmit(event) {
    event.preventDefault();
    const unreadable = [...element.current.elements].find((each) => each.validity.badInput);
    if (unreadable) setProblem({ field: unreadable.name, message: "This is incomplete, or not a valid value." });
    else run(send);
  }

  const isOfField = Boolean(form) && problem?.field in form.values;
  useLayoutEffect(() => {
    const control = isOfField && element.current.elements[problem.field];
    if (control) reveal(control);
    else if (isOfField) setProblem({ message: problem.message });
    else if (locked) element.current.querySelector("[type=submit]").focus();
  }, [problem]);

  return html`
    <form ref=${element} onSubmit=${onSubmit} novalidate ...${attributes}>
      <${Fields.Provider} value=${{ ...form, problem }}>
        <fieldset class="stack" disabled=${locked}>${children}</fieldset>
      <//>
      ${problem && !isOfField && html`
        <div role="alert">
          <${Notice} tone="bad">${problem.message}${locked && " Trying again is safe: it will not be done twice."}<//>
        </div>`}
      <div class="actions">
        <button type="submit" class=${danger ? "danger solid" : "primary"} aria-disabled=${busy} aria-busy=${busy}>
          ${locked ? "Try again" : action}
        </button>
        ${cancel && html`<button type="button" onClick=${cancel}>${busy ? "Leave it running" : "Cancel"}</button>`}
        ${extra}
      </div>
    </form>`;
}

/**
 * An input; with `options`, `{value: label}`, a select; with `rows`, a text area. `code` sets it in fixed width.
 * Its value is the surrounding form's, unless it is given a `form` of its own.
 */
export function Field({ name, label, hint, type = "text", options, rows, code, optional, form, ...attributes }) {
  const surrounding = useContext(Fields);
  const { values, set, problem } = form ?? surrounding;
  const id = useId();
  const fault = problem?.field === name && problem.message;
  const isBox = type === "checkbox";
  const common = {
    id,
    name,
    class: code ? "code" : undefined,
    [isBox ? "checked" : "value"]: values[name],
    onInput: ({ target }) => set({ [name]: isBox ? target.checked : target.value }),
    "aria-invalid": Boolean(fault),
    "aria-describedby": `${id}-notes`,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    ...attributes,
  };
  const aside = type === "datetime-local" ? zone(values[name] || undefined) : optional && "Optional";
  let control = html`<input type=${type} step=${type === "datetime-local" ? 1 : undefined} ...${common} />`;
  if (rows) control = html`<textarea rows=${rows} ...${common} />`;
  if (options) control = html`<select ...${common}><${Options} options=${options} /></select>`;
  return html`
    <div class=${isBox ? "field box" : "field"}>
      <div class="label"><label for=${id}>${label}</label>${aside && html`<span>${aside}</span>`}</div>
      ${control}
      <div id="${id}-notes" class="notes">
        ${fault && html`<p class="fault" role="alert">${fault}</p>`}
        ${hint && html`<p>${hint}</p>`}
      </div>
    </div>`;
}

const Options = ({ options }) =>
  Object.entries(options).map(([value, label]) => html`<option value=${value}>${label}</option>`);

/** A select outside a form, which takes effect at once. */
export const Choice = ({ label, value = "", options, onChoose }) => html`
  <select aria-label=${label} value=${value} onChange=${({ target }) => onChoose(target.value)}>
    <${Options} options=${options} />
  </select>`;
