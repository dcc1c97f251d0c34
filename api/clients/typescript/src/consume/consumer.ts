/** The consume loop: when it pulls, starts a handler and ends. */

import { setImmediate } from "node:timers/promises";
import { inspect } from "node:util";

import { type Logger, pauseSeconds } from "../base/connection.js";
import { describe, isPassing } from "../base/error.js";
import { after, now, onAbort, sleep, withDeadline } from "../base/time.js";
import type { Leases } from "../calls/leases.js";
import type { Message } from "../types.js";
import { Holdings } from "./holdings.js";
import { isLastAttempt, Prefetch, SOON_SECONDS } from "./prefetch.js";

const TICK_SECONDS = 0.25;
const REPORT_SECONDS = 1;
const EXTEND_AGAIN_SECONDS = 0.75;
const LONG_POLL_SECONDS = 20;
const YOUNG_PULL_SECONDS = 1;
const MAX_DELAY_SECONDS = 600;
const PARTING_SECONDS = 10;
const HEAD_START_SECONDS = 0.02;
const LONGEST_TURN_SECONDS = 0.02;

/** The message is acknowledged if it returns, or its promise is fulfilled. */
export type Handler<Data = unknown> = (message: Message<Data>) => unknown;

export interface ConsumeOptions {
  /** Handlers that run at once; 1 by default. */
  concurrency?: number | undefined;
  /** A fixed number of messages a pull, up to 100. By default it follows the handler's pace. */
  batch?: number | undefined;
  /** How soon a message comes back if the process dies; by default the subscription's. */
  leaseSeconds?: number | undefined;
  /** The wait after a message's first failure, which doubles up to 10 minutes; 1 by default. */
  retrySeconds?: number | undefined;
  /** End after this many messages. */
  limit?: number | undefined;
  /** End after this long without a message. */
  idleSeconds?: number | undefined;
  /** Ends the loop, once the running handlers have finished. */
  signal?: AbortSignal | undefined;
}

/** Lets one task wait until another has news for it. */
class Bell {
  #wake: (() => void) | undefined;
  #hasRung = false;

  ring(): void {
    this.#hasRung = true;
    this.#wake?.();
  }

  async wait(seconds = Infinity): Promise<void> {
    if (!this.#hasRung) {
      const cancel = after(seconds, () => this.#wake?.());
      await new Promise<void>((resolve) => (this.#wake = resolve));
      cancel();
    }
    this.#hasRung = false;
  }
}

function check(options: ConsumeOptions, handler: unknown): void {
  if (typeof handler !== "function") throw new TypeError("the handler must be a function");
  const { concurrency = 1, batch = 1, limit = 0, retrySeconds = 0, idleSeconds = 0 } = options;
  const rules = {
    "concurrency must be a whole number, 1 or more": Number.isInteger(concurrency) && concurrency >= 1,
    "batch must be a whole number from 1 to 100": Number.isInteger(batch) && batch >= 1 && batch <= 100,
    "limit must be a whole number, 0 or more": limit >= 0 && Math.floor(limit) === limit,
    "retrySeconds must be 0 or more": retrySeconds >= 0,
    "idleSeconds must be 0 or more": idleSeconds >= 0,
  };
  for (const [rule, holds] of Object.entries(rules)) if (!holds) throw new RangeError(rule);
}

export class Consumer {
  readonly #leases: Leases;
  readonly #id: string;
  readonly #handler: Handler;
  readonly #options: ConsumeOptions;
  readonly #logger: Logger;
  readonly #concurrency: number;
  readonly #held: Holdings;
  readonly #prefetch: Prefetch;
  readonly #stopping = new AbortController(); // no more handlers start
  readonly #ended = new AbortController(); // and none runs
  readonly #handlerEnded = new Bell();
  readonly #hasNews = new Bell();
  #started = 0;
  #isPulling = false;
  #pulledAt: number | undefined;
  #busyAt = now();
  #headStartUntil = 0;

  constructor(
    leases: Leases,
    subscriptionId: string,
    handler: Handler,
    options: ConsumeOptions,
    logger: Logger,
  ) {
    check(options, handler);
    this.#leases = leases;
    this.#id = subscriptionId;
    this.#handler = handler;
    this.#options = options;
    this.#logger = logger;
    this.#concurrency = options.concurrency ?? 1;
    this.#held = new Holdings(leases, subscriptionId, logger);
    this.#prefetch = new Prefetch(this.#concurrency);
  }

  /** How many times the handler was called. */
  async run(): Promise<number> {
    const forget = onAbort(this.#options.signal, () => {
      this.#stopping.abort();
      this.#handlerEnded.ring();
    });
    const keepers = Promise.all([this.#keepExtending(), this.#keepReporting()]);
    try {
      await this.#dispatch();
    } catch (error) {
      if (!this.#stopping.signal.aborted) throw error;
    } finally {
      forget();
      this.#stopping.abort();
      this.#held.letGoOfWaiting();
      this.#hasNews.ring();
      while (this.#held.running.size > 0) await this.#handlerEnded.wait();
      this.#ended.abort();
      this.#hasNews.ring();
      await keepers;
      await withDeadline(PARTING_SECONDS, undefined, (signal) => this.#held.report(signal)).catch(
        (error: unknown) => {
          this.#logger.warn(`pombo: some messages will come again when their leases end: ${describe(error)}`);
        },
      );
    }
    return this.#started;
  }

  #room(): number {
    return (this.#options.limit ?? Infinity) - this.#started;
  }

  #idleAt(): number {
    return this.#busyAt + (this.#options.idleSeconds ?? Infinity);
  }

  /** Once a pull has worked, it outlasts any outage. */
  async #dispatch(): Promise<void> {
    const [held, { signal }] = [this.#held, this.#stopping];
    let [failures, turnEndsAt] = [0, 0];
    while (!signal.aborted && this.#room() > 0) {
      if (now() >= turnEndsAt) {
        // Handlers that never wait would otherwise keep timers and signals from running for a whole batch.
        await setImmediate();
        turnEndsAt = now() + LONGEST_TURN_SECONDS;
      } else if (held.running.size >= this.#concurrency) {
        await this.#handlerEnded.wait();
      } else if (held.waiting.length > 0 && held.toRelease.length === 0) {
        for (const message of held.waiting.splice(0, 1)) void this.#handle(message);
      } else if (held.running.size > 0 && now() < this.#headStartUntil) {
        // If a last attempt kills the process at once, a pull beside it could lose another message's last attempt.
        await this.#handlerEnded.wait(this.#headStartUntil - now());
      } else {
        const wasBusy = held.running.size > 0; // their acks may make more messages available
        try {
          if (held.toRelease.length > 0) {
            await held.report(signal);
            continue;
          }
          const count = await this.#pull(wasBusy);
          if (count === 0 && !wasBusy && now() >= this.#idleAt()) return;
          failures = 0;
        } catch (error) {
          if (this.#pulledAt === undefined || !isPassing(error) || (!wasBusy && now() >= this.#idleAt()))
            throw error;
          this.#logger.warn(`pombo: waiting for Pombo: ${describe(error)}`);
          await sleep(pauseSeconds(error, failures++), signal);
        }
      }
    }
  }

  #waitSeconds(isBusy: boolean): number {
    if (this.#pulledAt === undefined) return 0;
    if (isBusy && this.#options.idleSeconds !== undefined) return REPORT_SECONDS;
    return Math.min(Math.max(this.#idleAt() - now(), 0), LONG_POLL_SECONDS);
  }

  /** How many messages came. */
  async #pull(isBusy: boolean): Promise<number> {
    const [held, { batch, leaseSeconds }] = [this.#held, this.#options];
    const max = Math.min(batch ?? this.#prefetch.size(this.#concurrency - held.running.size), this.#room());
    const wanted = { max, lease_seconds: leaseSeconds, wait_seconds: this.#waitSeconds(isBusy) };
    // A young pull's messages may be on their way, and must be released. An older one waits in the API,
    // which sees its client go.
    const [pull, oldAt] = [new AbortController(), now() + YOUNG_PULL_SECONDS];
    const forget = onAbort(this.#stopping.signal, () => {
      void sleep(oldAt - now(), pull.signal).then(() => {
        pull.abort();
      });
    });
    this.#isPulling = true;
    try {
      const pulled = await held.pull(wanted, pull.signal);
      const [kept, unwanted] =
        batch === undefined && pulled.length > 0 ? this.#prefetch.split(pulled) : [pulled, []];
      held.waiting.push(...kept);
      held.toRelease.push(...unwanted);
      this.#pulledAt = now();
      return pulled.length;
    } finally {
      this.#isPulling = false;
      forget();
      pull.abort();
    }
  }

  /** Never rejects. */
  async #handle(message: Message): Promise<void> {
    const [held, began] = [this.#held, now()];
    held.running.add(message);
    this.#started++;
    if (isLastAttempt(message)) this.#headStartUntil = began + HEAD_START_SECONDS;
    try {
      await this.#handler({ ...message }); // a copy, so that whatever it changes, the receipt stays
      this.#prefetch.noteHandled(now() - began);
      held.toAck.push(message);
      // A pull may wait long, and the next message of an ordering key waits for this ack.
      if (this.#isPulling || this.#stopping.signal.aborted) this.#hasNews.ring();
      if (held.waiting.length > 0 && this.#options.batch === undefined && isLastAttempt(message)) {
        // Now, or a crash in the next would make it a dead letter. What fails is sent with the next report.
        await held.report(this.#stopping.signal).catch(() => undefined);
      }
    } catch (failure) {
      this.#prefetch.noteHandled(now() - began);
      await this.#retry(message, failure);
    } finally {
      held.running.delete(message);
      this.#busyAt = now();
      this.#handlerEnded.ring();
    }
  }

  async #retry(message: Message, failure: unknown): Promise<void> {
    const doubled = (this.#options.retrySeconds ?? 1) * 2 ** Math.min(message.delivery_count - 1, 20);
    const delay = Math.min(doubled, MAX_DELAY_SECONDS);
    this.#logger.error(`pombo: handling ${message.event_id} failed; it waits ${delay} s`, failure);
    const reason = failure instanceof Error ? `${failure.name}: ${failure.message}` : inspect(failure);
    await withDeadline(PARTING_SECONDS, undefined, (signal) =>
      this.#leases.nack(this.#id, [message], { delay_seconds: delay, reason }, { signal }),
    ).catch((error: unknown) => {
      this.#logger.warn(`pombo: ${message.event_id} will come again when its lease ends: ${describe(error)}`);
    });
  }

  /** Apart from the reports, so that a slow one costs no lease. */
  async #keepExtending(): Promise<void> {
    const { signal } = this.#ended;
    while (!signal.aborted) {
      const began = now();
      await this.#held.extendIfDue(signal).catch(async (error: unknown) => {
        if (!signal.aborted) this.#logger.warn(`pombo: cannot extend the leases: ${describe(error)}`);
        await sleep(began + EXTEND_AGAIN_SECONDS - now(), signal);
      });
      await sleep(TICK_SECONDS, signal);
    }
  }

  async #keepReporting(): Promise<void> {
    const [held, { signal }] = [this.#held, this.#ended];
    for (;;) {
      await this.#hasNews.wait(REPORT_SECONDS);
      if (signal.aborted) return;
      const isStuck = this.#options.batch === undefined && now() - (this.#pulledAt ?? 0) > 2 * SOON_SECONDS;
      if (isStuck && held.waiting.length > 0) {
        // The handlers have slowed down, and another worker may be idle.
        held.letGoOfWaiting();
        this.#prefetch.startOver();
      }
      await held.report(signal).catch((error: unknown) => {
        if (!signal.aborted) this.#logger.warn(`pombo: cannot acknowledge messages: ${describe(error)}`);
      });
    }
  }
}
