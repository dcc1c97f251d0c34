// One call to a workspace's routes.

import { parse } from "./json.js";
import { refusal, silence } from "./problems.js";

const READ_TIMEOUT_SECONDS = 10;
const WRITE_TIMEOUT_SECONDS = 45;

/** `?a=1`, without the fields that are empty. */
export function queryString(fields = {}) {
  const given = Object.entries(fields).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** Not `crypto.randomUUID`, which a page has only over HTTPS. */
export const newIdempotencyKey = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("");

/** `body` is an object or JSON text. Events' data in the answer is JSON text, and with `asText` all of it is. Throws `Problem`. */
export async function request(credential, method, url, { body, headers, timeoutSeconds, asText = false } = {}) {
  const isWrite = method !== "GET";
  timeoutSeconds ??= isWrite ? WRITE_TIMEOUT_SECONDS : READ_TIMEOUT_SECONDS;
  let response, answer;
  try {
    response = await fetch(url, {
      method,
      headers: { authorization: `Bearer ${credential}`, "content-type": "application/json", ...headers },
      body: typeof body === "object" ? JSON.stringify(body) : body,
      cache: "no-store",
      signal: AbortSignal.timeout(timeoutSeconds * 1000),
    });
    const text = await response.text();
    const isJson = response.headers.get("content-type")?.startsWith("application/json") && text;
    answer = !isJson ? null : asText && response.ok ? text : parse(text);
  } catch {
    throw silence(isWrite);
  }
  if (!response.ok) throw refusal(response, answer?.error, isWrite);
  // A proxy's own page, such as its sign-in form, is not the API's answer.
  if (answer === null && response.status !== 204) throw silence(isWrite);
  return answer;
}
