"""How far behind the Kafka sources are, read from Kafka and Postgres so that it is known while no processor runs."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric

from pombo.kafka.batches import first_appended_ms
from pombo.kafka.broker import Broker, Place, by_leader
from pombo.kafka.tenant_topics import inbound_name
from pombo.postgres.pool import Database
from pombo.settings import Settings

_PROBED_PARTITIONS = 16  # of one broker: an age costs a fetch

_SOURCES = """
    SELECT s.workspace, s.name,
           w.disabled OR EXISTS (SELECT FROM pombo.workspace_limits l
                                 WHERE l.workspace = w.id AND events_per_second IS NOT NULL) AS is_held
    FROM pombo.sources s JOIN pombo.workspaces w ON w.id = s.workspace WHERE s.kind = 'kafka'"""
_CURSORS = "SELECT topic_id, partition, next_offset FROM pombo.kafka_cursors"


class Lag(NamedTuple):
    records: dict[tuple[str, str], int]  # by workspace and source; one without a topic is left out
    seconds: float  # without the workspaces that the operator holds back

    def metrics(self) -> Iterator[Metric]:
        family = GaugeMetricFamily(
            "pombo_source_lag_records",
            "Records of a Kafka source that have not been read.",
            labels=["workspace", "source"],
        )
        for labels, count in self.records.items():
            family.add_metric(labels, count)
        yield family


async def _age_seconds(broker: Broker, place: Place, offset: int) -> float:
    fetched = (await broker.fetch({place: offset}, 0, 1)).get(place)
    appended_ms = fetched and first_appended_ms(fetched)
    return round(max(time.time() - appended_ms / 1000, 0.001), 3) if appended_ms else 0


async def read(db: Database, settings: Settings) -> Lag | None:
    """None if there is no Kafka source. Raises `UnavailableError`."""
    sources: dict[str, Any] = {
        inbound_name(settings, row["workspace"], row["name"]): row for row in await db.fetch(_SOURCES)
    }
    if not sources:
        return None
    cursors = {(id, partition): offset for id, partition, offset in await db.fetch(_CURSORS)}
    with closing(Broker(settings)) as broker:
        found = await broker.describe(sources)
    records: Counter[tuple[str, str]] = Counter()
    ages = [0.0]
    for leader, places in by_leader(found).items():
        with closing(Broker(settings, leader)) as broker:
            offsets = {
                (name, partition): max(start, cursors.get((found[name].id, partition), 0))
                for (name, partition), start in (await broker.starts(places)).items()
            }
            unread = Counter(
                {at: max(end - offsets[at], 0) for at, end in (await broker.ends(offsets)).items()}
            )
            for (name, _), count in unread.items():
                records[sources[name]["workspace"], sources[name]["name"]] += count
            late = [at for at, count in unread.most_common() if count and not sources[at[0]]["is_held"]]
            ages += [await _age_seconds(broker, at, offsets[at]) for at in late[:_PROBED_PARTITIONS]]
    return Lag(records, max(ages))
