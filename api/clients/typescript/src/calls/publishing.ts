/** Publishing any number of events, in order, in calls that the API takes. */

import { randomUUID } from "node:crypto";

import type { CallOptions, Connection } from "../base/connection.js";
import { PomboError } from "../base/error.js";
import * as json from "../base/json.js";
import type { NewEvent, Receipt } from "../types.js";

const MAX_EVENTS = 100;
const MAX_EVENT_BYTES = 50_000; // above every tier's limit, and a hundred of them fit in a body

export interface PublishOptions extends CallOptions {
  /** The W3C Trace Context header of the caller's span. It travels beside the events. */
  traceparent?: string | undefined;
}

interface Draft {
  place: number;
  text: string;
  hasOwnKey: boolean;
}

/** Rejects here whatever would make the API refuse the whole call. */
function draft(event: unknown, place: number, addKeys: boolean): Draft | PomboError {
  if (typeof event !== "object" || event === null || Array.isArray(event)) {
    return new PomboError("invalid_event", "an event must be an object, with type and data");
  }
  const fields: Record<string, unknown> = { ...event };
  if (fields.source !== undefined || fields.tenant !== undefined) {
    return new PomboError("unknown_field", "leave out source and tenant: they come from the key");
  }
  const hasOwnKey = fields.idempotency_key != null;
  if (addKeys && !hasOwnKey) fields.idempotency_key = randomUUID();
  let text;
  try {
    text = json.stringify(fields);
  } catch (error) {
    const cause = error instanceof Error ? error.message : String(error);
    return new PomboError("invalid_event", `the event cannot be sent as JSON: ${cause}`);
  }
  const size = Buffer.byteLength(text);
  if (size > MAX_EVENT_BYTES) {
    return new PomboError("payload_too_large", `the event is ${size} bytes, more than any tier takes`);
  }
  return { place, text, hasOwnKey };
}

type Events = Iterable<NewEvent> | AsyncIterable<NewEvent>;

/** An array is read at once: a caller that does not wait may empty it, or change its events, for the next call. */
async function* drafts(events: Events, addKeys: boolean): AsyncGenerator<Draft | PomboError, void> {
  if (Array.isArray(events)) {
    yield* Array.from(events, (event, place) => draft(event, place, addKeys));
  } else {
    let place = 0;
    for await (const event of events) yield draft(event, place++, addKeys);
  }
}

export async function publishMany(
  connection: Connection,
  events: Events,
  addKeys: boolean,
  { signal, traceparent }: PublishOptions,
): Promise<Receipt> {
  const whole: Receipt = { accepted: [], rejected: [] };

  async function send(batch: Draft[]): Promise<void> {
    const body = `{"events":[${batch.map(({ text }) => text).join(",")}]}`;
    const repeatable = addKeys || batch.every(({ hasOwnKey }) => hasOwnKey);
    const call = { body, repeatable, signal, traceparent };
    const receipt = await connection.call<Partial<Receipt>>("POST", "/events", call);
    const accepted = new Map(receipt.accepted?.map((each) => [each.index, each]));
    const rejected = new Map(receipt.rejected?.map((each) => [each.index, each]));
    for (const [at, { place, hasOwnKey }] of batch.entries()) {
      const [yes, no] = [accepted.get(at), rejected.get(at)];
      // A repeat of a key that was added here is this call's own retry.
      if (yes) whole.accepted.push({ ...yes, index: place, duplicate: yes.duplicate && hasOwnKey });
      else if (no) whole.rejected.push({ ...no, index: place });
      else throw new PomboError("unexpected_answer", "the answer is not Pombo's receipt", { status: 502 });
    }
  }

  try {
    const batch: Draft[] = [];
    let place = 0;
    for await (const made of drafts(events, addKeys)) {
      if (made instanceof PomboError) {
        const code = made.code as Receipt["rejected"][number]["code"];
        whole.rejected.push({ index: place, code, message: made.message });
      } else if (batch.push(made) === MAX_EVENTS) {
        await send(batch.splice(0));
      }
      place++;
    }
    if (batch.length > 0) await send(batch);
    return whole;
  } catch (error) {
    if (error instanceof PomboError) error.receipt = whole;
    throw error;
  } finally {
    whole.rejected.sort((one, other) => one.index - other.index);
  }
}
