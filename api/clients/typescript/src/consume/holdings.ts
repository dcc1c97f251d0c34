/** The messages that a consume loop holds, and the calls that keep or end their leases. */

import type { Logger } from "../base/connection.js";
import { describe, isPassing } from "../base/error.js";
import { now, onAbort, withDeadline } from "../base/time.js";
import type { Leases } from "../calls/leases.js";
import type { Message } from "../types.js";

interface Wanted {
  max: number;
  lease_seconds: number | undefined;
  wait_seconds: number;
}

/** Waits for another's work, whatever its outcome. Rejects if the signal is aborted. */
async function ended(work: Promise<void>, signal: AbortSignal): Promise<void> {
  await new Promise<void>((resolve) => {
    const forget = onAbort(signal, resolve);
    work.finally(forget).then(resolve, resolve);
  });
  signal.throwIfAborted();
}

/** A message goes from `waiting` through `running` to `toAck`, or untried to `toRelease`. */
export class Holdings {
  readonly waiting: Message[] = [];
  readonly running = new Set<Message>();
  readonly toAck: Message[] = [];
  readonly toRelease: Message[] = [];
  readonly #leases: Leases;
  readonly #id: string;
  readonly #logger: Logger;
  #reporting: Promise<void> | undefined;
  #leaseSeconds = 0;
  #extendAt = Infinity;

  constructor(leases: Leases, subscriptionId: string, logger: Logger) {
    this.#leases = leases;
    this.#id = subscriptionId;
    this.#logger = logger;
  }

  /** The acks go with it. The caller puts each message in `waiting` or `toRelease`. */
  async pull(wanted: Wanted, signal: AbortSignal): Promise<Message[]> {
    while (this.#reporting) await ended(this.#reporting, signal); // its acks may make messages available
    const ack = this.toAck.splice(0);
    try {
      const pulled = await this.#leases.pull(this.#id, { ...wanted, ack }, { signal });
      if (pulled[0]) {
        this.#leaseSeconds = pulled[0].lease_seconds;
        this.#extendAt = Math.min(this.running.size > 0 ? this.#extendAt : Infinity, this.#nextExtension());
      }
      return pulled;
    } catch (error) {
      this.toAck.push(...ack);
      throw error;
    }
  }

  letGoOfWaiting(): void {
    this.toRelease.push(...this.waiting.splice(0));
  }

  /** Send the acks and the releases, after any report that is under way. What fails is sent the next time. */
  async report(signal: AbortSignal): Promise<void> {
    while (this.#reporting) await ended(this.#reporting, signal);
    this.#reporting = this.#report(signal).finally(() => (this.#reporting = undefined));
    await this.#reporting;
  }

  async #report(signal: AbortSignal): Promise<void> {
    const done = this.toAck.splice(0);
    try {
      await this.#leases.ack(this.#id, done, { signal });
    } catch (error) {
      this.toAck.push(...done);
      throw error;
    }
    // These stay listed meanwhile: no handler starts until they are safe from its crash.
    const untried = [...this.toRelease];
    try {
      await this.#leases.release(this.#id, untried, { signal });
    } catch (error) {
      if (isPassing(error) || signal.aborted) throw error;
      this.#logger.warn(`pombo: some messages will come again when their leases end: ${describe(error)}`);
    }
    this.toRelease.splice(0, untried.length);
  }

  /** Once a third of the leases' time has passed. A call that hangs is given up in time to make another. */
  async extendIfDue(signal: AbortSignal): Promise<void> {
    if (now() < this.#extendAt) return;
    const [held, dueAgain] = [[...this.running, ...this.waiting], this.#nextExtension()];
    await withDeadline(this.#leaseSeconds / 4, signal, (deadline) =>
      this.#leases.extend(this.#id, held, { lease_seconds: this.#leaseSeconds }, { signal: deadline }),
    );
    this.#extendAt = Math.min(dueAgain, this.#nextExtension()); // a pull may have shortened the lease
  }

  #nextExtension(): number {
    return now() + this.#leaseSeconds / 3;
  }
}
