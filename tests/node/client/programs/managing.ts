import assert from "node:assert/strict";
import { type NewSubscription, Pombo } from "pombo-client";

import { main } from "./main.js";

const INBOX: NewSubscription = { types: ["*"], delivery: { mode: "pull" } };

async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

main({
  create: (pombo, idempotencyKey?: string) => pombo.subscriptions.create(INBOX, { idempotencyKey }),
  rotate: (pombo, id: string) => pombo.subscriptions.rotateSecret(id, { overlap_seconds: 60 }),

  async subscriptions({ subscriptions }, id: string, eventId: string) {
    const made = await subscriptions.create({ ...INBOX, name: "olá", filter: "event.data > 1" });
    const changed = await subscriptions.update(made.subscription_id, {
      filter: null,
      delivery: { lease_seconds: 60 },
    });
    assert.deepEqual([changed.name, changed.filter], ["olá", null]);
    assert.equal(changed.delivery.mode === "pull" && changed.delivery.lease_seconds, 60);
    assert.deepEqual(
      (await subscriptions.list()).map((each) => each.subscription_id),
      [id, made.subscription_id],
    );
    await subscriptions.delete(made.subscription_id);
    await assert.rejects(subscriptions.get(made.subscription_id), {
      code: "subscription_not_found",
      status: 404,
    });

    assert.equal((await subscriptions.get(id)).health?.state, "healthy");
    const attempts = await all(subscriptions.attempts(id, { outcome: "succeeded", since: new Date(0) }));
    assert.deepEqual(
      attempts.map((each) => each.event_id),
      [eventId],
    );
    assert.equal((await subscriptions.sendTest(id, { type: "a", data: 2n ** 64n })).status, 200);
    assert.equal(await subscriptions.retry(id), 0);
    assert.equal((await subscriptions.pause(id)).paused_reason, "user");
    assert.equal(await subscriptions.resend(id, [eventId]), 1);
    assert.equal((await subscriptions.resume(id)).paused, false);
    return (await subscriptions.rewind(id, { since: new Date(Date.now() + 60_000) })).warnings;
  },

  async customers(pombo) {
    const { token, portal_url } = await pombo.customers.createToken("c:000", { ttl_seconds: 60 });
    assert.ok(portal_url.endsWith(token));
    const own = new Pombo({ apiKey: token });
    assert.equal((await own.subscriptions.create(INBOX)).customer, "c:000");
    assert.equal((await pombo.subscriptions.list({ customer: "c:000" })).length, 1);
    await assert.rejects(own.publish({ type: "a", data: 1 }), { code: "forbidden" });
    const reader = new Pombo({
      apiKey: (await pombo.customers.createToken("c:000", { read_only: true })).token,
    });
    await assert.rejects(reader.subscriptions.create(INBOX), { code: "forbidden" });
    await pombo.customers.revokeTokens("c:000");
    await assert.rejects(own.subscriptions.list(), { code: "invalid_credentials" });
    await pombo.customers.delete("c:000");
    // Unchecked, this would be a DELETE of /customers/tokens.
    await assert.rejects(pombo.customers.revokeTokens("."), { code: "invalid_id" });
    await assert.rejects(pombo.customers.delete("x/../tokens"), { status: 404 });
    assert.deepEqual(await all(pombo.customers.list({ health: "failing" })), []);
    return (await all(pombo.customers.list())).map(({ customer }) => customer);
  },

  ticket: (pombo) => pombo.createTicket({ types: ["order.*"], ttl_seconds: 5 }),
});

/** Never called: each line must fail to compile. */
export async function mistakes(pombo: Pombo): Promise<void> {
  // @ts-expect-error: an event needs its data
  await pombo.publish({ type: "a" });
  // @ts-expect-error: there is no such tier
  await pombo.publish({ type: "a", data: 1, tier: "gold" });
  // @ts-expect-error: a webhook needs its url
  await pombo.subscriptions.create({ types: ["*"], delivery: { mode: "webhook" } });
  // @ts-expect-error: data is unknown until its type is given
  await pombo.consume("sub_1", ({ data }) => data.order);
  // @ts-expect-error: the stream has no tenant
  for await (const event of await pombo.stream()) console.log(event.tenant);
}
