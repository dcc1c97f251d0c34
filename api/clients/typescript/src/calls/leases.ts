/** Pulling messages, and ending their leases. */

import { type CallOptions, type Connection, segment } from "../base/connection.js";
import { parseEnvelope } from "../base/envelope.js";
import * as json from "../base/json.js";
import type { Message, Schemas } from "../types.js";

const MAX_RECEIPTS = 1000;
const MAX_REASON_BYTES = 1024;

type Leased = Iterable<Pick<Message, "receipt">>;
type PullFields = Omit<Schemas["PullRequest"], "ack"> & { ack?: Leased };
type NackFields = Pick<Schemas["Nack"], "delay_seconds" | "reason">;
type ExtendFields = Pick<Schemas["Extend"], "lease_seconds">;

const COUNTS = { ack: "acked", nack: "nacked", extend: "extended", release: "released" } as const;

/** Whatever an error's text holds, the nack that carries it must not be refused. */
function fitted(reason: string): string {
  const bytes = new Uint8Array(MAX_REASON_BYTES);
  const { written } = new TextEncoder().encodeInto(reason, bytes);
  return new TextDecoder().decode(bytes.subarray(0, written));
}

/** `pombo.messages`: the calls for a loop of your own. All but `pull` return how many messages were still yours. */
export class Leases {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /**
   * Lease the oldest available messages, waiting up to `wait_seconds` for the first.
   * The messages in `ack` are finished first, in the same call. If it fails, send them again.
   */
  async pull<Data = unknown>(
    subscriptionId: string,
    { ack = [], ...fields }: PullFields = {},
    { signal }: CallOptions = {},
  ): Promise<Message<Data>[]> {
    const done = [...ack];
    await this.ack(subscriptionId, done.splice(MAX_RECEIPTS), { signal });
    const body = {
      ...fields,
      ack: done.length > 0 ? { receipts: done.map((each) => each.receipt) } : undefined,
    };
    const path = `/subscriptions/${segment(subscriptionId)}/pull`;
    const text = await this.#connection.text("POST", path, {
      body,
      waitSeconds: fields.wait_seconds,
      signal,
    });
    const { lease_seconds, max_attempts } = JSON.parse(text) as Schemas["Pulled"];
    return json
      .items(json.member(text, "messages"))
      .map((each) => Object.assign(parseEnvelope(each), { lease_seconds, max_attempts }) as Message<Data>);
  }

  /** Finish messages. */
  ack(subscriptionId: string, messages: Leased, options?: CallOptions): Promise<number> {
    return this.#act("ack", subscriptionId, messages, {}, options);
  }

  /** Give back messages that failed. The first KiB of `reason` is shown as the attempt's `response`. */
  nack(
    subscriptionId: string,
    messages: Leased,
    fields: NackFields = {},
    options?: CallOptions,
  ): Promise<number> {
    const reason = fields.reason && fitted(fields.reason);
    return this.#act("nack", subscriptionId, messages, { ...fields, reason }, options);
  }

  /** Make leases end `lease_seconds` from now. */
  extend(
    subscriptionId: string,
    messages: Leased,
    fields: ExtendFields = {},
    options?: CallOptions,
  ): Promise<number> {
    return this.#act("extend", subscriptionId, messages, fields, options);
  }

  /** Give back messages that were not tried, which uses no attempt. */
  release(subscriptionId: string, messages: Leased, options?: CallOptions): Promise<number> {
    return this.#act("release", subscriptionId, messages, {}, options);
  }

  async #act(
    action: keyof typeof COUNTS,
    subscriptionId: string,
    messages: Leased,
    fields: object,
    { signal }: CallOptions = {},
  ): Promise<number> {
    const path = `/subscriptions/${segment(subscriptionId)}/${action}`;
    const receipts = Array.from(messages, (each) => each.receipt);
    let total = 0;
    while (receipts.length > 0) {
      const body = { ...fields, receipts: receipts.splice(0, MAX_RECEIPTS) };
      const answer = await this.#connection.call<Record<(typeof COUNTS)[typeof action], number>>(
        "POST",
        path,
        {
          body,
          signal,
        },
      );
      total += answer[COUNTS[action]];
    }
    return total;
  }
}
