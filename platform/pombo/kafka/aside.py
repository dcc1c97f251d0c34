"""Records that a stage can never handle as they are wait on a topic of their own, for an operator."""

import logging
from typing import NamedTuple

from pombo.kafka import topics
from pombo.kafka.producer import Producer

log = logging.getLogger(__name__)


class Record(NamedTuple):
    topic: str  # without the prefix
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


async def put(producer: Producer, record: Record, reason: str) -> None:
    """`reason` is logged, so it must not quote the record. Raises `UnavailableError`."""
    origin = f"{record.partition}:{record.offset}"
    await producer.send(
        topics.PROVIDER_ASIDE if record.topic in topics.PROVIDER_TOPICS else topics.ASIDE,
        record.key,
        record.value or b"",
        [("topic", record.topic.encode()), ("origin", origin.encode()), ("reason", reason.encode())],
    )
    log.error("set aside record %s of %s: %s", origin, record.topic, reason)
