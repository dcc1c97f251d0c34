// Throughput, depth and DLQ inflow, plotted from the counters that this tab has seen.

import { call } from "./api.js";
import { $, notify } from "./dom.js";
import { duration, number } from "./format.js";
import { plot } from "./plot.js";
import { poll } from "./poll.js";

const KEPT_MS = 600_000;
const THROUGHPUT_WINDOW_MS = 5000;
const DLQ_WINDOW_MS = 20_000;
const WORRYING_LAG_SECONDS = 10;

/** A counter's growth a second up to `point`, over about `windowMs`. Undefined for the first point. */
function rate(earlier, point, counter, windowMs) {
  const known = earlier.filter(({ stats }) => stats);
  const base = known.find(({ at }) => at >= point.at - windowMs) ?? known.at(-1);
  if (!base || base.at >= point.at) return undefined;
  return (Math.max(0, point.stats[counter] - base.stats[counter]) * 1000) / (point.at - base.at);
}

function depthNote({ depth, oldest_pending_age_seconds: age, scheduled }) {
  const waiting = depth ? `oldest ${duration(age)}` : "nothing waiting";
  return scheduled ? `${waiting} · ${number(scheduled)} scheduled` : waiting;
}

/** Stopped processors leave depth at 0, so the plots alone would look healthy. */
function lagWarning(seconds) {
  if (seconds === null) return "Kafka is out of reach.";
  if (seconds < WORRYING_LAG_SECONDS) return "";
  return `Accepted events have waited ${duration(seconds)} to be stored. Are the processors running?`;
}

export function startStats() {
  const throughput = plot("Throughput", [
    { field: "published", label: "published/s", tone: "accent" },
    { field: "delivered", label: "delivered/s", tone: "good" },
  ]);
  const depth = plot("Depth", [{ field: "depth", label: "pending", tone: "warning" }]);
  const inflow = plot("DLQ inflow", [{ field: "dead", label: "dead letters/min", tone: "bad" }]);
  const [cards, notice, lag] = [$("#stats .plots"), $("#stats .notice"), $("#lag")];
  cards.append(throughput, depth, inflow);
  let points = [];

  function add(point) {
    points = [...points.filter(({ at }) => at > point.at - KEPT_MS), point];
    const { stats } = point;
    throughput.draw(points, stats && `${number(stats.published)} events in all`);
    depth.draw(points, stats && depthNote(stats));
    inflow.draw(points, stats && `${number(stats.dlq_inflow)} in all · ${number(stats.retry_rate * 100)}% retries`);
    notify(lag, stats && lagWarning(stats.intake_lag_seconds));
  }

  async function load() {
    try {
      return await call("GET", "/stats");
    } catch (error) {
      cards.hidden = error.lacksPermission;
      add({ at: Date.now() });
      throw error;
    }
  }

  function show(stats) {
    const point = { at: Date.now(), stats, depth: stats.depth };
    point.published = rate(points, point, "published", THROUGHPUT_WINDOW_MS);
    point.delivered = rate(points, point, "completed", THROUGHPUT_WINDOW_MS);
    const dead = rate(points, point, "dlq_inflow", DLQ_WINDOW_MS);
    if (dead !== undefined) point.dead = dead * 60;
    cards.hidden = false;
    add(point);
  }

  // Also in a hidden tab, so that the plots have no hole when the user comes back.
  poll({ load, show, notice, seconds: 2, wanted: () => true });
}
