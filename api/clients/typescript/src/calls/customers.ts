/** A workspace's customers, and their tokens. */

import { type CallOptions, type Connection, segment } from "../base/connection.js";
import type { Customer, CustomerToken, Schemas } from "../types.js";

/** `pombo.customers` */
export class Customers {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** The customers that have subscriptions, fetched a page at a time. */
  list(query: { health?: "failing" } = {}, options: CallOptions = {}): AsyncGenerator<Customer, void> {
    return this.#connection.pages("/customers", "customers", query, options);
  }

  /** Delete a customer's subscriptions and tokens. Its events stay. */
  async delete(customer: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#connection.text("DELETE", `/customers/${segment(customer)}`, { signal });
  }

  /** A credential for one customer's subscriptions and events, for an hour by default, and a link to the portal. */
  async createToken(
    customer: string,
    body: Schemas["NewToken"] = {},
    { signal }: CallOptions = {},
  ): Promise<CustomerToken> {
    // A token whose answer was lost is known to nobody, so a second one does no harm.
    return this.#connection.call("POST", `/customers/${segment(customer)}/tokens`, { body, signal });
  }

  /** All of a customer's tokens stop working within 5 s. */
  async revokeTokens(customer: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#connection.text("DELETE", `/customers/${segment(customer)}/tokens`, { signal });
  }
}
