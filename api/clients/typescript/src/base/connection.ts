/** Calls to one workspace: where they go, what their failures mean, and which are tried again. */

import type { Schemas } from "../types.js";
import { describe, isPassing, PomboError } from "./error.js";
import * as json from "./json.js";
import { sleep, withDeadline } from "./time.js";

const MAX_RETRY_AFTER_SECONDS = 120;

export interface Logger {
  warn(message: string): void;
  error(message: string, error: unknown): void;
}

export interface ConnectionOptions {
  /** By default `POMBO_URL`. */
  url?: string | undefined;
  /** By default `POMBO_WORKSPACE`. */
  workspace?: string | undefined;
  /** A secret key or a customer's token; by default `POMBO_API_KEY`. */
  apiKey?: string | undefined;
  /** For each try of a call; 30 by default. */
  timeoutSeconds?: number | undefined;
  /** How many more times a failed call may be sent; 5 by default. */
  retries?: number | undefined;
  /** Is told of outages and of handlers that fail; `console` by default. */
  logger?: Logger | undefined;
}

export interface CallOptions {
  /** Ends the call and its retries, which then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

interface Call extends CallOptions {
  /** A string is JSON text already. */
  body?: object | string;
  /** If false, and there is no key, it is sent again only if it surely did nothing. */
  repeatable?: boolean;
  idempotencyKey?: string | undefined;
  traceparent?: string | undefined;
  /** How long the API may rightly take, besides the timeout. */
  waitSeconds?: number | undefined;
}

/** Text as one segment of a path. */
export function segment(text: string): string {
  if (typeof text !== "string") throw new TypeError(`an id must be a string, not ${typeof text}`);
  // However they are escaped, `fetch` resolves the dots, and the call would reach another route.
  if (/^\.{0,2}$/.test(text)) throw new PomboError("invalid_id", `a URL cannot hold the id "${text}"`);
  return encodeURIComponent(text);
}

export type Query = Record<string, string | number | Date | null | undefined>;

export function queryString(query: Query): string {
  const given = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value != null) given.set(name, value instanceof Date ? value.toISOString() : String(value));
  }
  return `?${given.toString()}`;
}

/** The wait after a failure, with `failures` others just before it. */
export function pauseSeconds(error: unknown, failures: number): number {
  const asked = error instanceof PomboError ? (error.retryAfterSeconds ?? 0) : 0;
  return Math.max(Math.min(0.25 * 2 ** failures, 5), asked) * (1 + Math.random() / 5);
}

function objectIn(text: string): object | undefined {
  try {
    return text.startsWith("{") ? (JSON.parse(text) as object) : undefined;
  } catch {
    return undefined;
  }
}

export function refusal({ status, headers }: Response, text: string): PomboError {
  const { error } = (objectIn(text) ?? {}) as { error?: Partial<Schemas["ErrorDetail"]> | null };
  const retryAfter = headers.get("retry-after") ?? "";
  const details = { status, retryAfterSeconds: /^\d+$/.test(retryAfter) ? Number(retryAfter) : undefined };
  return typeof error?.code === "string" && typeof error.message === "string"
    ? new PomboError(error.code, error.message, { ...details, requestId: error.request_id })
    : new PomboError(
        "unexpected_answer",
        `status ${status} came from something other than Pombo's API`,
        details,
      );
}

/** What `fetch` wraps: one error, or one for each address of the host. */
function causesOf(error: unknown): Partial<NodeJS.ErrnoException>[] {
  const { cause, errors } = error as Partial<AggregateError>;
  if (errors?.length) return errors.flatMap(causesOf);
  return cause ? causesOf(cause) : [error as Error];
}

function didNothing(error: PomboError): boolean {
  if (error.code !== "connection_failed") return error.status === 429;
  return causesOf(error).every(
    ({ syscall, code }) =>
      syscall === "connect" || syscall === "getaddrinfo" || code === "UND_ERR_CONNECT_TIMEOUT",
  );
}

function setting(given: string | undefined, option: string, variable: string): string {
  const value = (given ?? process.env[variable] ?? "").trim();
  if (!value) throw new TypeError(`give the option ${option}, or set ${variable}`);
  if (option !== "url" && !/^[!-~]+$/.test(value)) {
    throw new TypeError(`${option} (${variable}) holds a character that it cannot have`);
  }
  return value;
}

function baseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new TypeError("url (POMBO_URL) must be a URL that starts with http:// or https://");
  }
  if (url.username || url.password || url.search || url.hash) {
    throw new TypeError("url (POMBO_URL) cannot have a user, a password, a query or a fragment");
  }
  return url;
}

export class Connection {
  /** Without a slash at its end. */
  readonly url: string;
  /** As a segment of a path. */
  readonly workspace: string;
  readonly retries: number;
  readonly logger: Logger;
  readonly #authorization: string;
  readonly #timeoutSeconds: number;

  constructor({
    url,
    workspace,
    apiKey,
    timeoutSeconds = 30,
    retries = 5,
    logger = console,
  }: ConnectionOptions) {
    if (!(timeoutSeconds > 0)) throw new RangeError("timeoutSeconds must be more than 0");
    if (!(retries >= 0)) throw new RangeError("retries must be 0 or more");
    this.url = baseUrl(setting(url, "url", "POMBO_URL")).href.replace(/\/+$/, "");
    this.workspace = segment(setting(workspace, "workspace", "POMBO_WORKSPACE"));
    this.retries = retries;
    this.logger = logger;
    this.#authorization = `Bearer ${setting(apiKey, "apiKey", "POMBO_API_KEY")}`;
    this.#timeoutSeconds = timeoutSeconds;
  }

  unreachable(cause: unknown): PomboError {
    const reasons = causesOf(cause).map(({ message }) => message);
    const message = `no answer from ${new URL(this.url).host}: ${reasons.join("; ")}`;
    return new PomboError("connection_failed", message, { status: 503, cause });
  }

  /** The answer, which must hold no event's data: for that there is `text`. */
  async call<Answer>(method: string, path: string, call: Call = {}): Promise<Answer> {
    return JSON.parse(await this.text(method, path, call)) as Answer;
  }

  /** The items of a list, a page at a time. Only a missing cursor ends it: a page may be short, or empty. */
  async *pages<Item>(
    path: string,
    field: string,
    query: Query,
    { signal }: CallOptions,
  ): AsyncGenerator<Item, void> {
    let cursor: string | null = null;
    do {
      const target: string = path + queryString({ ...query, limit: 100, cursor });
      const page = await this.call<Record<string, unknown>>("GET", target, { signal });
      yield* page[field] as Item[];
      cursor = page.next_cursor as string | null;
    } while (cursor);
  }

  /** The answer's body: a valid JSON object, or nothing after a 204. */
  async text(method: string, path: string, call: Call = {}): Promise<string> {
    const { body, idempotencyKey, signal } = call;
    const headers = new Headers({ authorization: this.#authorization, "content-type": "application/json" });
    if (idempotencyKey !== undefined) {
      if (!/^[!-~]([ -~]*[!-~])?$/.test(idempotencyKey)) {
        const rule = "idempotencyKey is sent as a header: use printable ASCII, with no space at either end";
        throw new PomboError("invalid_idempotency_key", rule);
      }
      headers.set("idempotency-key", idempotencyKey);
    }
    // One that no header can hold is malformed, and the API would ignore it too.
    const traceparent = call.traceparent?.trim();
    if (traceparent && /^[ -~]+$/.test(traceparent)) headers.set("traceparent", traceparent);
    const request = { method, headers, body: typeof body === "object" ? json.stringify(body) : body };
    const repeatable = call.repeatable !== false || idempotencyKey !== undefined;
    for (let failures = 0; ; failures++) {
      const outcome = await this.#send(path, request, call);
      if (typeof outcome === "string") return outcome;
      signal?.throwIfAborted();
      if (
        failures >= this.retries ||
        !(isPassing(outcome) && (repeatable || didNothing(outcome))) ||
        outcome.code === "events_disabled" ||
        (outcome.retryAfterSeconds ?? 0) > MAX_RETRY_AFTER_SECONDS
      ) {
        throw outcome;
      }
      const pause = pauseSeconds(outcome, failures);
      if (pause >= 1) this.logger.warn(`pombo: trying again in ${pause.toFixed(1)} s: ${describe(outcome)}`);
      await sleep(pause, signal);
    }
  }

  async #send(path: string, request: RequestInit, call: Call): Promise<string | PomboError> {
    const url = `${this.url}/v1/workspaces/${this.workspace}${path}`;
    try {
      return await withDeadline(
        this.#timeoutSeconds + (call.waitSeconds ?? 0),
        call.signal,
        async (signal) => {
          // Following a redirect would turn a POST into a GET, whose success would pass for the call's.
          const response = await fetch(url, { ...request, redirect: "manual", signal });
          const text = await response.text();
          return response.status === 204 || (response.ok && objectIn(text)) ? text : refusal(response, text);
        },
      );
    } catch (cause) {
      call.signal?.throwIfAborted();
      return this.unreachable(cause);
    }
  }
}
