/** Waits and deadlines. All are in seconds. */

const LONGEST_TIMER_MS = 2 ** 31 - 1; // a longer timer would fire at once
const callbacksOf = new WeakMap<AbortSignal, Set<() => void>>();

/** On a clock that never jumps. */
export function now(): number {
  return performance.now() / 1000;
}

/** Calls `callback` after `seconds`, which may be infinite. Returns what cancels that. */
export function after(seconds: number, callback: () => void): () => void {
  const timer = setTimeout(callback, Math.min(Math.max(seconds, 0) * 1000, LONGEST_TIMER_MS));
  return () => {
    clearTimeout(timer);
  };
}

/**
 * Calls `callback` once the signal is aborted, if it already is too. Returns what cancels that.
 * A signal gets one listener however many calls share it: Node.js warns of a leak at eleven.
 */
export function onAbort(signal: AbortSignal | undefined, callback: () => void): () => void {
  if (signal?.aborted) callback();
  if (!signal || signal.aborted) return () => undefined;
  const callbacks = callbacksOf.get(signal) ?? new Set();
  if (!callbacksOf.has(signal)) {
    callbacksOf.set(signal, callbacks);
    signal.addEventListener("abort", () => {
      for (const each of callbacks) each();
    });
  }
  callbacks.add(callback);
  return () => callbacks.delete(callback);
}

/** Ends early, and quietly, when the signal is aborted. */
export async function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  const cancels: (() => void)[] = [];
  await new Promise<void>((resolve) => cancels.push(after(seconds, resolve), onAbort(signal, resolve)));
  for (const cancel of cancels) cancel();
}

/** Awaits `work`, and aborts the controller if that takes longer than `seconds`. */
export async function within<T>(seconds: number, controller: AbortController, work: Promise<T>): Promise<T> {
  const cancel = after(seconds, () => {
    controller.abort(new DOMException(`nothing came for ${Number(seconds.toFixed(1))} s`, "TimeoutError"));
  });
  try {
    return await work;
  } finally {
    cancel();
  }
}

/** Runs `work` with a signal that is aborted after `seconds`, or with `outer`. */
export async function withDeadline<T>(
  seconds: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const cancel = onAbort(outer, () => {
    controller.abort(outer?.reason);
  });
  try {
    return await within(seconds, controller, work(controller.signal));
  } finally {
    cancel();
  }
}
