// Makes one real call from the reference.

import { queryString } from "../base/api.js";
import { isJson } from "../base/json.js";
import { html, useState } from "../base/preact.js";
import { Problem, silence } from "../base/problems.js";
import { Field, Form, useForm } from "../controls/form.js";
import { JsonView } from "../controls/json-view.js";
import { Card } from "../controls/page.js";

const TIMEOUT_MS = 45_000;

// The key and the path's parameters carry over to the next route, in memory only.
const remembered = {};

async function send({ method, path, parameters }, values) {
  const given = (place) => Object.fromEntries(
    parameters.filter((each) => each.in === place).map(({ name }) => [name, values[`${place}.${name}`].trim()]).filter(([, value]) => value),
  );
  const url = path.replace(/\{(\w+)\}/g, (_, name) => {
    if (!given("path")[name]) throw new Problem("This is needed.", { field: `path.${name}` });
    return encodeURIComponent((remembered[`path.${name}`] = given("path")[name]));
  });
  const key = (remembered.key = values.key.trim());
  if (!/^[!-~]*$/.test(key)) throw new Problem("This is not a key.", { field: "key" });
  try {
    const response = await fetch(url + queryString(given("query")), {
      method,
      headers: { ...(key && { authorization: `Bearer ${key}` }), "content-type": "application/json", ...given("header") },
      body: values.body || undefined,
      cache: "no-store",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return { status: response.status, text: await response.text() };
  } catch {
    throw silence(method !== "GET");
  }
}

function initialValues({ parameters, requestBody }) {
  const example = Object.values(requestBody?.content ?? {})[0]?.example;
  const fields = parameters.map(({ name, in: place, example = "" }) => [`${place}.${name}`, example]);
  return { key: "", body: example ? JSON.stringify(example, null, 2) : "", ...Object.fromEntries(fields), ...remembered };
}

export function Trial({ operation }) {
  const form = useForm(initialValues(operation));
  const [answer, setAnswer] = useState();
  function submit(values) {
    setAnswer();
    return send(operation, values);
  }
  return html`
    <div class="stack">
      <${Card} title="Try it" about="This is a real call." padded>
        <${Form} form=${form} submit=${submit} done=${setAnswer} action="Send">
          ${operation.security.length > 0 && html`<${Field} name="key" label="Key" type="password" />`}
          <div class="columns">
            ${operation.parameters.map(({ name, in: place }) => html`<${Field} name="${place}.${name}" label=${name} code />`)}
          </div>
          ${operation.requestBody && html`<${Field} name="body" label="Body" code rows="8" />`}
        <//>
      <//>
      <div role="status">
        ${answer && html`
          <${Card} title="Answer: ${answer.status}">
            ${isJson(answer.text)
              ? html`<${JsonView} text=${answer.text} what="the answer" />`
              : answer.text && html`<pre class="padded" tabindex="0">${answer.text}</pre>`}
          <//>`}
      </div>
    </div>`;
}
