// The manual's calls, with only the fields that the manual sends. They must compile, and work.

import createClient from "openapi-fetch";
import type { components, paths, webhooks } from "./pombo.js";

declare const process: { env: Record<"POMBO_URL" | "POMBO_WORKSPACE" | "POMBO_API_KEY" | "HOOK_URL", string> };

const api = createClient<paths>({
  baseUrl: process.env.POMBO_URL,
  headers: { authorization: `Bearer ${process.env.POMBO_API_KEY}` },
});
const W = "/v1/workspaces/{workspace}";
const S = `${W}/subscriptions/{subscription_id}`;
const workspace = process.env.POMBO_WORKSPACE;
const params = { path: { workspace } };

async function answer<T>(call: Promise<{ data?: T; error?: components["schemas"]["Error"] }>): Promise<T> {
  const { data, error } = await call;
  if (data === undefined) throw new Error(error?.error.message);
  return data;
}

async function subscribe(body: components["schemas"]["NewSpec"]) {
  const { subscription_id } = await answer(api.POST(`${W}/subscriptions`, { params, body }));
  return { path: { workspace, subscription_id } };
}

const inbox = await subscribe({ types: ["order.*"], delivery: { mode: "pull" } });
await subscribe({ types: ["a"], name: "Large", filter: "event.data > 1", delivery: { mode: "websocket" } });
await subscribe({ types: ["cart.*"], delivery: { mode: "pull", ordered: true, retry: { max_attempts: 1 } } });
const url = process.env.HOOK_URL;
const hook = await subscribe({ types: ["invoice.*"], delivery: { mode: "webhook", url } });
await subscribe({
  types: ["crm.*"],
  delivery: { mode: "webhook", url, rate_per_second: 5, headers: { "X-Team": "a" }, retry: { max_attempts: 3 } },
});

await answer(api.POST(`${W}/events`, { params, body: { event: { type: "order.paid", data: { order: 7 } } } }));
const { rejected } = await answer(
  api.POST(`${W}/events`, {
    params,
    body: {
      events: [
        { type: "refund.made", data: { order: 7 }, idempotency_key: "pay_81" },
        { type: "Order Paid", data: null },
      ],
    },
  }),
);

const { messages } = await answer(api.POST(`${S}/pull`, { params: inbox, body: { wait_seconds: 20 } }));
const [ids, receipts] = [messages.map((each) => each.event_id), messages.map((each) => each.receipt)];
const { extended } = await answer(api.POST(`${S}/extend`, { params: inbox, body: { receipts } }));
const { released } = await answer(api.POST(`${S}/release`, { params: inbox, body: { receipts } }));
await answer(api.POST(`${S}/pull`, { params: inbox }));
const { nacked } = await answer(api.POST(`${S}/nack`, { params: inbox, body: { ids } }));
await answer(api.POST(`${S}/pull`, { params: inbox, body: { max: 1 } }));
const { acked } = await answer(api.POST(`${S}/ack`, { params: inbox, body: { ids } }));

await answer(api.PATCH(S, { params: inbox, body: { name: "All", filter: null, delivery: { lease_seconds: 60 } } }));
await answer(api.PATCH(S, { params: hook, body: { delivery: { headers: { "X-Team": null } } } }));
await answer(api.POST(`${S}/pause`, { params: inbox }));
await answer(api.POST(`${S}/rewind`, { params: inbox, body: { since: "2020-01-01T00:00:00Z" } }));
await answer(api.POST(`${S}/rotate-secret`, { params: hook, body: {} }));
await answer(api.POST(`${W}/dead/replay`, { params, body: { subscription_id: hook.path.subscription_id } }));
await answer(api.POST(`${W}/tickets`, { params, body: { types: ["order.*"] } }));
const channel = { path: { workspace, provider: "waha", identity: workspace } } as const;
await answer(api.PUT(`${W}/channels/{provider}/{identity}`, { params: channel, body: { seat: "ana" } }));
const { events } = await answer(api.GET(`${W}/events`, { params: { ...params, query: { type: "order.*", limit: 10 } } }));

type Received = webhooks["event"]["post"]["requestBody"]["content"]["application/json"];
const received: Received[] = events;

const codes = rejected.map((each) => each.code);
console.log(JSON.stringify({ codes, extended, released, nacked, acked, data: received.map((each) => each.data) }));

export const mistakes: [
  components["schemas"]["Publication"],
  components["schemas"]["Ack"],
  components["schemas"]["NewSpec"],
] = [
  // @ts-expect-error: an event needs its data
  { event: { type: "order.paid" } },
  // @ts-expect-error: an ack needs ids or receipts
  {},
  // @ts-expect-error: a webhook needs its url
  { types: ["*"], delivery: { mode: "webhook" } },
];
