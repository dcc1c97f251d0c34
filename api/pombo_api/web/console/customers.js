// The workspace's customers, and the links to their portals.

import { go, link } from "../base/address.js";
import { clock, duration, number, zone } from "../base/format.js";
import { useRead } from "../base/load.js";
import { html } from "../base/preact.js";
import { Problem } from "../base/problems.js";
import { useSession } from "../base/session.js";
import { DialogButton, FormDialog } from "../controls/dialog.js";
import { Choice, Field, useForm } from "../controls/form.js";
import { Icon } from "../controls/icon.js";
import { Card, Page, Task } from "../controls/page.js";
import { Empty, Failure, Loaded } from "../controls/states.js";
import { Pager, Table } from "../controls/table.js";
import { Badge, Facts } from "../controls/text.js";
import { showSecret } from "../parts/secrets.js";
import { EraseDialog } from "./erasures.js";
import { NewSubscriptionLink, SubscriptionList } from "./subscriptions/subscriptions.js";

const LIFETIMES = { 3600: "1 hour", 86400: "1 day", 604800: "7 days" };
const COLUMNS = [
  {
    title: "Customer",
    kind: "main",
    cell: ({ customer }) => html`<a class="row-link" href="#/customers/${customer}">${customer}</a>`,
  },
  {
    title: "Health",
    cell: ({ health }) => html`<${Badge} tone=${health === "failing" ? "bad" : "good"}>${health === "failing" ? "Failing" : "Healthy"}<//>`,
  },
  { title: "Subscriptions", kind: "number", cell: ({ subscriptions }) => html`${subscriptions}<span class="narrow-only"> ${subscriptions === 1 ? "subscription" : "subscriptions"}</span>` },
  { title: "Waiting", kind: "number", cell: ({ depth }) => html`${number(depth)}<span class="narrow-only"> waiting</span>` },
];

function OpenDialog() {
  const form = useForm({ customer: "" });
  function submit({ customer }) {
    if (!/^[\w.:-]{1,128}$/.test(customer.trim())) {
      throw new Problem("Use 1 to 128 of A-Z, a-z, 0-9, _, ., : and -.", { field: "customer" });
    }
    go(`#/customers/${customer.trim()}`);
  }
  return html`
    <${FormDialog} title="Open a customer" form=${form} submit=${submit} action="Open">
      <${Field} name="customer" label="Customer" code hint="Your own id for them. A customer need not be created first." />
    <//>`;
}

export function Customers({ query: { health, cursor } }) {
  const page = useRead("/customers", { health, cursor }, { seconds: 5 });
  const choice = html`
    <${Choice} label="Health" value=${health} options=${{ "": "All customers", failing: "Failing" }}
      onChoose=${(chosen) => go(link("/customers", { health: chosen }))} />`;
  const empty = health
    ? html`<${Empty} icon="check" title="No customer is failing" />`
    : html`
      <${Empty} icon="customer" title="No customer has a subscription yet">
        Open a customer by your own id for them, and send them a link to their portal.
      <//>`;
  return html`
    <${Page} title="Customers" about="Those to whom you send events, and who have subscriptions of their own."
      actions=${html`${choice}<${DialogButton} dialog=${OpenDialog} class="primary"><${Icon} name="search" />Open a customer<//>`}>
      <${Card}>
        <${Loaded} from=${page}>
          ${({ customers, next_cursor }) => html`
            <${Table} key="${health} ${cursor}" label="Customers" columns=${COLUMNS} rows=${customers}
              keyOf=${(each) => each.customer} empty=${empty} />
            <${Pager} next=${next_cursor} back="Previous" forward="Next" />`}
        <//>
      <//>
    <//>`;
}

function LinkDialog({ customer }) {
  const { write } = useSession();
  const form = useForm({ ttl_seconds: "3600", read_only: false });
  async function submit({ ttl_seconds, read_only }) {
    const made = await write("POST", `/customers/${customer}/tokens`, { ttl_seconds: Number(ttl_seconds), read_only });
    showSecret({
      what: read_only ? "Read-only portal link" : "Portal link",
      owner: customer,
      value: new URL(made.portal_url, location).href,
      advice: `It works until ${clock(made.expires_at)} ${zone(made.expires_at)}.`,
      opens: true,
    });
  }
  return html`
    <${FormDialog} title="Make a portal link" form=${form} submit=${submit} action="Make link">
      <p>Whoever has it sees the events of <strong>${customer}</strong>, and manages their endpoints.</p>
      <${Field} name="ttl_seconds" label="Valid for" options=${LIFETIMES} />
      <${Field} name="read_only" type="checkbox" label="Read only" />
    <//>`;
}

function RevokeDialog({ customer }) {
  const { write } = useSession();
  const submit = () => write("DELETE", `/customers/${customer}/tokens`).then(() => `Revoked the links of ${customer}.`);
  return html`
    <${FormDialog} title="Revoke all links?" submit=${submit} action="Revoke" danger>
      <p>Every link and token of <strong>${customer}</strong> stops working. Their subscriptions go on.</p>
    <//>`;
}

function DeleteDialog({ customer }) {
  const { write } = useSession();
  const submit = () => write("DELETE", `/customers/${customer}`).then(() => `Deleted ${customer}.`);
  return html`
    <${FormDialog} title="Delete this customer?" submit=${submit} action="Delete" danger done=${() => go("#/customers")}>
      <p>The subscriptions of <strong>${customer}</strong> are deleted, with their waiting events and dead letters, and their links stop working. This cannot be undone.</p>
    <//>`;
}

function Figures({ customer }) {
  const { data: stats, ...rest } = useRead("/stats", { customer }, { seconds: 5 });
  const figure = (name) => (stats ? number(stats[name]) : "–");
  const facts = {
    Delivered: figure("completed"),
    Waiting: figure("depth"),
    "Oldest waiting": stats?.depth ? duration(stats.oldest_pending_age_seconds) : "None",
    Retries: figure("retries"),
  };
  return html`<${Failure} ...${rest} /><${Facts} kind="figures" facts=${facts} />`;
}

export function Customer({ customer }) {
  const opens = (dialog, label, kind) => html`<${DialogButton} dialog=${dialog} props=${{ customer }} class=${kind}>${label}<//>`;
  const actions = html`
    <a class="button" href=${link("/events", { customer })}>Events</a>
    <a class="button" href=${link("/dead", { customer })}>Dead letters</a>
    ${opens(LinkDialog, "Portal link…")}`;
  return html`
    <${Page} title=${customer} back=${["#/customers", "Customers"]} actions=${actions}>
      <${Figures} customer=${customer} />
      <${Card} title="Subscriptions" actions=${html`<${NewSubscriptionLink} customer=${customer} />`}>
        <${SubscriptionList} customer=${customer} />
      <//>
      <${Card}>
        <${Task} title="Links and tokens" about="End them all, such as when one has leaked.">${opens(RevokeDialog, "Revoke all…")}<//>
        <${Task} title="Delete the customer" about="Their events stay in your history.">${opens(DeleteDialog, "Delete…", "danger")}<//>
        <${Task} title="Erase their events" about="Remove the data of all their events so far, for good.">${opens(EraseDialog, "Erase…", "danger")}<//>
      <//>
    <//>`;
}
