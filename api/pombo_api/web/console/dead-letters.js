// The dead letters of the whole workspace, or of one customer.

import { go, link } from "../base/address.js";
import { useRead } from "../base/load.js";
import { html } from "../base/preact.js";
import { Choice } from "../controls/form.js";
import { Page } from "../controls/page.js";
import { DeadLetters } from "../parts/dead-letters/list.js";
import { nameOf } from "../parts/subscriptions/names.js";

export function AllDeadLetters({ query }) {
  const { customer, subscription_id: chosen } = query;
  const subscriptions = useRead("/subscriptions", { customer }).data?.subscriptions ?? [];
  const options = {
    "": "All subscriptions",
    ...(chosen && { [chosen]: chosen }),
    ...Object.fromEntries(subscriptions.map((each) => [each.subscription_id, nameOf(each)])),
  };
  const choices = html`
    <${Choice} label="Subscription" value=${chosen} options=${options}
      onChoose=${(subscription_id) => go(link("/dead", { ...query, subscription_id, cursor: "" }))} />`;
  return html`
    <${Page} title="Dead letters" back=${customer && [`#/customers/${customer}`, customer]}
      about=${customer ? `Those of the customer ${customer}.` : "Deliveries that used up their attempts, customers' too."}>
      <${DeadLetters} choices=${choices} />
    <//>`;
}
