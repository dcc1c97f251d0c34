// The OpenAPI document, and ways around it.

import { html } from "../base/preact.js";
import { createStore } from "../base/store.js";

/** `{data}` or `{error}`, once it is known. */
export const reference = createStore({});

export async function loadReference() {
  try {
    const response = await fetch("/openapi.json");
    if (!response.ok) throw new Error(response.statusText);
    reference.set({ data: await response.json() });
  } catch {
    reference.set({ error: new Error("The API's description could not be loaded.") });
  }
}

function flatten(items, more) {
  return Object.entries(items ?? {}).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method: method.toUpperCase(), operationId: path, ...operation, ...more })),
  );
}

/** Each has its `path`, `method` and `tag`. The requests that Pombo itself sends are `isWebhook`. */
export function operations() {
  const { paths, webhooks } = reference.get().data;
  const all = [...flatten(paths), ...flatten(webhooks, { tags: ["webhooks"], isWebhook: true })];
  return all.map((each) => ({ ...each, tag: each.tags[0].replaceAll(" ", "-") }));
}

/** The schema itself, in place of a reference to it. */
export function resolve({ $ref, ...rest } = {}) {
  return $ref ? { ...reference.get().data.components.schemas[$ref.split("/").at(-1)], ...rest } : rest;
}

/** A description, whose only markup is `code`. */
export const Prose = ({ text = "" }) => text.split("`").map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));
