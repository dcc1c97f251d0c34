import type { Receipt } from "../types.js";

// In the global registry, since a program may load both the ES modules and the CommonJS copy.
const BRAND = Symbol.for("pombo.error");

interface Details {
  status?: number;
  requestId?: string;
  retryAfterSeconds?: number;
  cause?: unknown;
}

/** A refused or failed call, or a rejected event. `code` is stable, and `message` says what to change. */
export class PomboError extends Error {
  readonly code: string;
  readonly status: number;
  readonly requestId: string | undefined;
  readonly retryAfterSeconds: number | undefined;
  /** If `publishMany` failed: the events that it had settled. Any other may or may not be published. */
  declare receipt?: Receipt;

  constructor(code: string, message: string, details: Details = {}) {
    super(message, "cause" in details ? { cause: details.cause } : {});
    this.code = code;
    this.status = details.status ?? (code === "payload_too_large" ? 413 : 400);
    this.requestId = details.requestId;
    this.retryAfterSeconds = details.retryAfterSeconds;
  }

  static {
    Object.defineProperty(this.prototype, BRAND, { value: true });
    Object.defineProperty(this.prototype, "name", {
      value: "PomboError",
      writable: true,
      configurable: true,
    });
    Object.defineProperty(this, Symbol.hasInstance, {
      value(this: unknown, value: unknown): boolean {
        if (this !== PomboError) return Function.prototype[Symbol.hasInstance].call(this, value);
        return typeof value === "object" && value !== null && BRAND in value;
      },
    });
  }
}

/** Whether the same call may work later. */
export function isPassing(error: unknown): boolean {
  return error instanceof PomboError && (error.status === 429 || error.status >= 500);
}

/** One line for a log. */
export function describe(error: unknown): string {
  return error instanceof PomboError ? `${error.code}: ${error.message}` : String(error);
}
