// The providers' identities whose events come to this workspace.

import { useRead } from "../base/load.js";
import { html } from "../base/preact.js";
import { Problem, unlessGone } from "../base/problems.js";
import { useSession } from "../base/session.js";
import { DialogButton, FormDialog } from "../controls/dialog.js";
import { Field, useForm } from "../controls/form.js";
import { Icon } from "../controls/icon.js";
import { Card, Page } from "../controls/page.js";
import { Empty, Loaded } from "../controls/states.js";
import { Table } from "../controls/table.js";
import { Badge } from "../controls/text.js";

const PROVIDERS = { waha: "WhatsApp, through WAHA", meta: "WhatsApp, through Meta", asaas: "Asaas" };

const pathOf = ({ provider, identity }) => `/channels/${provider}/${encodeURIComponent(identity)}`;

function ChannelDialog({ channel }) {
  const { write } = useSession();
  const form = useForm({ provider: channel?.provider ?? "waha", identity: channel?.identity ?? "", seat: channel?.seat ?? "" });
  async function submit(values) {
    if (!values.identity) throw new Problem("Enter the identity.", { field: "identity" });
    await write("PUT", pathOf(values), { seat: values.seat.trim() || null });
    return `Saved ${values.identity}.`;
  }
  return html`
    <${FormDialog} title=${channel ? "Edit the channel" : "Add a channel"} form=${form} submit=${submit} action="Save">
      <${Field} name="provider" label="Provider" options=${PROVIDERS} disabled=${Boolean(channel)} />
      <${Field} name="identity" label="Identity" code disabled=${Boolean(channel)}
        hint="The session, phone number id or account by which the provider knows it." />
      <${Field} name="seat" label="Seat" optional code />
    <//>`;
}

function ReleaseDialog({ channel }) {
  const { write } = useSession();
  const submit = () => write("DELETE", pathOf(channel)).catch(unlessGone).then(() => `Released ${channel.identity}.`);
  return html`
    <${FormDialog} title="Release this channel?" submit=${submit} action="Release" danger>
      <p>Events from <strong><bdi>${channel.identity}</bdi></strong> are dropped from now on.</p>
    <//>`;
}

const COLUMNS = [
  {
    title: "Identity",
    kind: "main",
    cell: ({ identity, provider }) => html`<strong><bdi>${identity}</bdi></strong><small>${PROVIDERS[provider] ?? provider}</small>`,
  },
  { title: "Seat", cell: ({ seat }) => seat && html`<code>${seat}</code>` },
  { title: "Pairing", cell: ({ state }) => state && html`<${Badge}>${state}<//>` },
  {
    title: "Actions",
    kind: "buttons",
    cell: (channel, gone) => html`
      <div class="actions">
        <${DialogButton} dialog=${ChannelDialog} props=${{ channel }} unavailable=${gone}>Edit<//>
        <${DialogButton} dialog=${ReleaseDialog} props=${{ channel }} unavailable=${gone} class="quiet">Release<//>
      </div>`,
  },
];

export function Channels() {
  const list = useRead("/channels", {}, { seconds: 10 });
  const add = html`<${DialogButton} dialog=${ChannelDialog} class="primary"><${Icon} name="plus" />Add a channel<//>`;
  const empty = html`<${Empty} icon="channel" title="No channels">Add one to receive a provider's webhooks as events.<//>`;
  return html`
    <${Page} title="Channels" about="Identities at WhatsApp or Asaas whose events come to this workspace." actions=${list.data && add}>
      <${Card}>
        <${Loaded} from=${list}>
          ${({ channels }) => html`<${Table} label="Channels" columns=${COLUMNS} rows=${channels} keyOf=${pathOf} empty=${empty} />`}
        <//>
      <//>
    <//>`;
}
