// What the subscriptions are called, for the panels that get only their ids.

let names = new Map();
const listeners = [];

/** The id stands in for a name that is missing, or that this key may not read. */
export const nameOf = (id) => names.get(id) || id;

/** `listener` gets the ids of all subscriptions whenever they have been listed. */
export const onNames = (listener) => listeners.push(listener);

export function learnNames(subscriptions) {
  names = new Map(subscriptions.map((each) => [each.subscription_id, each.name]));
  for (const listener of listeners) listener([...names.keys()]);
}
