"""The topics, the stages that read them, and how they are created and checked."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import InvalidReplicationFactorError, TopicAlreadyExistsError, for_code

from pombo.errors import SetupError
from pombo.kafka import connection
from pombo.settings import Settings

log = logging.getLogger(__name__)

MAX_RECORD_BYTES = 8 * 1024 * 1024

INTAKE = "intake"
DELIVERIES = "deliveries"
RETRIES = "retries"
ASIDE = "aside"  # records that a stage could not handle
PROVIDER_ASIDE = "provider.aside"  # the same for provider bodies, which may not be kept for ever
PROVIDER_TOPICS = ("provider.waha", "provider.meta", "provider.asaas")
SOURCE_REQUESTS = "source.requests"
SOURCE_DIRECTORY = "source.directory"  # compacted
EVENTS = "events"
DEAD = "dead"
MESSAGES = "messages"

FROM_GATEWAY = (*PROVIDER_TOPICS, SOURCE_REQUESTS)
EXPIRING = (
    PROVIDER_ASIDE,
    *FROM_GATEWAY,
    EVENTS,
    DEAD,
    MESSAGES,
)  # they hold events' data, and only time removes it
ALL = (
    INTAKE,
    DELIVERIES,
    RETRIES,
    ASIDE,
    PROVIDER_ASIDE,
    *FROM_GATEWAY,
    SOURCE_DIRECTORY,
    EVENTS,
    DEAD,
    MESSAGES,
)
READ_BY_STAGE = {
    "store": (INTAKE,),
    "deliver": (DELIVERIES, RETRIES, DEAD),
    "providers": PROVIDER_TOPICS,
    "sources": (SOURCE_REQUESTS,),
}

_ACCEPTING = (INTAKE, ASIDE, PROVIDER_ASIDE, *FROM_GATEWAY)  # the only copy of what they hold
_LARGE = (*_ACCEPTING, MESSAGES)
_HOUR_MS = 3_600_000
_REPLICAS = 3


def group_of(settings: Settings, stage: str) -> str:
    return settings.topic_prefix + stage


def _retention_ms(settings: Settings, topic: str) -> int:
    kept_ms = int(settings.topic_retention_days * 24 * _HOUR_MS)
    # Kafka must not delete intake that an outage left unread, so upkeep trims it behind the store.
    return {INTAKE: -1, ASIDE: -1, DELIVERIES: _HOUR_MS, RETRIES: _HOUR_MS}.get(topic, kept_ms)


def _new_topic(settings: Settings, topic: str, replicas: int) -> Any:
    config: dict[str, object] = {
        "max.message.bytes": MAX_RECORD_BYTES,
        "retention.ms": _retention_ms(settings, topic),
        "segment.ms": 24 * _HOUR_MS,
        "min.insync.replicas": min(replicas, 2),
    }
    if replicas == 1 and topic in _ACCEPTING:
        config["flush.messages"] = 1  # with no replica, only the disk makes a write safe
    if topic == SOURCE_DIRECTORY:
        config |= {
            "cleanup.policy": "compact",
            "max.compaction.lag.ms": 24 * _HOUR_MS,
        }  # so that old secrets go
    partitions = 1 if topic in (ASIDE, PROVIDER_ASIDE, SOURCE_DIRECTORY) else settings.topic_partitions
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
        size: [topic for topic in topics if topic not in (INTAKE, ASIDE, SOURCE_DIRECTORY)],
        "cleanup.policy=compact": [topic for topic in topics if topic == SOURCE_DIRECTORY],
    }
    return "; ".join(f"{_names(settings, names)} with {config}" for config, names in kinds.items() if names)


async def _brokers_up(admin: Any) -> set[int]:
    return {broker["node_id"] for broker in (await admin.describe_cluster())["brokers"]}


async def _replica_counts(settings: Settings, admin: Any) -> range:
    """The numbers of replicas to ask for in turn, so that a broker that is down or late still counts.

    A KRaft cluster grants as many as it has registered brokers, up or down. No cluster is smaller than the
    brokers that hold its replicas, or than its own default.
    """
    if settings.topic_replicas:
        return range(settings.topic_replicas, settings.topic_replicas - 1, -1)
    up = await _brokers_up(admin)
    partitions = [each for topic in await admin.describe_topics() for each in topic["partitions"]]
    known = up.union(*(each["replicas"] for each in partitions))
    default = "default.replication.factor"
    configs = await _configs(
        admin, [ConfigResource(ConfigResourceType.BROKER, str(min(up)), {default: None})]
    )
    least = max([len(known), *(int(config.get(default, 1)) for config in configs.values())])
    return range(_REPLICAS, min(least, _REPLICAS) - 1, -1)


async def create(settings: Settings) -> None:
    """Create the topics that are missing. Raises `SetupError`, which names them if that is not allowed."""
    async with connection.admin(settings) as admin:
        if not (missing := await _missing(settings, admin)):
            return
        for replicas in await _replica_counts(settings, admin):
            answer = await admin.create_topics([_new_topic(settings, topic, replicas) for topic in missing])
            codes = {error[1] for error in answer.topic_errors} - {0, TopicAlreadyExistsError.errno}
            if codes != {InvalidReplicationFactorError.errno}:
                break
        else:
            raise SetupError(
                f"Kafka has too few brokers for {replicas} replicas; start the others, or set POMBO_TOPIC_REPLICAS"
            )
        if codes:
            raise SetupError(
                f"Kafka would not create topics ({for_code(codes.pop()).__name__}); have these created, "
                f"and visible to this user: {_needs(settings, missing)}"
            )
        if (up := len(await _brokers_up(admin))) < replicas:
            log.warning(
                "the new topics have %d replicas, and only %d of Kafka's brokers are up; start the others",
                replicas,
                up,
            )
        while await _missing(settings, admin):
            await asyncio.sleep(0.05)


async def _configs(admin: Any, resources: list[Any]) -> dict[str, dict[str, str]]:
    """Without the right to describe its configuration, a resource comes back with none."""
    return {
        name: {entry[0]: entry[1] for entry in entries if entry[1] is not None}
        for answer in await admin.describe_configs(resources)
        for _, _, _, name, entries in answer.resources
    }


async def configs_of(admin: Any, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Of topics, by their whole names."""
    return await _configs(admin, [ConfigResource(ConfigResourceType.TOPIC, name) for name in names])


class _Flaw(NamedTuple):
    effect: str
    mend: str  # a setting of the topic
    is_fatal: bool = False


def _flaws(settings: Settings, topic: str, config: dict[str, str], replicas: int) -> Iterator[_Flaw]:
    """Fatal is only what fails with every server healthy. A setting that Kafka does not show counts as right."""

    def number(name: str, default: int) -> int:
        return int(config.get(name, default))

    if topic == SOURCE_DIRECTORY:
        if config.get("cleanup.policy", "compact") != "compact":
            yield _Flaw("is not only compacted, and so forgets sources with age", "cleanup.policy=compact")
        return
    if number("max.message.bytes", MAX_RECORD_BYTES) < MAX_RECORD_BYTES:
        yield _Flaw("refuses large records", f"max.message.bytes={MAX_RECORD_BYTES}", topic in _LARGE)
    if "compact" in config.get("cleanup.policy", ""):
        # There a key is a whole workspace or channel, and the cleaner comes within seconds of a segment's end.
        is_fatal = topic in (INTAKE, *FROM_GATEWAY) and number("min.compaction.lag.ms", 0) < _HOUR_MS
        yield _Flaw("is compacted, which deletes unread records", "cleanup.policy=delete", is_fatal)
    if topic in EXPIRING and number("retention.ms", 0) < 0:
        yield _Flaw("keeps even erased events for ever", f"retention.ms={_retention_ms(settings, topic)}")
    if topic not in _ACCEPTING:
        return
    kept_ms, wanted_ms = number("retention.ms", -1), _retention_ms(settings, topic)
    if kept_ms >= 0 and (wanted_ms < 0 or kept_ms < min(wanted_ms, 24 * _HOUR_MS)):
        yield _Flaw(
            f"deletes even unread records after {kept_ms / _HOUR_MS:g} hours", f"retention.ms={wanted_ms}"
        )
    if number("retention.bytes", -1) >= 0:
        yield _Flaw("deletes even unread records when it is full", "retention.bytes=-1")
    if replicas == 1 and number("flush.messages", 1) > 1:
        yield _Flaw("has one replica, and loses records in a power cut", "flush.messages=1")
    if replicas > 1 and number("min.insync.replicas", 2) < 2:
        yield _Flaw("accepts records that only one broker has", "min.insync.replicas=2")
    if replicas > 1 and config.get("unclean.leader.election.enable") == "true":
        yield _Flaw("may elect a leader that lacks records", "unclean.leader.election.enable=false")


def _describe(settings: Settings, name: str, flaws: list[_Flaw]) -> str:
    return (
        f"topic {name} {', and '.join(flaw.effect for flaw in flaws)}; run: kafka-configs.sh --bootstrap-server "
        f"{settings.require_kafka()[0]} --alter --topic {name} --add-config {','.join(flaw.mend for flaw in flaws)}"
    )


async def check(settings: Settings) -> None:
    """Warn of each topic that could lose or refuse a record.

    Raises `SetupError` if Kafka is out of reach, or a topic is missing or has a fatal flaw.
    """
    names = {settings.topic_prefix + topic: topic for topic in ALL}
    async with connection.admin(settings) as admin:
        if missing := await _missing(settings, admin):
            raise SetupError(
                "these topics are missing, or hidden by Kafka's ACLs; run `pombo migrate`: "
                + _names(settings, missing)
            )
        configs = await configs_of(admin, names)
        replicas = {
            topic["topic"]: min((len(each["replicas"]) for each in topic["partitions"]), default=0)
            for topic in await admin.describe_topics(list(names))
        }
        brokers = len(await _brokers_up(admin))
    flaws = {
        name: list(_flaws(settings, topic, configs[name], replicas[name])) for name, topic in names.items()
    }
    if fatal := [name for name in names if any(flaw.is_fatal for flaw in flaws[name])]:
        raise SetupError(" ; ".join(_describe(settings, name, flaws[name]) for name in fatal))
    for name in filter(flaws.get, names):
        log.warning("%s", _describe(settings, name, flaws[name]))
    lone = [topic for name, topic in names.items() if topic in _ACCEPTING and replicas[name] == 1]
    if lone and brokers > 1 and settings.topic_replicas != 1:
        log.warning(
            "these topics have one replica in a cluster of %d brokers; add more with kafka-reassign-partitions.sh: %s",
            brokers,
            _names(settings, lone),
        )
    if not all(configs.values()):
        log.info("the topics' settings are not checked, as Kafka's ACLs do not allow DescribeConfigs")


def record_key(workspace: str, ulid: str, ordering_key: str | None) -> bytes:
    return ("evt_" + ulid if ordering_key is None else f"{workspace}/{ordering_key}").encode()
