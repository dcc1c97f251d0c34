"""A Kafka source's topic. Functions raise `UnavailableError`, and are safe to repeat."""

import asyncio
import time
from contextlib import closing

from pombo.kafka import tenant_topics
from pombo.kafka.broker import Broker, by_leader
from pombo.kafka.tenant_topics import inbound_name
from pombo.postgres.pool import Database
from pombo.settings import Settings

_DRAIN_SECONDS = 3
_CURSORS = "SELECT partition, next_offset FROM pombo.kafka_cursors WHERE workspace = $1 AND topic_id = $2"


async def create(settings: Settings, workspace: str, name: str) -> None:
    await tenant_topics.create_inbound(settings, inbound_name(settings, workspace, name))


async def _await_reading(settings: Settings, db: Database, workspace: str, topic: str) -> None:
    """For a moment, so that deleting a source just after its last record loses nothing."""
    deadline, ends = time.monotonic() + _DRAIN_SECONDS, {}
    with closing(Broker(settings)) as broker:
        found = await broker.describe([topic])
    for leader, places in by_leader(found).items():
        with closing(Broker(settings, leader)) as broker:
            ends.update(await broker.ends(places))
    while any(ends.values()) and time.monotonic() < deadline:
        read = dict(await db.fetch(_CURSORS, workspace, found[topic].id))
        if all(read.get(partition, 0) >= end for (_, partition), end in ends.items()):
            return
        await asyncio.sleep(0.05)


async def remove(settings: Settings, db: Database, workspace: str, name: str) -> None:
    """If Kafka keeps the topic, its cursors stay too, and a new source of this name goes on from them."""
    topic = inbound_name(settings, workspace, name)
    await _await_reading(settings, db, workspace, topic)
    if await tenant_topics.delete(settings, topic):
        await db.fetch(
            "DELETE FROM pombo.kafka_cursors WHERE workspace = $1 AND source = $2", workspace, name
        )
