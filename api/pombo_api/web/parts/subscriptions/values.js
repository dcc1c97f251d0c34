// Between a subscription and the flat values of its form, which are named by their paths in the request.

import { listed } from "../../base/format.js";
import { difference } from "../../base/patch.js";
import { Problem } from "../../base/problems.js";
import { BROKERS, completeKafka, isBroker } from "./brokers.js";

const COMMON_TEXTS = ["name", "customer", "filter"];
const WEBHOOK_TEXTS = ["delivery.url", "delivery.secret"];
const textsOf = (broker) => broker.texts.map((path) => `delivery.${path}`);
const TEXTS = [...COMMON_TEXTS, ...WEBHOOK_TEXTS, ...Object.values(BROKERS).flatMap(textsOf)];
const OF_INBOXES = ["delivery.lease_seconds"];
const OF_PUSHED = [
  "delivery.timeout_seconds",
  "delivery.max_in_flight",
  "delivery.rate_per_second",
  "delivery.retry.initial_seconds",
  "delivery.retry.max_seconds",
  "delivery.breaker.pause_after_seconds",
];
const OF_BATCHES = ["delivery.batch.max_events", "delivery.batch.max_bytes", "delivery.batch.max_wait_seconds"];
const NUMBERS = ["delivery.retry.max_attempts", ...OF_INBOXES, ...OF_PUSHED, ...OF_BATCHES];
const HIDDEN_VALUE = "••••••";
const MIN_ATTEMPTS_OF_BREAKER = 3;

const at = (object, path) => path.split(".").reduce((part, name) => part?.[name], object);

function put(object, path, value) {
  const names = path.split(".");
  const last = names.pop();
  names.reduce((part, name) => (part[name] ??= {}), object)[last] = value;
}

/** With no subscription, those of a new one. */
export function valuesOf(subscription) {
  const delivery = subscription?.delivery ?? { mode: "webhook", breaker: true };
  return {
    ...Object.fromEntries([...TEXTS, ...NUMBERS].map((path) => [path, String(at(subscription, path) ?? "")])),
    types: subscription?.types.join(", ") ?? "*",
    "delivery.mode": delivery.mode,
    "delivery.ordered": Boolean(delivery.ordered),
    "delivery.breaker": Boolean(delivery.breaker),
    "delivery.batch": Boolean(delivery.batch),
    "delivery.tls": delivery.brokers ? delivery.tls : true,
    "delivery.headers": (delivery.headers ?? []).map((name) => `${name}: ${HIDDEN_VALUE}`).join("\n"),
  };
}

function headersOf(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return Object.fromEntries(lines.map((line) => {
    const [, name, value] = line.match(/^\s*([^:\s]+)\s*:\s*(.*?)\s*$/) ?? [];
    if (!name) throw new Problem("Write each header on a line of its own, as Name: value.", { field: "delivery.headers" });
    return [name, value];
  }));
}

function pathsOf(mode) {
  if (isBroker(mode)) return [...OF_PUSHED, ...textsOf(BROKERS[mode])];
  return mode === "webhook" ? [...OF_PUSHED, ...OF_BATCHES, ...WEBHOOK_TEXTS] : OF_INBOXES;
}

/** The body that creates it. What is left empty takes the API's default. */
export function specOf(values) {
  const mode = values["delivery.mode"];
  const spec = { types: listed(values.types), delivery: { mode, ordered: values["delivery.ordered"], retry: {} } };
  for (const path of [...COMMON_TEXTS, "delivery.retry.max_attempts", ...pathsOf(mode)]) {
    const text = values[path].trim();
    if (text) put(spec, path, NUMBERS.includes(path) ? Number(text) : text);
  }
  if (mode !== "webhook" && !isBroker(mode)) return spec;

  const { delivery } = spec;
  if (mode === "webhook" && !delivery.url) throw new Problem("Enter the address to send events to.", { field: "delivery.url" });
  if (values["delivery.breaker"] && delivery.retry.max_attempts < MIN_ATTEMPTS_OF_BREAKER) {
    const message = `Holding events through an outage needs ${MIN_ATTEMPTS_OF_BREAKER} attempts or more.`;
    throw new Problem(message, { field: "delivery.retry.max_attempts" });
  }
  // Not just absent: a customer's webhook would then get one.
  delivery.breaker = values["delivery.breaker"] ? (delivery.breaker ?? {}) : false;
  if (mode === "kafka") completeKafka(delivery, values);
  if (mode !== "webhook") return spec;

  delivery.headers = headersOf(values["delivery.headers"]);
  delivery.batch = values["delivery.batch"] ? (delivery.batch ?? {}) : undefined;
  return spec;
}

/** A merge patch of only what was edited. */
export function patchOf(initial, values) {
  const patch = difference(specOf(initial), specOf(values));
  if (Object.values(patch.delivery?.headers ?? {}).some((value) => value?.includes(HIDDEN_VALUE[0]))) {
    throw new Problem("Type the whole value of a header that you rename or change.", { field: "delivery.headers" });
  }
  return patch;
}
