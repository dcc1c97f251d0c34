/** How many messages a consume loop asks for: as many as its handlers can start soon. */

import type { Message } from "../types.js";

export const SOON_SECONDS = 1; // also keeps a busy loop to a few calls a second, whatever its handler's pace
const MAX_PULL = 100;
const NEWEST_WEIGHT = 0.2;

export function isLastAttempt({ delivery_count, max_attempts }: Message): boolean {
  return max_attempts != null && delivery_count >= max_attempts;
}

/**
 * Starts at one message, and at most doubles from one pull to the next.
 * A crash uses an attempt of every message that is held, so a last attempt is held only if it starts at once.
 */
export class Prefetch {
  readonly #concurrency: number;
  #most = 1;
  #handlerSeconds: number | undefined; // a moving average

  constructor(concurrency: number) {
    this.#concurrency = concurrency;
  }

  size(freeHandlers: number): number {
    const pace = Math.max(this.#handlerSeconds ?? Infinity, 1e-6);
    return Math.min(freeHandlers + Math.floor((this.#concurrency * SOON_SECONDS) / pace), this.#most);
  }

  noteHandled(seconds: number): void {
    const before = this.#handlerSeconds ?? seconds;
    this.#handlerSeconds = before + NEWEST_WEIGHT * (seconds - before);
  }

  startOver(): void {
    this.#most = 1;
  }

  /** Those to hold, and those to release. A released one keeps its place, and so leads a later pull. */
  split(pulled: Message[]): [Message[], Message[]] {
    this.#most = pulled.some(isLastAttempt) ? 1 : Math.min(2 * pulled.length, MAX_PULL);
    const mustGo = (message: Message, at: number): boolean => at > 0 && isLastAttempt(message);
    return [pulled.filter((message, at) => !mustGo(message, at)), pulled.filter(mustGo)];
  }
}
