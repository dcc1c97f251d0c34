// What can be done to one source after a question: change its secret, end an overlap, and delete it.

import { go } from "../../base/address.js";
import { html } from "../../base/preact.js";
import { Problem, unlessGone } from "../../base/problems.js";
import { useSession } from "../../base/session.js";
import { FormDialog } from "../../controls/dialog.js";
import { Field, useForm } from "../../controls/form.js";
import { OVERLAPS } from "../../parts/secrets.js";
import { announce } from "../../parts/warnings.js";
import { KINDS } from "./kinds.js";
import { blame } from "./values.js";

export function SecretDialog({ source: { name, kind, accepted } }) {
  const session = useSession();
  // A secret that has never verified a request is not worth keeping.
  const form = useForm({ secret: "", overlap_seconds: accepted ? "86400" : "0" });
  async function submit({ secret, overlap_seconds }) {
    if (!secret) throw new Problem("Enter the new secret.", { field: "secret" });
    const body = { secret, overlap_seconds: Number(overlap_seconds) };
    const changed = await session.write("PATCH", `/sources/${name}`, body).catch(blame);
    announce(session, `Changed the secret of ${name}. It holds within 5 seconds.`, changed);
  }
  return html`
    <${FormDialog} title="Change the secret" form=${form} submit=${submit} action="Change">
      <${Field} name="secret" label="New secret" code hint=${KINDS[kind].secret} />
      <${Field} name="overlap_seconds" label="Keep the old secret for" options=${OVERLAPS}
        hint="Until then, requests signed with either are accepted. Stop at once if the old one has leaked." />
    <//>`;
}

export function EndOverlapDialog({ source: { name } }) {
  const { write } = useSession();
  const submit = () => write("PATCH", `/sources/${name}`, { overlap_seconds: 0 }).then(() => `Stopped the old secret of ${name}.`);
  return html`
    <${FormDialog} title="Stop the old secret?" submit=${submit} action="Stop it" danger>
      <p><strong>${name}</strong> then refuses every request that is still signed with it.</p>
    <//>`;
}

export function DeleteDialog({ source: { name, topic } }) {
  const { write } = useSession();
  const submit = () => write("DELETE", `/sources/${name}`).catch(unlessGone).then(() => `Deleted ${name}.`);
  return html`
    <${FormDialog} title="Delete this source?" submit=${submit} action="Delete" danger done=${() => go("#/sources", { replace: true })}>
      <p>${topic ? "The topic" : "The URL"} of <strong>${name}</strong> ${topic
        ? "is deleted, with any records that have not been read."
        : "stops working, and a new source of the same name gets another."} Its events stay. This cannot be undone.</p>
    <//>`;
}
