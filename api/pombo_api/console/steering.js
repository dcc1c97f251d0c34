// The dialogs that create, rewind and delete a subscription. Each calls `done` after a change.

import { call } from "./api.js";
import { ask, period } from "./dialogs.js";
import { $, pinNotice, toast } from "./dom.js";
import { localTime } from "./format.js";
import { nameOf } from "./names.js";

const SUGGESTED_REWIND_MS = 15 * 60_000;

function specOf({ name, types, filter, mode, url, ordered, attempts, batch }) {
  return {
    name: name.value.trim() || null,
    types: types.value.split(/[\s,]+/).filter(Boolean),
    filter: filter.value.trim() || null,
    delivery: {
      mode: mode.value,
      url: url.disabled ? null : url.value,
      ordered: ordered.checked,
      retry: { max_attempts: attempts.value ? attempts.valueAsNumber : null },
      batch: batch.value && !batch.disabled ? { max_events: batch.valueAsNumber } : null,
    },
  };
}

function showSecret(secret) {
  const dialog = $("#secret");
  const field = $("input", dialog);
  field.value = secret;
  $("form", dialog).onsubmit = (event) => event.preventDefault();
  dialog.onclose = () => (field.value = "");
  dialog.showModal();
  field.select();
}

export function askToCreate(done) {
  const dialog = $("#create");
  const { mode, url, attempts, batch } = ask(dialog, "", async (fields) => {
    const created = await call("POST", "/subscriptions", specOf(fields));
    done();
    dialog.close(); // first, so that the focus returns to the page when the secret's dialog closes
    for (const { message } of created.warnings ?? []) {
      const name = created.name || created.subscription_id;
      pinNotice($("#subscriptions"), `Created ${name}. Warning: ${message}`, "caution");
    }
    if (created.signing_secret) showSecret(created.signing_secret);
    else toast("Subscription created.");
  });
  mode.onchange = () => {
    const webhook = mode.value === "webhook";
    for (const field of [url, batch]) field.disabled = field.closest("label").hidden = !webhook;
    attempts.placeholder = webhook ? "5" : "no limit";
  };
  mode.onchange();
}

export function askToRewind(id, done) {
  const { since } = ask($("#rewind"), nameOf(id), async (fields) => {
    await call("POST", `/subscriptions/${id}/rewind`, period(fields));
    toast(`Rewinding ${nameOf(id)}.`);
    done();
  });
  since.value = localTime(Date.now() - SUGGESTED_REWIND_MS);
}

export function askToDelete(id, done) {
  const name = nameOf(id);
  ask($("#delete"), name, async () => {
    await call("DELETE", `/subscriptions/${id}`);
    toast(`Deleted ${name}.`);
    done();
  });
}
