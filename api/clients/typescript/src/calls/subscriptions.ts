/** Creating, steering and repairing subscriptions. */

import { type CallOptions, type Connection, queryString, segment } from "../base/connection.js";
import type { NewSubscription, Schemas, Subscription, SubscriptionPatch } from "../types.js";

const MAX_RESENT_IDS = 100;
const LONGEST_WEBHOOK_SECONDS = 30;

type Time = Date | string;
type Attempt = Schemas["AttemptPage"]["attempts"][number];

function pathOf(subscriptionId: string, action = ""): string {
  return `/subscriptions/${segment(subscriptionId)}${action}`;
}

/** `pombo.subscriptions` */
export class Subscriptions {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /**
   * Subscribe to the events published from now on. A webhook's `signing_secret` is shown only here.
   * For a day, the same fields and `idempotencyKey` give the same subscription. With one, the call is
   * therefore sent again after a lost answer.
   */
  async create(
    body: NewSubscription,
    { signal, idempotencyKey }: CallOptions & { idempotencyKey?: string | undefined } = {},
  ): Promise<Subscription> {
    return this.#connection.call("POST", "/subscriptions", {
      body,
      repeatable: false,
      idempotencyKey,
      signal,
    });
  }

  /** The workspace's own, or one customer's, oldest first. */
  async list(
    query: { customer?: string | undefined } = {},
    { signal }: CallOptions = {},
  ): Promise<Subscription[]> {
    const path = `/subscriptions${queryString(query)}`;
    return (await this.#connection.call<Schemas["SubscriptionList"]>("GET", path, { signal })).subscriptions;
  }

  /** A subscription, with its depth. */
  async get(id: string, { signal }: CallOptions = {}): Promise<Subscription> {
    return this.#connection.call("GET", pathOf(id), { signal });
  }

  /** Apply a JSON Merge Patch: null removes a field. */
  async update(id: string, patch: SubscriptionPatch, { signal }: CallOptions = {}): Promise<Subscription> {
    return this.#connection.call("PATCH", pathOf(id), { body: patch, signal });
  }

  /** Delete it, with its pending deliveries and dead letters. */
  async delete(id: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#connection.text("DELETE", pathOf(id), { repeatable: false, signal });
  }

  /** Start no attempt or lease. Events keep queueing. */
  async pause(id: string, { signal }: CallOptions = {}): Promise<Subscription> {
    return this.#connection.call("POST", pathOf(id, "/pause"), { signal });
  }

  /** Go on after a pause. */
  async resume(id: string, { signal }: CallOptions = {}): Promise<Subscription> {
    return this.#connection.call("POST", pathOf(id, "/resume"), { signal });
  }

  /** Queue again each kept event of that range that matches now. */
  async rewind(
    id: string,
    range: { since: Time; until?: Time },
    { signal }: CallOptions = {},
  ): Promise<Subscription> {
    return this.#connection.call("POST", pathOf(id, "/rewind"), { body: range, repeatable: false, signal });
  }

  /** A webhook's new signing secret. During the overlap, a day by default, both sign. */
  async rotateSecret(
    id: string,
    body: Schemas["Rotation"] = {},
    { signal }: CallOptions = {},
  ): Promise<string> {
    const call = { body, repeatable: false, signal };
    const answer = await this.#connection.call<Schemas["NewSecret"]>(
      "POST",
      pathOf(id, "/rotate-secret"),
      call,
    );
    return answer.signing_secret;
  }

  /** Make each waiting retry, or a breaker's next probe, due now. Returns how many deliveries that is. */
  async retry(id: string, { signal }: CallOptions = {}): Promise<number> {
    return (await this.#connection.call<Schemas["Due"]>("POST", pathOf(id, "/retry"), { signal })).due;
  }

  /** Queue again those of these kept events that match now, delivered or not. Returns how many. */
  async resend(id: string, eventIds: readonly string[], { signal }: CallOptions = {}): Promise<number> {
    const ids = [...eventIds];
    let total = 0;
    while (ids.length > 0) {
      const call = { body: { ids: ids.splice(0, MAX_RESENT_IDS) }, repeatable: false, signal };
      total += (await this.#connection.call<Schemas["Resent"]>("POST", pathOf(id, "/resend"), call)).queued;
    }
    return total;
  }

  /** Send one test event now, and store nothing. */
  async sendTest(
    id: string,
    body: Schemas["TestEvent"] = {},
    { signal }: CallOptions = {},
  ): Promise<Schemas["TestResult"]> {
    const call = { body, repeatable: false, waitSeconds: LONGEST_WEBHOOK_SECONDS, signal };
    return this.#connection.call("POST", pathOf(id, "/test"), call);
  }

  /** Its attempts, newest first, fetched a page at a time. */
  attempts(
    id: string,
    query: { outcome?: "failed" | "succeeded"; since?: Time; until?: Time } = {},
    options: CallOptions = {},
  ): AsyncGenerator<Attempt, void> {
    return this.#connection.pages(pathOf(id, "/attempts"), "attempts", query, options);
  }
}
