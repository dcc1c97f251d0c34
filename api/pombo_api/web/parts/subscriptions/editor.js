// Creating and changing a subscription. Each page brings its own fields.

import { go } from "../../base/address.js";
import { newIdempotencyKey } from "../../base/api.js";
import { useRead } from "../../base/load.js";
import { html, useRef } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { Field, Form, useForm } from "../../controls/form.js";
import { Page } from "../../controls/page.js";
import { Loaded } from "../../controls/states.js";
import { announce } from "../warnings.js";
import { showSigningSecret } from "./dialogs.js";
import { forgetName, nameOf, viewPath } from "./names.js";
import { patchOf, specOf, valuesOf } from "./values.js";

/** `fields` is a component that gets `form`, and `subscription` if there is one already. */
export function NewSubscription({ title, action, fields, customer = "" }) {
  const session = useSession();
  const form = useForm({ ...valuesOf(), customer });
  const last = useRef({});
  async function submit(values) {
    const body = JSON.stringify(specOf(values));
    if (last.current.body !== body) last.current = { body, key: newIdempotencyKey() };
    const made = await session.write("POST", "/subscriptions", body, { headers: { "idempotency-key": last.current.key } });
    if (made.signing_secret) showSigningSecret(made, made.signing_secret);
    announce(session, `Created ${nameOf(made)}.`, made);
    return made;
  }
  const back = [`#${session.words.listOf({ customer })}`, session.words.listName({ customer })];
  return html`
    <${Page} title=${title} back=${back}>
      <${Form} class="editor" form=${form} submit=${submit} action=${action} repeatable cancel=${() => go(back[0])}
        done=${({ subscription_id }) => go(`#${viewPath(session, subscription_id)}`, { replace: true })}>
        <${fields} form=${form} />
      <//>
    <//>`;
}

function Changes({ subscription, fields, leave }) {
  const session = useSession();
  const form = useForm(valuesOf(subscription));
  const id = subscription.subscription_id;
  async function submit(values) {
    const changed = await session.write("PATCH", `/subscriptions/${id}`, patchOf(form.initial, values));
    forgetName(id);
    announce(session, `Saved ${nameOf(changed)}.`, changed);
  }
  return html`
    <${Form} class="editor" form=${form} submit=${submit} action="Save" done=${leave} cancel=${leave}>
      <${fields} form=${form} subscription=${subscription} />
    <//>`;
}

export function EditSubscription({ id, fields }) {
  const session = useSession();
  const loaded = useRead(`/subscriptions/${id}`);
  const address = `#${viewPath(session, id)}`;
  return html`
    <${Page} title="Edit ${session.words.subscription}" back=${[address, loaded.data ? nameOf(loaded.data) : "Back"]}>
      <${Loaded} from=${loaded}>
        ${(subscription) => html`<${Changes} subscription=${subscription} fields=${fields} leave=${() => go(address)} />`}
      <//>
    <//>`;
}

export const UrlField = () => html`
  <${Field} name="delivery.url" label="URL" type="url" code placeholder="https://example.com/webhooks"
    hint="Each event is sent here in a signed POST request. Any 2xx answer counts as delivered." />`;

export const HeadersField = () => html`
  <${Field} name="delivery.headers" label="Headers" optional code rows="2" placeholder="Authorization: Bearer …"
    hint="One on each line. Their values are stored encrypted, and never shown again." />`;
