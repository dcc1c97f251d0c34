"""Poison records: set aside on topics of their own, listed, and run again.

Kafka cannot delete one record, so a replay appends a note that names it. The note outlives the record.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from datetime import UTC, datetime
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from pombo.errors import PomboError
from pombo.kafka import connection, topics
from pombo.kafka.producer import Producer, open_producer
from pombo.kafka.records import Record
from pombo.model.times import format_time
from pombo.settings import Settings

log = logging.getLogger(__name__)

_TOPICS = (topics.ASIDE, topics.PROVIDER_ASIDE)
_STAGE_OF_TOPIC = {topic: stage for stage, names in topics.READ_BY_STAGE.items() for topic in names}
_NOTE = "replayed"
_SILENCE_SECONDS = 20


class Waiting(msgspec.Struct):
    """All that may be shown of a record: its key and value can hold content."""

    id: str  # its place: topic, partition and offset
    stage: str | None  # None for a record that no stage put there
    topic: str
    origin: str
    reason: str
    size_bytes: int
    set_aside_at: str


async def _scan(settings: Settings) -> AsyncIterator[tuple[str, Any]]:
    """Each record that both topics hold now, with its id."""
    prefix = settings.topic_prefix
    async with connection.admin(settings) as admin:
        described = await admin.describe_topics([prefix + topic for topic in _TOPICS])
    partitions = [
        TopicPartition(topic["topic"], each["partition"])
        for topic in described
        for each in topic["partitions"]
    ]
    options = connection.client_options(settings) | {"fetch_max_wait_ms": 50, "auto_offset_reset": "earliest"}
    try:
        async with AIOKafkaConsumer(**options, max_partition_fetch_bytes=topics.MAX_RECORD_BYTES) as reader:
            reader.assign(partitions)
            for partition, end in sorted((await reader.end_offsets(partitions)).items()):
                while await asyncio.wait_for(reader.position(partition), _SILENCE_SECONDS) < end:
                    record = await asyncio.wait_for(reader.getone(partition), _SILENCE_SECONDS)
                    yield f"{record.topic.removeprefix(prefix)}:{record.partition}:{record.offset}", record
    except (KafkaError, OSError) as error:
        raise connection.classify(error) from error


async def list_all(settings: Settings, stage: str | None = None) -> list[Waiting]:
    """Oldest first. Raises `SetupError` and `UnavailableError`."""
    await topics.check(settings)
    waiting, replayed = [], set()
    async for id, record in _scan(settings):
        headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
        if _NOTE in headers:
            replayed.add(headers[_NOTE])
            continue
        topic, origin, reason = (headers.get(name, "") for name in ("topic", "origin", "reason"))
        at = format_time(datetime.fromtimestamp(record.timestamp / 1000, UTC))
        waiting.append(
            Waiting(id, _STAGE_OF_TOPIC.get(topic), topic, origin, reason, len(record.value or b""), at)
        )
    chosen = [each for each in waiting if each.id not in replayed and stage in (None, each.stage)]
    return sorted(chosen, key=lambda each: each.set_aside_at)


async def replay(settings: Settings, ids: Collection[str] = (), stage: str | None = None) -> list[Waiting]:
    """Put these records, or else all, back on their topics. One that fails again returns under a new id.

    Raises `not_found` before it has replayed any, `SetupError` and `UnavailableError`.
    """
    waiting = {each.id: each for each in await list_all(settings, stage) if each.stage}
    if unknown := set(ids) - waiting.keys():
        raise PomboError("not_found", f"no record {min(unknown)[:80]!a} is waiting: see `pombo aside list`")
    chosen, replayed = set(ids or waiting), []
    async with open_producer(settings) as producer:
        async for id, record in _scan(settings):
            if id in chosen:
                # In this order, an interruption repeats a record, which every stage tolerates.
                await producer.send(waiting[id].topic, record.key, record.value)
                await producer.send(id.partition(":")[0], None, b"", [(_NOTE, id.encode())])
                replayed.append(waiting[id])
    return replayed


async def put(producer: Producer, record: Record, reason: str) -> None:
    """`reason` is logged, so it must not quote the record. Raises `UnavailableError`."""
    origin = f"{record.partition}:{record.offset}"
    await producer.send(
        topics.PROVIDER_ASIDE if record.topic in topics.FROM_GATEWAY else topics.ASIDE,
        record.key,
        record.value or b"",
        [("topic", record.topic.encode()), ("origin", origin.encode()), ("reason", reason.encode())],
    )
    log.error("set aside record %s of %s: %s", origin, record.topic, reason)
