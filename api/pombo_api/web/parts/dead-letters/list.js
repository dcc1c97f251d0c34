// Dead letters: those of one subscription, or all that the address selects.

import { link, useAddress } from "../../base/address.js";
import { capital, counted } from "../../base/format.js";
import { useRead } from "../../base/load.js";
import { html, useState } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { ActionButton } from "../../controls/buttons.js";
import { DialogButton } from "../../controls/dialog.js";
import { JsonPreview } from "../../controls/json-view.js";
import { Card } from "../../controls/page.js";
import { Empty, Loaded } from "../../controls/states.js";
import { Pager, Table } from "../../controls/table.js";
import { Badge, Time } from "../../controls/text.js";
import { Outcome } from "../outcomes.js";
import { PeriodButton } from "../period.js";
import { SubscriptionLink } from "../subscriptions/names.js";
import { ClearButton, DiscardDialog, replay, ReplayAllDialog } from "./actions.js";
import { keyOf, useRedelivered } from "./redelivered.js";

const PAGE_LETTERS = 25;

function RowActions({ letter, gone, delivered }) {
  const session = useSession();
  const [sent, setSent] = useState(false);
  const { event_id, subscription_id } = letter;
  const selection = { subscription_id, ids: [event_id] };
  async function act() {
    await replay(session, event_id, subscription_id);
    setSent(true);
  }
  return html`
    <div class="actions">
      <${ActionButton} class="toggle" act=${act} unavailable=${sent || gone || delivered}>
        ${sent ? "Queued" : gone ? "Removed" : session.words.replay}
      <//>
      <${DialogButton} class="quiet" dialog=${DiscardDialog} props=${{ selection, letter }} unavailable=${sent || gone}>Discard<//>
    </div>`;
}

function columnsFor({ words, readOnly }, ofOneSubscription, delivered) {
  return [
    {
      title: "Event",
      kind: "main",
      cell: ({ event, event_id, subscription_id, dead_at }) => html`
        <a class="row-link" href=${link(`/events/${event_id}`, { subscription_id, dead_at })}>${event.type}</a>
        <small class="clipped"><${JsonPreview} text=${event.data} /></small>`,
    },
    !ofOneSubscription && {
      title: capital(words.subscription),
      kind: "share",
      cell: ({ subscription_id }) => html`<${SubscriptionLink} id=${subscription_id} />`,
    },
    {
      title: "Last error",
      kind: "fit",
      cell: (letter) => html`
        ${delivered.includes(letter)
          ? html`<${Badge} tone="good">Delivered since<//>`
          : html`<${Outcome} error=${letter.last_error} /> <span class="muted">· ${counted(letter.attempts, "attempt")}</span>`}
        <small><${Time} at=${letter.dead_at} /></small>`,
    },
    !readOnly && {
      title: "Actions",
      kind: "buttons",
      cell: (letter, gone) => html`<${RowActions} letter=${letter} gone=${gone} delivered=${delivered.includes(letter)} />`,
    },
  ];
}

/** `choices` are a page's own controls for narrowing the list. */
export function DeadLetters({ subscription, choices }) {
  const session = useSession();
  const { words, readOnly } = session;
  const { query } = useAddress();
  const { since, until, customer, cursor } = query;
  const selection = { subscription_id: subscription?.subscription_id ?? query.subscription_id, since, until };
  const shown = { ...selection, customer, cursor, limit: PAGE_LETTERS };
  const page = useRead("/dead", shown, { seconds: 4 });
  const delivered = useRedelivered(page.data?.dead ?? []);
  // A bulk call cannot be narrowed to a customer, so it would take more than the list shows.
  const offersAll = !readOnly && (!customer || selection.subscription_id);
  const none = !page.data?.dead.length;
  const empty = html`
    <${Empty} icon="check" title="No ${words.deadLetter}s${since || until ? " in this period" : ""}">
      An event that uses up its attempts is kept here, so that it can be sent again.
    <//>`;
  return html`
    <${Card}>
      <div class="top">
        <div class="actions">${choices}<${PeriodButton} /></div>
        <div class="actions">
          ${!readOnly && delivered.length > 0 && html`<${ClearButton} letters=${delivered} />`}
          ${offersAll && html`
            <${DialogButton} dialog=${ReplayAllDialog} props=${{ selection }} unavailable=${none}>${words.replay} all…<//>
            <${DialogButton} dialog=${DiscardDialog} props=${{ selection }} unavailable=${none}>Discard all…<//>`}
        </div>
      </div>
      <${Loaded} from=${page}>
        ${({ dead, next_cursor }) => html`
          <${Table} key=${JSON.stringify(shown)} label="${capital(words.deadLetter)}s" rows=${dead} keyOf=${keyOf}
            columns=${columnsFor(session, Boolean(subscription), delivered)} empty=${empty} />
          <${Pager} next=${next_cursor} />`}
      <//>
    <//>`;
}
