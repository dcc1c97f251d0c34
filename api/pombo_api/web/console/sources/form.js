// Creating and changing a source.

import { go } from "../../base/address.js";
import { useRead } from "../../base/load.js";
import { html, useRef } from "../../base/preact.js";
import { Problem } from "../../base/problems.js";
import { useSession } from "../../base/session.js";
import { Field, Form, useForm } from "../../controls/form.js";
import { Card, Page } from "../../controls/page.js";
import { Loaded, Notice } from "../../controls/states.js";
import { showSecret } from "../../parts/secrets.js";
import { announce } from "../../parts/warnings.js";
import { KINDS, WHOLE_BODY } from "./kinds.js";
import { blame, newSecret, settingsOf, valuesOf, VERIFIER } from "./values.js";

const LABELS = Object.fromEntries(Object.entries(KINDS).map(([kind, { label }]) => [kind, label]));
const SECRET_HINTS = {
  made: "Leave it empty to have one made, which you then give to the sender.",
  later: "If the sender shows it only once it has the URL, leave this empty, and set it on the next page.",
};
const AWAITS_SECRET = { message: "It refuses every request until you change its secret to the sender's." };

const Part = ({ name, ...rest }) => html`<${Field} name="verifier.${name}" label=${VERIFIER[name][0]} code=${!rest.options} ...${rest} />`;

const VerifierFields = () => html`
  <${Card} title="Signature" about="How the sender signs a request, as its documentation says." padded>
    <div class="columns">
      <${Part} name="header" placeholder="X-Signature" />
      <${Part} name="prefix" optional placeholder="sha256=" />
      <${Part} name="separator" options=${{ "": "None: it has one part", ",": "Comma", ";": "Semicolon", " ": "Space" }} />
    </div>
    <div class="columns">
      <${Part} name="algorithm" options=${{ sha256: "SHA-256", sha1: "SHA-1", sha512: "SHA-512" }} />
      <${Part} name="encoding" options=${{ hex: "Hex", base64: "Base64" }} />
      <${Part} name="secret_encoding" options=${{ text: "Text", base64: "Base64", hex: "Hex" }} />
    </div>
    <${Part} name="signed" hint="{body}, {time} and places outside the body, such as {header.X-Id}, are filled in." />
  <//>
  <${Card} title="Places in a request" padded
    about="A place is header.NAME, query.NAME, body.PATH, or signature.NAME for a part of the signature's header.">
    <div class="columns">
      <${Part} name="time" optional placeholder="signature.ts" hint="Needs {time} in the signed text." />
      <${Part} name="tolerance_seconds" type="number" hint="How far off the time may be." />
    </div>
    <div class="columns">
      <${Part} name="type" />
      <${Part} name="subtype" optional placeholder="body.action" />
      <${Part} name="id" optional placeholder="body.id" hint="Drops resends." />
    </div>
  <//>`;

export function Caution({ kind }) {
  const { caution } = KINDS[kind];
  return caution && html`<${Notice} tone="warning" title=${caution.title}>${caution.text}<//>`;
}

function Fields({ form: { values: { kind } }, isNew }) {
  const { secret, unknownSecret } = KINDS[kind];
  const isKafka = kind === "kafka";
  return html`
    ${isNew && html`
      <${Card} title="Sender" padded>
        <div class="columns">
          <${Field} name="kind" label="Kind" options=${LABELS} />
          <${Field} name="name" label="Name" code placeholder=${isKafka || kind === "hmac" ? "orders" : kind} hint="Of a-z, 0-9 and -. It cannot change later." />
        </div>
        ${secret && html`
          <${Field} name="secret" label="Secret" code optional=${Boolean(unknownSecret)}
            hint=${[unknownSecret !== "made" && secret, SECRET_HINTS[unknownSecret]].filter(Boolean).join(" ")} />`}
        <${Caution} kind=${kind} />
      <//>`}
    ${kind === "hmac" && html`<${VerifierFields} />`}
    <${Card} title="Its events" padded>
      <div class="columns">
        <${Field} name="type_prefix" label="Type prefix" optional code placeholder=${isKafka ? "None" : kind} hint="Starts each event's type." />
        <${Field} name="customer" label="Customer" optional code hint="Its events are then this customer's." />
      </div>
      ${!isKafka && html`<${Notice}>${WHOLE_BODY}<//>`}
    <//>`;
}

export function NewSource() {
  const session = useSession();
  const form = useForm(valuesOf());
  const made = useRef();
  function secretOf({ kind, secret }) {
    if (kind === "kafka") return undefined;
    if (!secret && !KINDS[kind].unknownSecret) throw new Problem("Enter the secret.", { field: "secret" });
    return secret || newSecret(kind);
  }
  async function submit(values) {
    const { kind } = values;
    const [name, secret] = [values.name.trim(), secretOf(values)];
    if (!values.secret && KINDS[kind].unknownSecret === "made") {
      made.current = secret;
      form.set({ secret }); // so that the reader has it even if the answer is lost
    }
    const source = await session.write("POST", "/sources", { name, kind, secret, ...settingsOf(values) }).catch(blame);
    if (secret && secret === made.current) {
      showSecret({ id: `source:${name}`, what: "Secret", owner: name, value: secret, advice: "Give it to the sender, with the URL." });
    }
    const awaitsSecret = !values.secret && KINDS[kind].unknownSecret === "later";
    announce(session, `Created ${name}.`, { warnings: [awaitsSecret ? [AWAITS_SECRET] : [], source.warnings ?? []].flat() });
    return source;
  }
  return html`
    <${Page} title="New source" back=${["#/sources", "Sources"]}>
      <${Form} class="editor" form=${form} submit=${submit} action="Create" cancel=${() => go("#/sources")}
        done=${({ name }) => go(`#/sources/${name}`, { replace: true })}>
        <${Fields} form=${form} isNew />
      <//>
    <//>`;
}

function Changes({ source, leave }) {
  const session = useSession();
  const form = useForm(valuesOf(source));
  async function submit(values) {
    // Not `difference`: a verifier is replaced whole.
    const before = settingsOf(form.initial);
    const edited = Object.entries(settingsOf(values)).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name]));
    const changed = await session.write("PATCH", `/sources/${source.name}`, Object.fromEntries(edited)).catch(blame);
    announce(session, `Saved ${source.name}.`, changed);
  }
  return html`<${Form} class="editor" form=${form} submit=${submit} action="Save" done=${leave} cancel=${leave}><${Fields} form=${form} /><//>`;
}

export const EditSource = ({ name }) => html`
  <${Page} title="Edit source" back=${[`#/sources/${name}`, name]}>
    <${Loaded} from=${useRead(`/sources/${name}`)}>
      ${(source) => html`<${Changes} source=${source} leave=${() => go(`#/sources/${name}`)} />`}
    <//>
  <//>`;
