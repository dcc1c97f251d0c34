/** The account stream, followed across dropped connections and expired tickets. */

import { type Connection, pauseSeconds, queryString, refusal } from "./base/connection.js";
import { describe, isPassing, PomboError } from "./base/error.js";
import * as json from "./base/json.js";
import { onAbort, sleep, within } from "./base/time.js";
import type { Schemas, StreamEvent, Ticket } from "./types.js";

const SILENCE_SECONDS = 45; // three missed keep-alives
const MEDIA_TYPE = "text/event-stream";

export interface StreamOptions extends Pick<Schemas["NewTicket"], "types" | "customer" | "seat"> {
  /** Start just after this event, or after a stream's `lastEventId`. By default, start at the present. */
  lastEventId?: string | undefined;
  /** Closes the stream. */
  signal?: AbortSignal | undefined;
}

/** Every event stored after it opened, once and in order. Leaving a `for await` loop closes it. */
export interface Stream<Data = unknown> extends AsyncIterable<StreamEvent<Data>> {
  /** Where a later stream would go on: just after the last event that this one gave. */
  readonly lastEventId: string;
  /** Drops the connection, and ends a loop over it. */
  close(): void;
}

type Block = Partial<Record<"id" | "event" | "data", string>>;

function parseBlock(text: string): Block {
  const fields = text.split("\n").map((line) => /^(\w+): ?(.*)$/s.exec(line)?.slice(1) ?? []);
  return Object.fromEntries(fields.filter((field) => field.length > 0)) as Block;
}

function parseEvent(text: string): StreamEvent {
  const { id, type, source, occurredAt, seatUid, payload, erased } = json.parse(text) as Record<
    string,
    unknown
  >;
  const [seat, data_json] = [seatUid === null ? {} : { seat: seatUid }, json.member(text, "payload")];
  const head = { event_id: id, type, source, time: occurredAt, ...seat, ...(erased ? { erased } : {}) };
  return { ...head, data: payload, data_json } as StreamEvent;
}

class Follower implements Stream {
  lastEventId: string;
  readonly #connection: Connection;
  readonly #wantedTicket: Schemas["NewTicket"];
  readonly #closed = new AbortController();
  readonly #forgetSignal: () => void;
  readonly #events = this.#follow();
  #ticket: string | undefined;

  constructor(connection: Connection, { lastEventId = "", signal, ...wantedTicket }: StreamOptions) {
    this.lastEventId = lastEventId;
    this.#connection = connection;
    this.#wantedTicket = wantedTicket;
    this.#forgetSignal = onAbort(signal, () => {
      this.#closed.abort();
    });
  }

  async open(): Promise<void> {
    await this.#events.next();
  }

  close(): void {
    this.#forgetSignal();
    this.#closed.abort();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<StreamEvent, void> {
    for await (const event of this.#events) if (event) yield event;
  }

  /** Yields null each time that it has connected. */
  async *#follow(): AsyncGenerator<StreamEvent | null, void> {
    const { signal } = this.#closed;
    let [hasOpened, failures] = [false, 0];
    try {
      for (;;) {
        const hadTicket = this.#ticket !== undefined;
        let failure: unknown;
        try {
          for await (const event of this.#read()) {
            [hasOpened, failures] = [true, 0];
            yield event;
          }
          // The API answers a passing fault with a stream that ends at once.
          if (!hasOpened)
            throw new PomboError("service_unavailable", "the stream did not open", { status: 503 });
        } catch (error) {
          failure = error;
        }
        if (signal.aborted) return;
        if (hadTicket && failure instanceof PomboError && failure.status === 401) {
          this.#ticket = undefined; // it has expired; a revoked key fails to make the next
          continue;
        }
        // The call for the first ticket has had its retries.
        const mayRetry = hasOpened || (this.#ticket !== undefined && failures < this.#connection.retries);
        if (failure) {
          if (!(mayRetry && isPassing(failure))) throw failure as Error;
          this.#connection.logger.warn(`pombo: waiting for Pombo: ${describe(failure)}`);
        }
        await sleep(pauseSeconds(failure, failures++), signal);
      }
    } finally {
      this.close();
    }
  }

  async *#read(): AsyncGenerator<StreamEvent | null, void> {
    const { signal } = this.#closed;
    const call = { body: this.#wantedTicket, signal };
    this.#ticket ??= (await this.#connection.call<Ticket>("POST", "/tickets", call)).ticket;
    let rest = "";
    for await (const chunk of this.#chunks(
      queryString({ ticket: this.#ticket, last_event_id: this.lastEventId }),
    )) {
      const blocks = (rest + chunk).split("\n\n");
      rest = blocks.pop() ?? "";
      for (const { id, event, data = "" } of blocks.map(parseBlock)) {
        signal.throwIfAborted();
        if (event === "reset") {
          const message = `${JSON.stringify(this.lastEventId)} is not kept in this workspace: start from the present`;
          throw new PomboError("stream_reset", message, { status: 404 });
        }
        if (id === undefined) continue;
        this.lastEventId = id;
        yield event === "event" ? parseEvent(data) : null;
      }
    }
  }

  /** One connection's text. Only the time spent waiting for it counts as silence, not the reader's. */
  async *#chunks(query: string): AsyncGenerator<string, void> {
    const connection = this.#connection;
    const request = new AbortController();
    const forget = onAbort(this.#closed.signal, () => {
      request.abort();
    });
    const patiently = <T>(work: Promise<T>): Promise<T> =>
      within(SILENCE_SECONDS, request, work).catch((cause: unknown) => {
        throw connection.unreachable(cause);
      });
    try {
      const url = `${connection.url}/accounts/${connection.workspace}/events${query}`;
      const options = {
        headers: { accept: MEDIA_TYPE },
        redirect: "manual",
        signal: request.signal,
      } as const;
      const response = await patiently(fetch(url, options));
      if (!response.ok || !response.body || !response.headers.get("content-type")?.startsWith(MEDIA_TYPE)) {
        throw refusal(response, await patiently(response.text()));
      }
      const [reader, decoder] = [
        (response.body as ReadableStream<Uint8Array>).getReader(),
        new TextDecoder(),
      ];
      for (;;) {
        const { done, value } = await patiently(reader.read());
        if (done) return;
        yield decoder.decode(value, { stream: true });
      }
    } finally {
      forget();
      request.abort();
    }
  }
}

export async function openStream(connection: Connection, options: StreamOptions): Promise<Stream> {
  const stream = new Follower(connection, options);
  await stream.open();
  options.signal?.throwIfAborted();
  return stream;
}
