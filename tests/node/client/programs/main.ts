// Runs the function that the command line names. Its input is on stdin: the client's options, and its arguments.

import { json } from "node:stream/consumers";
import { Pombo, PomboError, type PomboOptions } from "pombo-client";

export const logged: string[] = [];
const logger = { warn: (line: string) => logged.push(line), error: (line: string) => logged.push(line) };

export function print(value: unknown): void {
  console.log(
    JSON.stringify(value ?? null, (_, each: unknown) => (typeof each === "bigint" ? `${each}n` : each)),
  );
}

export function sigterm(): AbortSignal {
  const stop = new AbortController();
  process.once("SIGTERM", () => stop.abort());
  return stop.signal;
}

function shown(error: unknown): object {
  if (!(error instanceof PomboError)) throw error;
  const { code, status, message, requestId, retryAfterSeconds, receipt } = error;
  return { code, status, message, requestId, retryAfterSeconds, receipt };
}

export function main(functions: Record<string, (pombo: Pombo, ...input: never[]) => unknown>): void {
  void json(process.stdin)
    .then((input) => {
      const [options, ...rest] = input as [PomboOptions, ...never[]];
      return functions[process.argv[2] ?? ""]!(new Pombo({ logger, ...options }), ...rest);
    })
    .catch(shown)
    .then(print);
}
