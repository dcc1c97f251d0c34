/** What is sent and received. Fields have the API's names, and come from its OpenAPI document. */

import type { components } from "./openapi.js";

/** Every schema of the OpenAPI document, by its name. */
export type Schemas = components["schemas"];

/** An event to publish. `data` may hold a `bigint` or a `rawJson`. */
export type NewEvent = Omit<Schemas["Draft"], "deliver_at"> & { deliver_at?: Date | string | null };

interface Payload<Data> {
  /** As `JSON.parse` gives it, but an integer that a `number` cannot be trusted with is a `bigint`. */
  data: Data;
  /** The publisher's JSON text, digit for digit. */
  data_json: string;
}

/** An event as it is received. `Data` is your claim about it: nothing checks that. */
export type PomboEvent<Data = unknown> = Omit<Schemas["Envelope"], "data"> & Payload<Data>;

/** An event of the account stream, which has only these fields. */
export type StreamEvent<Data = unknown> = Pick<
  PomboEvent,
  "event_id" | "type" | "source" | "time" | "seat" | "erased"
> &
  Payload<Data>;

/** An event under a lease, which `receipt` names. `max_attempts` is null if the subscription has no limit. */
export type Message<Data = unknown> = Omit<Schemas["PulledMessage"], "data"> &
  Required<Pick<Schemas["Pulled"], "lease_seconds" | "max_attempts">> &
  Payload<Data>;

export type Published = Omit<Schemas["Accepted"], "index">;
export type Receipt = Schemas["Receipt"];
export type NewSubscription = Schemas["NewSpec"];
export type Subscription = Schemas["Subscription"];
export type SubscriptionPatch = Schemas["SubscriptionPatch"];
export type Customer = Schemas["Customer"];
export type CustomerToken = Schemas["IssuedToken"];
export type Ticket = Schemas["IssuedTicket"];
