// The workspace's sources, and one of them.

import { link } from "../../base/address.js";
import { number } from "../../base/format.js";
import { useRead } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { CopyButton } from "../../controls/buttons.js";
import { DialogButton } from "../../controls/dialog.js";
import { Icon } from "../../controls/icon.js";
import { Card, Page, Task } from "../../controls/page.js";
import { Empty, Failure, Loaded } from "../../controls/states.js";
import { Table } from "../../controls/table.js";
import { Facts, Time } from "../../controls/text.js";
import { DeleteDialog, EndOverlapDialog, SecretDialog } from "./dialogs.js";
import { Caution } from "./form.js";
import { RefusalNote, RefusalNotice, SourceBadge } from "./health.js";
import { KINDS, WHOLE_BODY } from "./kinds.js";
import { valuesOf, VERIFIER } from "./values.js";

const BACK = ["#/sources", "Sources"];
const RECORD = '{"type": "order.paid", "data": {"order": 7}}';

const count = (title, field) => ({
  title,
  kind: "number",
  cell: (source) => html`${number(source[field])}<span class="narrow-only"> ${field}</span>`,
});
const COLUMNS = [
  {
    title: "Source",
    kind: "share",
    cell: ({ name, kind }) => html`<a class="row-link" href="#/sources/${name}">${name}</a><small>${KINDS[kind].label}</small>`,
  },
  { title: "State", kind: "wide", cell: (source) => html`<${SourceBadge} source=${source} /><${RefusalNote} source=${source} />` },
  count("Accepted", "accepted"),
  count("Duplicates", "duplicate"),
  count("Refused", "refused"),
];

export function Sources() {
  const list = useRead("/sources", {}, { seconds: 4 });
  const add = html`<a class="button primary" href="#/sources/~new"><${Icon} name="plus" />New source</a>`;
  const empty = html`
    <${Empty} icon="source" title="No sources yet">
      Add one to get a URL for Stripe, GitHub or any sender that signs its webhooks, or a topic for a Kafka producer.
    <//>`;
  return html`
    <${Page} title="Sources" about="Other services' webhooks, and your Kafka producers' records, taken in as events." actions=${add}>
      <${Card}>
        <${Loaded} from=${list}>
          ${({ sources }) => html`<${Table} label="Sources" columns=${COLUMNS} rows=${sources} keyOf=${(each) => each.name} empty=${empty} />`}
        <//>
      <//>
    <//>`;
}

function Address({ source: { kind, url, topic } }) {
  const what = topic ? "topic" : "URL";
  return html`
    <${Card} title=${topic ? "Topic" : "URL"} padded>
      <p>${KINDS[kind].paste}</p>
      <div class="address"><code>${topic ?? url}</code><${CopyButton} text=${topic ?? url} what=${what} /></div>
      <p class="muted">${topic
        ? html`A record is a CloudEvent, or an event such as <code>${RECORD}</code>. Its key is the ordering key.`
        : `Keep it private. ${WHOLE_BODY}`}</p>
    <//>`;
}

function factsOf(source) {
  const { name, type_prefix, customer, verifier, created_at } = source;
  const values = valuesOf(source);
  const signing = Object.entries(verifier ? VERIFIER : {}).map(([part, [label]]) => {
    const text = values[`verifier.${part}`];
    return [label, text && html`<code>${text === " " ? "A space" : text}</code>`];
  });
  return {
    "Event types": type_prefix ? html`<code>${type_prefix}.*</code>` : "As the records say",
    "Event source": html`<code>source:${name}</code>`,
    Customer: customer && html`<a href="#/customers/${customer}">${customer}</a>`,
    Created: html`<${Time} at=${created_at} />`,
    ...Object.fromEntries(signing),
  };
}

export function Source({ name }) {
  const loaded = useRead(`/sources/${name}`, {}, { seconds: 3 });
  const source = loaded.data;
  if (!source || loaded.error?.status === 404) {
    return html`<${Page} title=${name} back=${BACK}><${Loaded} from=${{ ...loaded, data: undefined }} /><//>`;
  }
  const { kind, accepted, duplicate, refused, previous_secret_until: overlapEnd } = source;
  const opens = (dialog, label, style) => html`<${DialogButton} dialog=${dialog} props=${{ source }} class=${style}>${label}…<//>`;
  const actions = html`
    <a class="button" href=${link("/events", { filter: `event.source == "source:${name}"` })}>Its events</a>
    <a class="button" href="#/sources/${name}/edit">Edit</a>`;
  return html`
    <${Page} title=${name} badge=${html`<${SourceBadge} source=${source} />`} about=${KINDS[kind].label} back=${BACK} actions=${actions}>
      <${Failure} ...${loaded} stale />
      <${RefusalNotice} source=${source} />
      <${Caution} kind=${kind} />
      <${Facts} kind="figures" facts=${{ Accepted: number(accepted), Duplicates: number(duplicate), Refused: number(refused) }} />
      <${Address} source=${source} />
      ${source.url && html`
        <${Card}>
          <${Task} title="Secret" about=${KINDS[kind].secret}>${opens(SecretDialog, "Change")}<//>
          ${overlapEnd && html`
            <${Task} title="Old secret" about=${html`It is accepted too, until <${Time} at=${overlapEnd} />.`}>${opens(EndOverlapDialog, "Stop now")}<//>`}
        <//>`}
      <${Card} padded><${Facts} facts=${factsOf(source)} /><//>
      <${Card}><${Task} title="Delete the source" about="Its events stay in your history.">${opens(DeleteDialog, "Delete", "danger")}<//><//>
    <//>`;
}
