// The workspace's counters as this tab has seen them, and the rates between them.

import { useLoad } from "../../base/load.js";
import { useSession } from "../../base/session.js";
import { createStore } from "../../base/store.js";

const KEPT_MS = 600_000;
const THROUGHPUT_WINDOW_MS = 5000;
const DEAD_WINDOW_MS = 20_000;
const TREND_WINDOW_MS = 30_000;
const MIN_STEP_MS = 1000;

/** Oldest first. Each has `at`, and either `error`, or `stats` and the fields of the plots. */
export const samples = createStore([]);

/** A counter's change a second, over about `windowMs`. Undefined for the first sample. */
function rate(earlier, { at, stats }, counter, windowMs) {
  const known = earlier.filter((each) => each.stats && each.at <= at - MIN_STEP_MS);
  const base = known.find((each) => each.at >= at - windowMs) ?? known.at(-1);
  return base && ((stats[counter] - base.stats[counter]) * 1000) / (at - base.at);
}

function withRates(earlier, sample) {
  // A total falls when a subscription is deleted.
  const growth = (counter, windowMs, seconds) => {
    const change = rate(earlier, sample, counter, windowMs);
    return change && Math.max(0, change) * seconds;
  };
  return {
    ...sample,
    depth: sample.stats.depth,
    depthChange: rate(earlier, sample, "depth", TREND_WINDOW_MS),
    published: growth("published", THROUGHPUT_WINDOW_MS, 1),
    delivered: growth("completed", THROUGHPUT_WINDOW_MS, 1),
    dead: growth("dlq_inflow", DEAD_WINDOW_MS, 60),
  };
}

function add(outcome) {
  const sample = { at: Date.now(), ...outcome };
  const kept = samples.get().filter(({ at }) => at > sample.at - KEPT_MS);
  samples.set([...kept, sample.stats ? withRates(kept, sample) : sample]);
}

/** Runs behind every view, and in a hidden tab, so that the plots have no hole and a lost server is noticed. */
export function Sampler() {
  const { read } = useSession();
  async function sample() {
    try {
      add({ stats: await read("/stats") });
    } catch (error) {
      add({ error });
      throw error;
    }
  }
  useLoad(sample, [], { seconds: 2, whileHidden: true });
  return null;
}
