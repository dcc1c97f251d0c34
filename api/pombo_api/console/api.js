// Calls to the workspace's routes.

import { parse } from "./json.js";
import { session, signOut } from "./session.js";

const READ_TIMEOUT_MS = 15_000;
// A bulk replay answers only when it is done.
const WRITE_TIMEOUT_MS = 300_000;

/** Its message is a sentence for the user. `status` is 0 when no answer came. */
class ApiError extends Error {
  constructor(message, status = 0, retryAfterSeconds = 0) {
    super(`${message[0].toUpperCase()}${message.slice(1)}.`);
    this.status = status;
    this.retryAfterSeconds = retryAfterSeconds;
    this.lacksPermission = status === 403 && message.includes("lacks the permission");
  }
}

/** `fields` are a GET's query, or else the body. Events' data in the answer is JSON text. Throws `ApiError`. */
export async function request({ workspace, key }, method, path, fields = {}) {
  const reading = method === "GET";
  const query = reading ? `${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}` : "";
  let response, text;
  try {
    response = await fetch(`/v1/workspaces/${workspace}${path}${query && "?"}${query}`, {
      method,
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json" },
      body: method === "POST" ? JSON.stringify(fields) : undefined,
      cache: "no-store",
      signal: AbortSignal.timeout(reading ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS),
    });
    text = await response.text();
  } catch {
    throw new ApiError("Pombo is not answering");
  }
  const answer = response.headers.get("content-type") === "application/json" ? parse(text) : null;
  if (response.ok) return answer;
  const message = answer?.error?.message ?? `the server answered ${response.status}`;
  throw new ApiError(message, response.status, Number(response.headers.get("retry-after")) || 0);
}

/** `request` with this tab's key. A key that has stopped working signs the tab out. */
export async function call(method, path, fields) {
  try {
    return await request(session, method, path, fields);
  } catch (error) {
    if (error.status === 401) signOut("The key has stopped working. Sign in with another.");
    throw error;
  }
}
