// What can be done to one subscription after a question: test, rotate, rewind and delete.

import { go } from "../../base/address.js";
import { duration, localTime } from "../../base/format.js";
import { isJson, withData } from "../../base/json.js";
import { html, useLayoutEffect, useMemo, useState } from "../../base/preact.js";
import { Problem, unlessGone } from "../../base/problems.js";
import { useSession } from "../../base/session.js";
import { closeDialog, Dialog, FormDialog } from "../../controls/dialog.js";
import { Field, Form, useForm } from "../../controls/form.js";
import { Answer, Outcome } from "../outcomes.js";
import { pastRange, RangeFields } from "../period.js";
import { OVERLAPS, showSecret } from "../secrets.js";
import { selects, useCatalogue } from "../types/catalogue.js";
import { examplesOf, TypeAndExample } from "../types/examples.js";
import { addressOf, apiPath, isWebhook, forgetName, nameOf } from "./names.js";

const HOUR_MS = 3_600_000;

export function showSigningSecret(subscription, value) {
  const advice = "Your server uses it to check each request's signature.";
  showSecret({ id: subscription.subscription_id, what: "Signing secret", owner: nameOf(subscription), value, advice });
}

export function checkData(data) {
  if (!isJson(data)) throw new Problem('This is not valid JSON. An example: {"order": 7}', { field: "data" });
}

export function TestDialog({ subscription }) {
  const { write } = useSession();
  const form = useForm({ type: subscription.types[0].replace(/^\*$/, "webhook.*").replace("*", "test"), data: "" });
  const [result, setResult] = useState();
  const catalogue = useCatalogue().types;
  const types = useMemo(() => catalogue.filter(({ type }) => subscription.types.some((each) => selects(each, type))), [catalogue]);
  const current = types.filter(({ deprecated }) => !deprecated);
  const first = current.find(({ examples }) => examples !== "[]") ?? current[0] ?? types[0];
  useLayoutEffect(() => {
    if (first && form.values === form.initial) form.set({ type: first.type, data: examplesOf(first)[0] ?? "" });
  }, [first?.type]);

  function submit({ type, data }) {
    setResult();
    if (data.trim()) checkData(data);
    const fields = { type: type.trim() };
    // The API sends a type's first example by itself, and asks a further permission for any other data.
    const isDefault = !data.trim() || types.some((each) => each.type === fields.type && examplesOf(each)[0] === data);
    return write("POST", `${apiPath(subscription)}/test`, isDefault ? fields : withData(fields, data));
  }
  return html`
    <${Dialog} title="Send a test">
      <${Form} form=${form} submit=${submit} done=${setResult} action="Send"
        extra=${html`<button type="button" onClick=${closeDialog}>Close</button>`}>
        <p>One ${isWebhook(subscription) ? "signed request" : "message"} goes to <code>${addressOf(subscription)}</code> now. It is not kept or retried.</p>
        <${TypeAndExample} form=${form} types=${types} label="Event type" />
        <${Field} name="data" label="Data" optional code rows="5" placeholder='{"order": 7}' hint="If it is empty, sample data is sent." />
        <div role="status" class="result">
          ${result && html`
            <p><${Outcome} ...${result} /> <span class="muted">after ${duration(result.duration_ms / 1000)}</span></p>
            <${Answer} response=${result.response} />`}
        </div>
      <//>
    <//>`;
}

export function RotateDialog({ subscription }) {
  const { write } = useSession();
  const form = useForm({ overlap_seconds: "86400" });
  async function submit({ overlap_seconds }) {
    try {
      const body = { overlap_seconds: Number(overlap_seconds) };
      showSigningSecret(subscription, (await write("POST", `${apiPath(subscription)}/rotate-secret`, body)).signing_secret);
    } catch (problem) {
      if (problem.outcomeUnknown) {
        problem.message += " If it was, rotating again stops the secret that your server has now, so be ready to replace it.";
      }
      throw problem;
    }
  }
  return html`
    <${FormDialog} title="Rotate the signing secret" form=${form} submit=${submit} action="Rotate">
      <p><bdi>${nameOf(subscription)}</bdi> gets a new secret. Requests are signed with both for a while, so that you can change over without a gap.</p>
      <${Field} name="overlap_seconds" label="Keep the old secret for" options=${OVERLAPS} />
    <//>`;
}

export function RewindDialog({ subscription }) {
  const { write, words } = useSession();
  const form = useForm({ since: localTime(Date.now() - HOUR_MS), until: "" });
  async function submit(values) {
    if (!values.since) throw new Problem("Choose the time to start from.", { field: "since" });
    await write("POST", `${apiPath(subscription)}/rewind`, pastRange(values));
    return `The period's events are being queued for ${nameOf(subscription)}.`;
  }
  return html`
    <${FormDialog} title=${words.rewind} form=${form} submit=${submit} action=${words.rewind}>
      <p>Every kept event of this period that matches <bdi>${nameOf(subscription)}</bdi> is sent again, even if it was delivered. With no end, the period runs until now.</p>
      <${RangeFields} />
    <//>`;
}

export function DeleteDialog({ subscription }) {
  const { write, words } = useSession();
  async function submit() {
    await write("DELETE", apiPath(subscription)).catch(unlessGone);
    forgetName(subscription.subscription_id);
    return `Deleted ${nameOf(subscription)}.`;
  }
  return html`
    <${FormDialog} title="Delete this ${words.subscription}?" submit=${submit} action="Delete" danger
      done=${() => go(`#${words.listOf(subscription)}`, { replace: true })}>
      <p><strong><bdi>${nameOf(subscription)}</bdi></strong> is deleted with its waiting events and its ${words.deadLetter}s. This cannot be undone.</p>
    <//>`;
}
