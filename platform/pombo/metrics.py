"""The metrics of shared state. Every API process reports the same values, also while no processor runs.

A scrape reads counters and one index entry a subscription, so its cost does not depend on the backlog.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pombo.errors import UnavailableError
from pombo.kafka import topics
from pombo.kafka.offsets import ConsumerOffsets
from pombo.postgres.pool import Database
from pombo.queue import health, totals
from pombo.queue.ledger import OLDEST_PENDING_AGE
from pombo.settings import Settings
from pombo.sources.kafka import lag as source_lag
from pombo.subscriptions import stored

_TIMEOUT_SECONDS = 3

CUSTOMERS = (
    "customers"  # in place of a subscription's id, for the sums of a workspace's customers' subscriptions
)

# A workspace without subscriptions has one row, whose subscription is null.
_SELECT = f"""
    SELECT h.workspace, h.last_seq, q.* FROM pombo.heads h LEFT JOIN (
        SELECT workspace AS owner, subscription, (SELECT spec FROM pombo.subscriptions WHERE id = subscription),
               paused::integer, (paused AND paused_reason IS NOT NULL)::integer AS paused_by_breaker,
               ({health.IS_FAILING})::integer AS failing, depth, dead_letters, completed, retries, dlq_inflow,
               {OLDEST_PENDING_AGE} AS age
        FROM pombo.queues q WHERE customer IS NULL
        UNION ALL
        SELECT workspace, '{CUSTOMERS}', NULL, paused, paused_by_breaker, failing, depth, dead_letters, completed, retries,
               dlq_inflow, age
        FROM ({totals.OF_WORKSPACES}) sums) q ON owner = h.workspace"""

_OF_SUBSCRIPTION = (
    ("depth", GaugeMetricFamily, "pombo_depth", "Deliveries now pending, leased ones too."),
    ("age", GaugeMetricFamily, "pombo_oldest_pending_age_seconds", "Age of the oldest pending delivery."),
    ("dead_letters", GaugeMetricFamily, "pombo_dead_letters", "Dead letters now listed."),
    ("paused", GaugeMetricFamily, "pombo_subscription_paused", "1 while the subscription is paused."),
    (
        "paused_by_breaker",
        GaugeMetricFamily,
        "pombo_subscription_paused_by_breaker",
        "1 while its breaker has paused it.",
    ),
    (
        "failing",
        GaugeMetricFamily,
        "pombo_subscription_failing",
        "1 from the third failure in a row until a success.",
    ),
    ("completed", CounterMetricFamily, "pombo_deliveries_completed_total", "Finished by a 2xx or an ack."),
    ("retries", CounterMetricFamily, "pombo_delivery_retries_total", "Attempts after a delivery's first."),
    ("dlq_inflow", CounterMetricFamily, "pombo_dlq_inflow_total", "Deliveries that became dead letters."),
)

_shown_retries: dict[
    tuple[str, str], int
] = {}  # by workspace and subscription, at this process's last scrape


class Lags(NamedTuple):
    of_stages: dict[str, float]
    of_workspace: Callable[[str], float]


@dataclass(frozen=True)
class SharedState(Collector):
    """A part is None if its server did not answer. Its metrics are then left out, as a 0 would be a lie."""

    rows: list[Any] | None
    lags: Lags | None
    kafka_sources: source_lag.Lag | None = None  # also None if there is no such source

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("pombo_dependency_up", "1 if it answered this scrape.", labels=["dependency"])
        up.add_metric(["kafka"], self.lags is not None)
        up.add_metric(["postgres"], self.rows is not None)
        yield up
        if self.lags is not None:
            of_sources = {"kafka": self.kafka_sources.seconds} if self.kafka_sources else {}
            yield _stage_lag(self.lags.of_stages | of_sources)
        if self.kafka_sources:
            yield from self.kafka_sources.metrics()
        if self.lags is not None and self.rows is not None:
            yield _workspace_lag(self.lags.of_workspace, self.rows)
        if self.rows is not None:
            yield _published(self.rows)
            yield from _of_subscriptions([row for row in self.rows if row["subscription"]])


def _stage_lag(lags: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(
        "pombo_stage_lag_seconds", "Age of the oldest record that a stage has not finished.", labels=["stage"]
    )
    for stage, seconds in lags.items():
        family.add_metric([stage], seconds)
    return family


def _workspace_lag(lag_seconds: Callable[[str], float], rows: list[Any]) -> Metric:
    family = GaugeMetricFamily(
        "pombo_workspace_lag_seconds",
        "Age of the oldest accepted event that is not stored.",
        labels=["workspace"],
    )
    for workspace in dict.fromkeys(row["workspace"] for row in rows):
        family.add_metric([workspace], lag_seconds(workspace))
    return family


def _published(rows: list[Any]) -> Metric:
    family = CounterMetricFamily("pombo_events_published_total", "Events stored.", labels=["workspace"])
    for workspace, count in {row["workspace"]: row["last_seq"] for row in rows}.items():
        family.add_metric([workspace], count)
    return family


def _of_subscriptions(rows: list[Any]) -> Iterator[Metric]:
    labels = ["workspace", "subscription"]
    for column, kind, name, meaning in _OF_SUBSCRIPTION:
        family = kind(name, meaning, labels=labels)
        for row in rows:
            family.add_metric([row["workspace"], row["subscription"]], row[column])
        yield family
    info = GaugeMetricFamily("pombo_subscription_info", "Always 1.", labels=[*labels, "name", "mode"])
    for row in rows:
        spec = row["spec"] and stored.decode(row["spec"])
        name, mode = (spec.name or "", stored.mode_of(spec)) if spec else (CUSTOMERS, CUSTOMERS)
        info.add_metric([row["workspace"], row["subscription"], name, mode], 1)
    yield info


def _never_falling(rows: list[Any]) -> list[Any]:
    """A release takes a retry back, and Prometheus would read a counter that falls as one that began again at 0."""
    shown = [dict(row) for row in rows]
    for row in shown:
        row["retries"] = max(
            row["retries"] or 0, _shown_retries.get((row["workspace"], row["subscription"]), 0)
        )
    _shown_retries.clear()
    _shown_retries.update(((row["workspace"], row["subscription"]), row["retries"]) for row in shown)
    return shown


async def _read_rows(db: Database) -> list[Any] | None:
    with suppress(UnavailableError):
        return _never_falling(await db.fetch(_SELECT, timeout_seconds=_TIMEOUT_SECONDS))
    return None


async def _read_lags(consumer_offsets: ConsumerOffsets) -> Lags | None:
    with suppress(UnavailableError, TimeoutError):
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            of_workspace = await consumer_offsets.intake_lags()
            return Lags(
                {stage: await consumer_offsets.lag_seconds(stage) for stage in topics.READ_BY_STAGE},
                of_workspace,
            )
    return None


async def _read_source_lag(db: Database, settings: Settings) -> source_lag.Lag | None:
    with suppress(UnavailableError, TimeoutError):
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            return await source_lag.read(db, settings)
    return None


async def read(db: Database, consumer_offsets: ConsumerOffsets, settings: Settings) -> SharedState:
    """Returns within a few seconds, whatever is away."""
    return SharedState(
        *await asyncio.gather(_read_rows(db), _read_lags(consumer_offsets), _read_source_lag(db, settings))
    )
