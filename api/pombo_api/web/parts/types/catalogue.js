// The catalogue, whole, for the fields that offer its types.

import { useLoad } from "../../base/load.js";
import { useSession } from "../../base/session.js";

const MAX_PAGES = 10; // which hold as many types as may be declared

export const selects = (pattern, type) => pattern === type || (pattern.endsWith("*") && type.startsWith(pattern.slice(0, -1)));

async function readAll({ read }, declared) {
  const types = [];
  let cursor;
  for (let pages = 0; pages < MAX_PAGES && cursor !== null; pages++) {
    const page = await read("/types", { declared: String(declared), cursor });
    types.push(...page.types);
    cursor = page.next_cursor;
  }
  return { types, isWhole: cursor === null };
}

/** `{types, isWhole}` of the declared types, or of those that were only published. It is empty until it is read. */
export function useCatalogue({ declared = true } = {}) {
  const session = useSession();
  const nothing = { types: [], isWhole: true };
  // Those that were only published are not shown to a customer.
  const { data } = useLoad(() => (declared || session.seesCustomers ? readAll(session, declared) : nothing), [declared]);
  return data ?? { types: [], isWhole: false };
}
