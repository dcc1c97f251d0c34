// Replaying and discarding dead letters. Each dialog says exactly which it takes.

import { counted } from "../../base/format.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { ActionButton } from "../../controls/buttons.js";
import { FormDialog } from "../../controls/dialog.js";
import { periodText } from "../period.js";
import { SubscriptionLink } from "../subscriptions/names.js";

// A bulk call answers only when it is done.
const BULK = { timeoutSeconds: 300 };

/** To the one subscription, although the event may have died on others too. */
export const replay = (session, event_id, subscription_id) =>
  session.write("POST", `/dead/${event_id}/replay`, { subscription_id });

function Scope({ selection }) {
  const { words } = useSession();
  const owner = selection.subscription_id
    ? html`<${SubscriptionLink} id=${selection.subscription_id} />`
    : html`<strong>every ${words.subscription}</strong>`;
  return html`All ${words.deadLetter}s of ${owner}${periodText(selection) && `, ${periodText(selection)},`}`;
}

export function ReplayAllDialog({ selection }) {
  const { write, words } = useSession();
  async function submit() {
    const { replayed } = await write("POST", "/dead/replay", selection, BULK);
    return replayed ? `Sending ${counted(replayed, words.deadLetter)} again.` : "There was nothing left to send.";
  }
  return html`
    <${FormDialog} title="${words.replay} all?" submit=${submit} action="${words.replay} all">
      <p><${Scope} selection=${selection} /> are sent again, with fresh attempts. That includes those on other pages.</p>
    <//>`;
}

export function DiscardDialog({ selection, letter }) {
  const { write, words } = useSession();
  async function submit() {
    // The API takes no empty selection.
    const body = Object.values(selection).some(Boolean) ? selection : { since: new Date(0).toISOString() };
    const { discarded } = await write("POST", "/dead/discard", body, BULK);
    return `Discarded ${counted(discarded, words.deadLetter)}.`;
  }
  const what = letter
    ? html`This <code>${letter.event.type}</code> for <${SubscriptionLink} id=${letter.subscription_id} /> is`
    : html`<${Scope} selection=${selection} /> are`;
  return html`
    <${FormDialog} title=${letter ? `Discard this ${words.deadLetter}?` : "Discard all?"} submit=${submit} action="Discard" danger>
      <p>${what} removed without being sent. This cannot be undone.</p>
    <//>`;
}

/** Discards letters that need no replay, so it asks no question. */
export function ClearButton({ letters }) {
  const { write } = useSession();
  async function act() {
    for (const [subscription_id, own] of Map.groupBy(letters, (each) => each.subscription_id)) {
      await write("POST", "/dead/discard", { subscription_id, ids: own.map((each) => each.event_id) });
    }
  }
  return html`<${ActionButton} act=${act}>Clear ${letters.length} delivered<//>`;
}
