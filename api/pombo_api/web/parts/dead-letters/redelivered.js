// A rewind or a resend delivers an event and leaves its dead letter. Only the event's own history tells of that.

import { useLoad } from "../../base/load.js";
import { useRef } from "../../base/preact.js";
import { useSession } from "../../base/session.js";

const RECHECKS_OF_A_ROUND = 2;

export const keyOf = ({ event_id, subscription_id, dead_at }) => `${event_id} ${subscription_id} ${dead_at}`;

async function wasDelivered({ read }, { event_id, subscription_id, dead_at }) {
  try {
    const { deliveries } = await read(`/events/${event_id}`);
    const attempts = deliveries.find((each) => each.subscription_id === subscription_id)?.attempts ?? [];
    return attempts.some(({ at, error }) => !error && at >= dead_at);
  } catch (problem) {
    if ([403, 404].includes(problem.status)) return false;
    throw problem;
  }
}

/**
 * Those of `letters` that were delivered after they died. Each is looked up when it appears, and after that a few in
 * turn. A rewind delivers many, so when one turns out delivered, all are looked up again.
 */
export function useRedelivered(letters) {
  const session = useSession();
  const checks = useRef(new Map());
  const keys = letters.map(keyOf);
  const checkOf = (letter) => checks.current.get(keyOf(letter));

  async function checkAll(some) {
    for (const letter of some) {
      checks.current.set(keyOf(letter), { at: Date.now(), delivered: await wasDelivered(session, letter) });
    }
  }
  async function round() {
    checks.current = new Map([...checks.current].filter(([key]) => keys.includes(key)));
    const open = letters.filter((each) => checkOf(each)?.delivered === false).sort((a, b) => checkOf(a).at - checkOf(b).at);
    const stalest = open.splice(0, RECHECKS_OF_A_ROUND);
    await checkAll([...letters.filter((each) => !checkOf(each)), ...stalest]);
    if (stalest.some((each) => checkOf(each)?.delivered)) await checkAll(open);
  }
  useLoad(round, keys, { seconds: 4 });
  return letters.filter((each) => checkOf(each)?.delivered);
}
