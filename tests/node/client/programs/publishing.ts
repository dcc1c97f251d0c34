import assert from "node:assert/strict";
import { type NewEvent, Pombo, rawJson } from "pombo-client";

import { logged, main } from "./main.js";

const cycle: Record<string, unknown> = {};
cycle.self = [cycle, cycle];

main({
  one: (pombo, event: NewEvent) => pombo.publish(event),
  many: (pombo, events: NewEvent[]) => pombo.publishMany(events),
  async traced(pombo, traceparent: string) {
    const { subscription_id } = await pombo.subscriptions.create({
      types: ["*"],
      delivery: { mode: "pull" },
    });
    await pombo.publish({ type: "a", data: 1 }, { traceparent });
    await pombo.publishMany([{ type: "a", data: 2 }], { traceparent: "é\r\nx: y" });
    const seen: (string | null)[] = [];
    await pombo.consume(subscription_id, (message) => void seen.push(message.traceparent ?? null), {
      limit: 2,
    });
    return seen;
  },
  unreachable: (pombo) =>
    pombo.publish({ type: "a", data: 1 }).catch((error: Error) => [error.message, logged]),

  async reused(pombo) {
    const [event, buffer] = [{ type: "a", data: 0 }, [] as NewEvent[]];
    const calls = [];
    for (; event.data < 2; event.data++) calls.push(pombo.publish(event));
    for (let data = 2; data < 152; data++) buffer.push({ type: "a", data });
    calls.push(pombo.publishMany(buffer));
    buffer.length = 0;
    await Promise.all(calls);
  },

  values(pombo) {
    // Programs that use an ORM often have this, and it rounds.
    Object.defineProperty(BigInt.prototype, "toJSON", { value: () => 0 });
    const values = [
      { id: 2n ** 64n + 1n, less: -(10n ** 30n), safe: Number.MAX_SAFE_INTEGER, small: 1e-7 },
      rawJson('\uFEFF{\r\n  "total": 1.10,\r\n  "big": 1e400\r\n}'),
      [rawJson("19.90"), rawJson('"\ud800"'), "olá \u2028 🐦 \udc00"],
      {
        at: new Date(0),
        gone: undefined,
        url: new URL("https://example.com/a"),
        money: { toJSON: () => 5n },
      },
      JSON.parse('{"__proto__": 1}') as unknown,
    ];
    async function* events(): AsyncGenerator<NewEvent> {
      for (const data of values) yield { type: "a", data, deliver_at: new Date(0) };
    }
    return pombo.publishMany(events());
  },

  async mistakes(pombo) {
    const values = [
      { order: { id: 2 ** 53 } },
      [1, -1e300],
      { total: NaN },
      { "a b": [Infinity] },
      [1, undefined],
      new Array<number>(1),
      undefined,
      { at: new Date("never") },
      { tags: new Set([1]) },
      new Map([[1, 2]]),
      { forgot: Promise.resolve(1) },
      { error: new Error("x") },
      Buffer.from("{}"),
      { call: () => 1 },
      cycle,
      "x".repeat(6_000_000),
      "fine",
    ];
    assert.throws(() => rawJson('1, "type": "b"'), SyntaxError);
    const others = [null, { type: "a", data: 1, source: "me" }] as unknown as NewEvent[];
    return pombo.publishMany([...values.map((data) => ({ type: "a", data })), ...others]);
  },

  async aborted(pombo) {
    const signal = AbortSignal.timeout(500);
    const calls = Array.from({ length: 20 }, () => pombo.publish({ type: "a", data: 1 }, { signal }));
    await Promise.all(calls.map((call) => assert.rejects(call, (error) => error === signal.reason)));
    await assert.rejects(
      pombo.publish({ type: "a", data: 1 }, { signal }),
      (error) => error === signal.reason,
    );
  },

  settings() {
    assert.throws(() => new Pombo({ apiKey: "" }), /apiKey, or set POMBO_API_KEY/);
    assert.throws(() => new Pombo({ apiKey: "ask_1\nask_2" }), {
      message: /^apiKey \(POMBO_API_KEY\) holds a char/,
    });
    assert.throws(() => new Pombo({ url: "localhost:8080" }), /starts with http/);
    assert.throws(() => new Pombo({ url: "http://me:secret@localhost" }), /cannot have a user/);
    assert.throws(() => new Pombo({ retries: NaN }), RangeError);
    const { POMBO_URL, POMBO_API_KEY } = process.env;
    return new Pombo({ url: `${POMBO_URL}/\r\n`, apiKey: `${POMBO_API_KEY}\n` }).publish({
      type: "a",
      data: 1,
    });
  },
});
