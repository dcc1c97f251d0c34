// The catalogue's examples: to read, and to fill a form that has the fields `type` and `data`.

import { elements, indented } from "../../base/json.js";
import { html, useId, useMemo, useState } from "../../base/preact.js";
import { Choice, Field } from "../../controls/form.js";
import { JsonView } from "../../controls/json-view.js";
import { Card } from "../../controls/page.js";

/** Each as indented text. */
export const examplesOf = ({ examples }) => elements(examples).map(indented);

export function Examples({ type }) {
  const examples = elements(type.examples);
  const [chosen, choose] = useState("0");
  if (!examples.length) return null;
  const options = { ...examples.map((_, at) => `Example ${at + 1} of ${examples.length}`) };
  return html`
    <${Card} title=${examples.length > 1 ? "Examples" : "Example"}
      actions=${examples.length > 1 && html`<${Choice} label="Example shown" value=${chosen} options=${options} onChoose=${choose} />`}>
      <${JsonView} text=${examples[chosen] ?? examples[0]} what="example" />
    <//>`;
}

/** The field `type`, which suggests `types`, and a choice of their examples. */
export function TypeAndExample({ form, types, ...attributes }) {
  const suggestions = useId();
  const offers = useMemo(() => types.flatMap((each) => examplesOf(each).map((data, at, all) => {
    const notes = [all.length > 1 && `example ${at + 1}`, each.deprecated && "deprecated"].filter(Boolean);
    return { label: [each.type, ...notes].join(", "), values: { type: each.type, data } };
  })), [types]);
  const { type, data } = form.values;
  const choice = {
    values: { example: offers.find(({ values }) => values.type === type && values.data === data)?.label ?? "" },
    set: ({ example }) => form.set(offers.find(({ label }) => label === example)?.values ?? { data: form.initial.data }),
  };
  const options = { "": "None", ...Object.fromEntries(offers.map(({ label }) => [label, label])) };
  return html`
    <${Field} name="type" code list=${suggestions} ...${attributes} />
    <datalist id=${suggestions}>${types.map((each) => html`<option value=${each.type} />`)}</datalist>
    ${offers.length > 0 && html`<${Field} name="example" label="Example" form=${choice} options=${options} />`}`;
}
