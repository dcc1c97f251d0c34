// The workspace at a glance: its rates, and what needs attention.

import { counted, duration, number } from "../../base/format.js";
import { useRead } from "../../base/load.js";
import { html } from "../../base/preact.js";
import { useSession } from "../../base/session.js";
import { useStore } from "../../base/store.js";
import { Card, Page } from "../../controls/page.js";
import { Failure, Loading, Notice } from "../../controls/states.js";
import { RefusingSources } from "../sources/health.js";
import { NewSubscriptionLink, SubscriptionList } from "../subscriptions/subscriptions.js";
import { Plot } from "./plot.js";
import { samples } from "./samples.js";

const WORRYING_LAG_SECONDS = 10;

const THROUGHPUT = [
  { field: "published", label: "published/s", tone: "accent" },
  { field: "delivered", label: "delivered/s", tone: "good" },
];
const DEPTH = [{ field: "depth", label: "pending", tone: "warning" }];
const INFLOW = [{ field: "dead", label: "dead letters/min", tone: "bad" }];

function depthNote({ stats: { depth, oldest_pending_age_seconds: age, scheduled }, depthChange }) {
  const aMinute = Math.round(depthChange * 60);
  const trend = depth && aMinute && `${aMinute > 0 ? "up" : "down"} ${number(Math.abs(aMinute))}/min`;
  const parts = [trend, depth ? `oldest ${duration(age)}` : "nothing waiting", scheduled && `${number(scheduled)} scheduled`];
  return parts.filter(Boolean).join(" · ");
}

/** Stopped processors leave depth at 0, so the plots alone would look healthy. */
function Lag({ seconds }) {
  if (seconds === null) return html`<${Notice} tone="bad" title="Kafka is out of reach">Events cannot be published.<//>`;
  if (!(seconds >= WORRYING_LAG_SECONDS)) return null;
  return html`
    <${Notice} tone="warning" title="Accepted events have waited ${duration(seconds)} to be stored">
      Check that the processors are running.
    <//>`;
}

function Plots() {
  const all = useStore(samples);
  const { refresh } = useSession();
  const last = all.at(-1);
  if (!last) return html`<${Card}><${Loading} /><//>`;
  const { stats, error } = last;
  return html`
    <${Failure} error=${error} reload=${refresh} />
    <${Lag} seconds=${stats?.intake_lag_seconds} />
    ${all.some((each) => each.stats) && html`
      <div class="plots">
        <${Plot} title="Throughput" series=${THROUGHPUT} samples=${all} note=${stats && `${counted(stats.published, "event")} in all`} />
        <${Plot} title="Depth" series=${DEPTH} samples=${all} mayLeaveZero note=${stats && depthNote(last)} />
        <${Plot} title="DLQ inflow" series=${INFLOW} samples=${all}
          note=${stats && `${number(stats.dlq_inflow)} in all · ${number(stats.retry_rate * 100)}% retries`} />
      </div>`}`;
}

function FailingCustomers() {
  const { data } = useRead("/customers", { health: "failing", limit: 100 }, { seconds: 15 });
  const count = data?.customers.length;
  if (!count) return null;
  const who = data.next_cursor ? `More than ${count} customers have` : `${counted(count, "customer")} ${count === 1 ? "has" : "have"}`;
  return html`
    <${Notice} tone="warning" actions=${html`<a class="button" href="#/customers?health=failing">See who</a>`}>
      ${who} a failing endpoint.
    <//>`;
}

export const Overview = () => html`
  <${Page} title="Overview">
    <${Plots} />
    <${Card} title="Subscriptions" actions=${html`<${NewSubscriptionLink} />`}><${SubscriptionList} /><//>
    <${FailingCustomers} />
    <${RefusingSources} />
  <//>`;
