"""Poison records: set aside on topics of their own, listed, and run again or discarded.

Kafka cannot delete one record, so a note names each that is finished. On `provider.aside` both expire. `aside` keeps its
records for ever, and so is purged.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.errors import KafkaError

from pombo.errors import MisconfiguredError, PomboError
from pombo.kafka import connection, topics
from pombo.kafka.producer import Producer, open_producer
from pombo.kafka.records import Record
from pombo.model.times import format_time, parse_time
from pombo.settings import Settings

log = logging.getLogger(__name__)

_TOPICS = (topics.ASIDE, topics.PROVIDER_ASIDE)
_STAGE_OF_TOPIC = {topic: stage for stage, names in topics.READ_BY_STAGE.items() for topic in names}
_NOTE = "replayed"
_SILENCE_SECONDS = 20


class Waiting(msgspec.Struct):
    """All that may be shown of a record: its key and value can hold content."""

    id: str  # its first place: topic, partition and offset
    stage: str | None  # None for a record that no stage put there
    topic: str
    origin: str
    reason: str
    size_bytes: int
    set_aside_at: str


Revise = Callable[
    [bytes | None, bytes], Awaitable[bytes | None]
]  # from a key and a value to a value; None drops it


class _Contents(NamedTuple):
    waiting: dict[str, Waiting]  # by place
    finished: set[
        str
    ]  # the places of notes, of the records that they name, and of those that have a later copy


def _headers(record: Any) -> dict[str, str]:
    return {name: (value or b"").decode(errors="replace") for name, value in record.headers}


async def _scan(
    settings: Settings, names: Collection[str] = _TOPICS
) -> AsyncGenerator[tuple[str, Any], None]:
    """Each record that these topics hold now, with its place: topic, partition and offset."""
    prefix = settings.topic_prefix
    async with connection.admin(settings) as admin:
        described = await admin.describe_topics([prefix + topic for topic in names])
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


async def _read(settings: Settings, names: Collection[str] = _TOPICS) -> _Contents:
    found: dict[str, Waiting] = {}
    places, noted = set(), set()
    async for place, record in _scan(settings, names):
        places.add(place)
        if _NOTE in (headers := _headers(record)):
            noted.add(headers[_NOTE])
            continue
        topic, origin, reason = (headers.get(name, "") for name in ("topic", "origin", "reason"))
        at = headers.get("set_aside_at") or format_time(datetime.fromtimestamp(record.timestamp / 1000, UTC))
        found[place] = Waiting(
            headers.get("id", place),
            _STAGE_OF_TOPIC.get(topic),
            topic,
            origin,
            reason,
            len(record.value or b""),
            at,
        )
    last_places = {each.id: place for place, each in found.items() if each.id not in noted}
    waiting = {place: found[place] for place in last_places.values()}
    return _Contents(waiting, places - waiting.keys())


async def _choose(settings: Settings, ids: Collection[str], stage: str | None) -> dict[str, Waiting]:
    """These records, or else all, by their places."""
    await topics.check(settings)
    waiting = {
        place: each for place, each in (await _read(settings)).waiting.items() if stage in (None, each.stage)
    }
    if unknown := set(ids) - {each.id for each in waiting.values()}:
        raise PomboError("not_found", f"no record {min(unknown)[:80]!a} is waiting: see `pombo aside list`")
    return {place: each for place, each in waiting.items() if not ids or each.id in ids}


async def _note(producer: Producer, finished: Waiting) -> None:
    await producer.send(finished.id.partition(":")[0], None, b"", [(_NOTE, finished.id.encode())])


async def _as_it_is(key: bytes | None, value: bytes) -> bytes:
    return value


async def _delete_before(settings: Settings, offsets: dict[TopicPartition, int]) -> None:
    async with connection.admin(settings) as admin:
        try:
            await admin.delete_records({each: RecordsToDelete(offset) for each, offset in offsets.items()})
        except KafkaError as error:
            raise connection.classify(error) from error


async def purge(settings: Settings, producer: Producer, revise: Revise = _as_it_is) -> None:
    """Delete from `aside` what no longer waits, and the values that `revise` changes. An interruption loses nothing.

    Kafka deletes only a partition's start, so the records that stay are first copied to its end, under their ids.
    Raises `SetupError`, `UnavailableError`, and `MisconfiguredError` if Kafka's ACLs forbid deleting.
    """
    waiting, finished = await _read(settings, [topics.ASIDE])
    ends: dict[TopicPartition, int] = {}
    async for place, record in _scan(settings, [topics.ASIDE]):
        value = record.value or b""
        if place in finished or (place in waiting and await revise(record.key, value) != value):
            ends[TopicPartition(record.topic, record.partition)] = record.offset + 1
    if not ends:
        return
    await _delete_before(settings, dict.fromkeys(ends, 0))  # nothing, so that a refusal comes before any copy
    async for place, record in _scan(settings, [topics.ASIDE]):
        is_passed = record.offset < ends.get(TopicPartition(record.topic, record.partition), 0)
        if (
            is_passed
            and place in waiting
            and (kept := await revise(record.key, record.value or b"")) is not None
        ):
            headers = _headers(record) | {
                "id": waiting[place].id,
                "set_aside_at": waiting[place].set_aside_at,
            }
            await producer.send(
                topics.ASIDE, record.key, kept, [(name, text.encode()) for name, text in headers.items()]
            )
    await _delete_before(settings, ends)


async def _purge_if_allowed(settings: Settings, producer: Producer) -> None:
    try:
        await purge(settings, producer)
    except MisconfiguredError:
        log.warning(
            "the records have left the list, but the topic %s keeps them, as Kafka's ACLs do not allow Delete on it",
            settings.topic_prefix + topics.ASIDE,
        )


async def kept_for_ever(settings: Settings) -> AsyncGenerator[tuple[bytes | None, bytes], None]:
    """The key and value of each record on `aside`, whether it waits or not."""
    async for _, record in _scan(settings, [topics.ASIDE]):
        yield record.key, record.value or b""


async def warn_of_old_records(settings: Settings) -> None:
    """Those that have outlived every other topic's. Raises `SetupError` and `UnavailableError`."""
    before_ms = (time.time() - settings.topic_retention_days * 86_400) * 1000
    async with aclosing(_scan(settings, [topics.ASIDE])) as records:
        async for _, record in records:
            at = _headers(record).get("set_aside_at")
            if record.value and (parse_time(at).timestamp() * 1000 if at else record.timestamp) < before_ms:
                return log.warning(
                    "the topic %s keeps records for ever, and has some from over %g days ago: "
                    "see `pombo aside list`, and replay or discard them",
                    settings.topic_prefix + topics.ASIDE,
                    settings.topic_retention_days,
                )
    return None


async def list_all(settings: Settings, stage: str | None = None) -> list[Waiting]:
    """Oldest first. Raises `SetupError` and `UnavailableError`."""
    return sorted((await _choose(settings, (), stage)).values(), key=lambda each: each.set_aside_at)


async def replay(settings: Settings, ids: Collection[str] = (), stage: str | None = None) -> list[Waiting]:
    """Put these records, or else all, back on their topics. One that fails again returns under a new id.

    Raises `not_found` before it has replayed any, `SetupError` and `UnavailableError`.
    """
    chosen, replayed = await _choose(settings, ids, stage), []
    if strays := [each.id for each in chosen.values() if ids and not each.stage]:
        raise PomboError("not_found", f"no stage has set the record {strays[0]} aside: discard it")
    async with open_producer(settings) as producer:
        async for place, record in _scan(settings):
            if (each := chosen.get(place)) and each.stage:
                # In this order, an interruption repeats a record, which every stage tolerates.
                await producer.send(each.topic, record.key, record.value)
                await _note(producer, each)
                replayed.append(each)
        await _purge_if_allowed(settings, producer)
    return replayed


async def discard(settings: Settings, ids: Collection[str] = (), stage: str | None = None) -> list[Waiting]:
    """Give up these records, or else all. Raises as `replay` does."""
    chosen = list((await _choose(settings, ids, stage)).values())
    async with open_producer(settings) as producer:
        for each in chosen:
            await _note(producer, each)
        await _purge_if_allowed(settings, producer)
    return chosen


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
