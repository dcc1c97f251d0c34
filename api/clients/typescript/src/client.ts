import { type CallOptions, Connection, type ConnectionOptions } from "./base/connection.js";
import { PomboError } from "./base/error.js";
import { Customers } from "./calls/customers.js";
import { Leases } from "./calls/leases.js";
import { publishMany, type PublishOptions } from "./calls/publishing.js";
import { Subscriptions } from "./calls/subscriptions.js";
import { type ConsumeOptions, Consumer, type Handler } from "./consume/consumer.js";
import { openStream, type Stream, type StreamOptions } from "./stream.js";
import type { NewEvent, Published, Receipt, Schemas, Ticket } from "./types.js";

export interface PomboOptions extends ConnectionOptions {
  /** Whether an event without an idempotency key gets a random one, which makes retries safe; true by default. */
  idempotencyKeys?: boolean | undefined;
}

/**
 * A workspace's API. A refused or failed call rejects with `PomboError`. After a 429, a 5xx or a broken
 * connection, a call is sent up to `retries` more times, if that cannot do anything twice.
 */
export class Pombo {
  readonly subscriptions: Subscriptions;
  readonly messages: Leases;
  readonly customers: Customers;
  readonly #connection: Connection;
  readonly #addKeys: boolean;

  constructor(options: PomboOptions = {}) {
    if (typeof options !== "object")
      throw new TypeError("give the options as an object: { url, workspace, apiKey }");
    this.#connection = new Connection(options);
    this.#addKeys = options.idempotencyKeys ?? true;
    this.subscriptions = new Subscriptions(this.#connection);
    this.messages = new Leases(this.#connection);
    this.customers = new Customers(this.#connection);
  }

  /** Publish one event. If it is rejected, the error has the rejection's code. */
  async publish(event: NewEvent, options?: PublishOptions): Promise<Published> {
    const { accepted, rejected } = await this.publishMany([event], options);
    if (rejected[0]) throw new PomboError(rejected[0].code, rejected[0].message);
    const [published] = accepted as Partial<Schemas["Accepted"]>[];
    delete published?.index;
    return published as Published;
  }

  /** Publish any number of events, in order, 100 a call. A rejected one stops no other: look at `rejected`. */
  publishMany(
    events: Iterable<NewEvent> | AsyncIterable<NewEvent>,
    options: PublishOptions = {},
  ): Promise<Receipt> {
    return publishMany(this.#connection, events, this.#addKeys, options);
  }

  /**
   * Call `handler` with each message of a subscription, and return how many times it was called.
   *
   * If the handler throws, the error is logged and kept as the attempt's `response`, and the message comes again.
   * Leases are extended for as long as it takes. When the loop ends, the running handlers finish, and the messages
   * that have not started are released.
   */
  async consume<Data = unknown>(
    subscriptionId: string,
    handler: Handler<Data>,
    options: ConsumeOptions = {},
  ): Promise<number> {
    return new Consumer(
      this.messages,
      subscriptionId,
      handler as Handler,
      options,
      this.#connection.logger,
    ).run();
  }

  /**
   * Follow the workspace's events across any outage. Once the promise is fulfilled, no later event is missed.
   * Fails with `stream_reset` if its position is not kept.
   */
  stream<Data = unknown>(options: StreamOptions = {}): Promise<Stream<Data>> {
    return openStream(this.#connection, options) as Promise<Stream<Data>>;
  }

  /** A ticket for the account stream, whose `url` a web page can give to `EventSource`. */
  createTicket(body: Schemas["NewTicket"] = {}, { signal }: CallOptions = {}): Promise<Ticket> {
    return this.#connection.call("POST", "/tickets", { body, signal });
  }
}
