import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import type { ConsumeOptions, Message } from "pombo-client";

import { logged, main, print, sigterm } from "./main.js";

/** A message's data says what its handler does. */
interface Job {
  name: string;
  sleep?: number;
  block?: number;
  /** A file: it goes on sleeping or blocking until that exists. */
  until?: string;
  untilStopped?: boolean;
  failures?: number;
  crash?: boolean;
}

async function work({ data, delivery_count }: Message<Job>): Promise<void> {
  print(["start", data.name, delivery_count]);
  if (data.crash) process.exit(3);
  do {
    if (data.block) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, data.block * 1000);
    if (data.sleep) await setTimeout(data.sleep * 1000);
  } while (data.until && !existsSync(data.until));
  if (data.untilStopped) await once(process, "SIGTERM").then(() => setTimeout(50));
  if (delivery_count <= (data.failures ?? 0)) throw new RangeError(`\0\ud800 ${"é".repeat(1000)}`);
  print(["end", data.name]);
}

main({
  async jobs(pombo, id: string, options: ConsumeOptions) {
    return { handled: await pombo.consume(id, work, { ...options, signal: sigterm() }), logged };
  },

  async data(pombo, id: string, limit: number) {
    const found: unknown[] = [];
    await pombo.consume(id, ({ data, data_json }) => found.push([data, data_json]), { limit });
    return found;
  },

  async byHand(pombo, id: string) {
    const { messages } = pombo;
    const first = await messages.pull(id, { lease_seconds: 60 });
    const counts = [
      await messages.extend(id, first, { lease_seconds: 90 }),
      await messages.release(id, first),
    ];
    counts.push(await messages.nack(id, await messages.pull(id, { max: 1 }), { reason: "not now" }));
    const last = await messages.pull(id);
    counts.push(await messages.ack(id, first), await messages.ack(id, []));
    const none = await messages.pull(id, {
      ack: Array.from({ length: 1001 }, (_, at) => last[at < 1000 ? 0 : 1]!),
    });
    await assert.rejects(pombo.consume(id, work as never, { concurrency: 0 }), /concurrency must be/);
    await assert.rejects(pombo.consume(id, { limit: 1 } as never), /handler must be a function/);
    assert.equal(await pombo.consume(id, work, { signal: AbortSignal.abort() }), 0);
    return { counts, last, none };
  },
});
