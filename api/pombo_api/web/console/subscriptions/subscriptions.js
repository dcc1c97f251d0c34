// The workspace's subscriptions, or a customer's.

import { link } from "../../base/address.js";
import { useRead } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { Icon } from "../../controls/icon.js";
import { Card, Page } from "../../controls/page.js";
import { Empty, Loaded } from "../../controls/states.js";
import { SubscriptionTable } from "../../parts/subscriptions/list.js";
import { SubscriptionView } from "../../parts/subscriptions/view.js";
import { Messages } from "./messages.js";

export const NewSubscriptionLink = ({ customer }) => html`
  <a class="button primary" href=${link("/subscriptions/new", { customer })}><${Icon} name="plus" />New subscription</a>`;

export function SubscriptionList({ customer }) {
  const list = useRead("/subscriptions", { customer }, { seconds: 3 });
  const empty = html`
    <${Empty} icon="send" title="No subscriptions yet">
      A subscription chooses events, and gets them by webhook, pull or WebSocket.
    <//>`;
  return html`
    <${Loaded} from=${list}>
      ${({ subscriptions }) => html`<${SubscriptionTable} subscriptions=${subscriptions} empty=${empty} />`}
    <//>`;
}

export const Subscriptions = () => html`
  <${Page} title="Subscriptions" actions=${html`<${NewSubscriptionLink} />`}
    about="The workspace's own. Those of a customer are under Customers.">
    <${Card}><${SubscriptionList} /><//>
  <//>`;

const pullTabs = ({ delivery }) => delivery.mode === "pull" && { messages: ["Messages", Messages] };

export const Subscription = ({ id, tab }) => html`<${SubscriptionView} id=${id} tab=${tab} moreTabs=${pullTabs} />`;
