/** Checking that a webhook request came from Pombo. */

import { createHmac, timingSafeEqual } from "node:crypto";
import { types } from "node:util";

import { parseEnvelope } from "./base/envelope.js";
import { PomboError } from "./base/error.js";
import * as json from "./base/json.js";
import type { PomboEvent } from "./types.js";

const BATCH_START = '{"events":';

type Body = Uint8Array | ArrayBuffer | string;
type PlainHeaders = Readonly<Record<string, string | readonly string[] | undefined>>;

/** Fetch's `Headers`, Node's `request.headers`, or a plain object whose names may have capitals. */
export type WebhookHeaders = { get(name: string): string | null | undefined } | PlainHeaders;

export interface VerifyOptions {
  /** A request that was signed further from now is refused; 300 by default. */
  toleranceSeconds?: number | undefined;
}

/**
 * The event of a webhook request, given its body exactly as it came. During a rotation's overlap either secret
 * passes. Throws `PomboError` with the code `invalid_signature`, or `TypeError` for the receiver's own mistakes:
 * a parsed body, a `secret` that is none, or a subscription that sends batches.
 */
export function verifyWebhook<Data = unknown>(
  body: Body,
  headers: WebhookHeaders,
  secret: string,
  options: VerifyOptions = {},
): PomboEvent<Data> {
  const text = verified(body, headers, secret, options);
  if (text.startsWith(BATCH_START))
    throw new TypeError("this subscription sends batches: use verifyWebhookBatch");
  return parseEnvelope(text) as PomboEvent<Data>;
}

/**
 * The events of a batched request, in its order. Otherwise as `verifyWebhook`.
 * A request that is no batch gives its one event, so a receiver can be changed before its subscription is.
 */
export function verifyWebhookBatch<Data = unknown>(
  body: Body,
  headers: WebhookHeaders,
  secret: string,
  options: VerifyOptions = {},
): PomboEvent<Data>[] {
  const text = verified(body, headers, secret, options);
  const envelopes = text.startsWith(BATCH_START) ? json.items(json.member(text, "events")) : [text];
  return envelopes.map(parseEnvelope) as PomboEvent<Data>[];
}

function bytesOf(body: unknown): Buffer {
  if (typeof body === "string") return Buffer.from(body);
  if (types.isAnyArrayBuffer(body)) return Buffer.from(body);
  if (ArrayBuffer.isView(body)) return Buffer.from(body.buffer, body.byteOffset, body.byteLength);
  throw new TypeError("give the body as the bytes that came, not parsed: in Express, use express.raw()");
}

function header(headers: WebhookHeaders, name: string): string {
  const value =
    typeof headers.get === "function"
      ? headers.get(name)
      : Object.entries(headers as PlainHeaders).find(([given]) => given.toLowerCase() === name)?.[1];
  return [value ?? []].flat().join(",").trim();
}

function refusal(message: string): PomboError {
  return new PomboError("invalid_signature", message, { status: 401 });
}

function verified(body: Body, headers: WebhookHeaders, secret: unknown, options: VerifyOptions): string {
  const { toleranceSeconds = 300 } = options;
  const [bytes, key] = [bytesOf(body), typeof secret === "string" ? secret.trim() : ""];
  if (!/^whsec_[A-Za-z0-9+/]+=*$/.test(key)) {
    throw new TypeError("secret must be the subscription's signing_secret, which starts with whsec_");
  }
  if (!(toleranceSeconds >= 0)) throw new RangeError("toleranceSeconds must be 0 or more");
  const timestamp = header(headers, "x-event-timestamp");
  if (!/^\d{1,19}$/.test(timestamp)) throw refusal("the header x-event-timestamp is missing or malformed");
  const expected = Buffer.from(
    `v1=${createHmac("sha256", key).update(`${timestamp}.`).update(bytes).digest("hex")}`,
  );
  const matches = ["x-event-signature", "x-event-signature-previous"]
    .map((name) => Buffer.from(header(headers, name)))
    .some((given) => given.length === expected.length && timingSafeEqual(given, expected));
  if (!matches) throw refusal("the signature does not match: check the secret, and pass the body unchanged");
  if (Math.abs(Date.now() / 1000 - Number(timestamp)) > toleranceSeconds) {
    throw refusal(`the request was signed more than ${toleranceSeconds} s from now: check the clock`);
  }
  return bytes.toString();
}
