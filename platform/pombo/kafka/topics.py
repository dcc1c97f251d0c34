"""The topics, the stages that read them, and how they are created and checked."""

import asyncio
from functools import lru_cache
from typing import Any

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code
from aiokafka.partitioner import murmur2

from pombo.errors import SetupError
from pombo.kafka import connection
from pombo.settings import Settings

MAX_RECORD_BYTES = 8 * 1024 * 1024

INTAKE = "intake"
DELIVERIES = "deliveries"
RETRIES = "retries"
ASIDE = "aside"  # records that a stage could not handle
PROVIDER_ASIDE = "provider.aside"  # the same for provider bodies, which may not be kept for ever
PROVIDER_TOPICS = ("provider.waha", "provider.meta", "provider.asaas")
EVENTS = "events"
DEAD = "dead"
MESSAGES = "messages"

ALL = (INTAKE, DELIVERIES, RETRIES, ASIDE, PROVIDER_ASIDE, *PROVIDER_TOPICS, EVENTS, DEAD, MESSAGES)
READ_BY_STAGE = {"store": (INTAKE,), "deliver": (DELIVERIES, RETRIES, DEAD), "providers": PROVIDER_TOPICS}

_ACCEPTING = (INTAKE, ASIDE, PROVIDER_ASIDE, *PROVIDER_TOPICS)  # the only copy of what they hold
_LARGE = (*_ACCEPTING, MESSAGES)
_HOUR_MS = 3_600_000


def group_of(settings: Settings, stage: str) -> str:
    return settings.topic_prefix + stage


def _new_topic(settings: Settings, topic: str, brokers: int) -> Any:
    kept_ms = int(settings.topic_retention_days * 24 * _HOUR_MS)
    # Kafka must not delete intake that an outage left unread, so upkeep trims it behind the store.
    retention_ms = {INTAKE: -1, ASIDE: -1, DELIVERIES: _HOUR_MS, RETRIES: _HOUR_MS}.get(topic, kept_ms)
    replicas = min(brokers, 3)
    config = {
        "max.message.bytes": MAX_RECORD_BYTES,
        "retention.ms": retention_ms,
        "segment.ms": 24 * _HOUR_MS,
        "min.insync.replicas": min(replicas, 2),
    }
    if replicas == 1 and topic in _ACCEPTING:
        config["flush.messages"] = 1  # with no replica, only the disk makes a write safe
    partitions = 1 if topic in (ASIDE, PROVIDER_ASIDE) else settings.topic_partitions
    configs = {name: str(value) for name, value in config.items()}
    return NewTopic(settings.topic_prefix + topic, partitions, replicas, topic_configs=configs)


async def _missing(settings: Settings, admin: Any) -> list[str]:
    present = set(await admin.list_topics())
    return [topic for topic in ALL if settings.topic_prefix + topic not in present]


def _names(settings: Settings, topics: list[str]) -> str:
    return ", ".join(settings.topic_prefix + topic for topic in topics)


def _needs(settings: Settings, topics: list[str]) -> str:
    """What someone else must know to create these topics."""
    size = f"max.message.bytes={MAX_RECORD_BYTES}"
    kinds = {
        f"{size} and retention.ms=-1": [topic for topic in topics if topic in (INTAKE, ASIDE)],
        size: [topic for topic in topics if topic not in (INTAKE, ASIDE)],
    }
    return "; ".join(f"{_names(settings, names)} with {config}" for config, names in kinds.items() if names)


async def create(settings: Settings) -> None:
    """Create the topics that are missing. Raises `SetupError`, which names them if that is not allowed."""
    async with connection.admin(settings) as admin:
        if missing := await _missing(settings, admin):
            brokers = len((await admin.describe_cluster())["brokers"])
            answer = await admin.create_topics([_new_topic(settings, topic, brokers) for topic in missing])
            if codes := {error[1] for error in answer.topic_errors} - {0, TopicAlreadyExistsError.errno}:
                raise SetupError(
                    f"Kafka would not create topics ({for_code(codes.pop()).__name__}); have these created, "
                    f"and visible to this user: {_needs(settings, missing)}"
                )
            while await _missing(settings, admin):
                await asyncio.sleep(0.05)


async def check(settings: Settings) -> None:
    """Raise `SetupError` if Kafka is out of reach, or a topic is missing or could lose or refuse a record."""
    async with connection.admin(settings) as admin:
        if missing := await _missing(settings, admin):
            raise SetupError(f"these topics are missing; run `pombo migrate`: {_names(settings, missing)}")
        wanted = [
            ConfigResource(
                ConfigResourceType.TOPIC, settings.topic_prefix + topic, {"max.message.bytes": None}
            )
            for topic in _LARGE
        ]
        for answer in await admin.describe_configs(wanted):
            # Without the right to describe configurations, a topic comes back with none.
            for _, _, _, name, entries in answer.resources:
                if entries and int(entries[0][1]) < MAX_RECORD_BYTES:
                    raise SetupError(f"topic {name} needs max.message.bytes={MAX_RECORD_BYTES} or more")


@lru_cache(maxsize=4096)
def partition_of(key: bytes, partitions: int) -> int:
    """Where Kafka's default partitioner puts a key."""
    return int(murmur2(key) & 0x7FFFFFFF) % partitions


def record_key(workspace: str, ulid: str, ordering_key: str | None) -> bytes:
    return ("evt_" + ulid if ordering_key is None else f"{workspace}/{ordering_key}").encode()
