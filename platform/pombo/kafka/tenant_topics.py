"""Creating and deleting the topics of one workspace: those that its users write, and those that they read.

Names are whole, with the prefix.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from pombo.errors import MisconfiguredError
from pombo.kafka import connection, topics
from pombo.kafka.broker import Broker
from pombo.settings import Settings

log = logging.getLogger(__name__)

# One reader or writer of Pombo's serves such a topic, so more would only cost the brokers.
_MAX_PARTITIONS = 3
_MAX_BATCH_BYTES = 1024 * 1024 + 12  # Kafka's own default
_INBOUND = {
    "message.timestamp.type": "LogAppendTime",  # events' ids and retention must not go by a producer's clock
    "max.message.bytes": _MAX_BATCH_BYTES,
}
_OUTBOUND = {"max.message.bytes": topics.MAX_RECORD_BYTES}
_DAY_MS = 86_400_000
_TIMEOUT_SECONDS = 8
_KEPT = (
    errors.TopicAuthorizationFailedError.errno,
    73,  # TOPIC_DELETION_DISABLED, which aiokafka does not name
    errors.PolicyViolationError.errno,
)


@contextlib.asynccontextmanager
async def _session(settings: Settings) -> AsyncIterator[tuple[Any, Broker]]:
    admin = AIOKafkaAdminClient(**connection.client_options(settings))
    try:
        with contextlib.closing(Broker(settings)) as broker:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await admin.start()
                yield admin, broker
    except (errors.KafkaError, OSError) as error:
        raise connection.classify(error) from error
    finally:
        await admin.close()


def _new_topic(settings: Settings, name: str, replicas: int, needs: Mapping[str, object]) -> Any:
    config = {
        **needs,
        "cleanup.policy": "delete",
        "retention.ms": int(settings.topic_retention_days * _DAY_MS),
        "segment.ms": _DAY_MS,
        "min.insync.replicas": min(replicas, 2),
    }
    if replicas == 1:
        config["flush.messages"] = 1
    partitions = min(settings.topic_partitions, _MAX_PARTITIONS)
    return NewTopic(
        name, partitions, replicas, topic_configs={key: str(each) for key, each in config.items()}
    )


async def _create(settings: Settings, name: str, needs: Mapping[str, object]) -> None:
    """With as many replicas as `intake`, unless it exists. The first of `needs` is what an operator must not forget."""
    async with _session(settings) as (admin, broker):
        if name in await broker.describe([name]):
            return
        [intake] = await admin.describe_topics([settings.topic_prefix + topics.INTAKE])
        replicas = settings.topic_replicas or max(
            (len(each["replicas"]) for each in intake["partitions"]), default=1
        )
        [(_, code, *_)] = (
            await admin.create_topics([_new_topic(settings, name, replicas, needs)])
        ).topic_errors
        if (error := errors.for_code(code)).retriable:
            raise error
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise MisconfiguredError(
                f"Kafka would not create the topic {name} ({error.__name__}); have the operator allow that, "
                f"or create it with {'='.join(map(str, next(iter(needs.items()))))}, and try again"
            )
        while name not in await broker.describe([name]):
            await asyncio.sleep(0.02)


async def create_inbound(settings: Settings, name: str) -> None:
    """Raises `UnavailableError`, as all of these do."""
    await _create(settings, name, _INBOUND)


async def create_outbound(settings: Settings, name: str) -> None:
    await _create(settings, name, _OUTBOUND)


def inbound_name(settings: Settings, workspace: str, source: str) -> str:
    return f"{settings.topic_prefix}in.{workspace}.{source}"


def outbound_name(settings: Settings, workspace: str, topic: str) -> str:
    return f"{settings.topic_prefix}out.{workspace}.{topic}"


def prefixes_of(settings: Settings, workspace: str) -> tuple[str, str]:
    """A workspace's id has no dot, so no workspace's prefix starts another's."""
    return inbound_name(settings, workspace, ""), outbound_name(settings, workspace, "")


async def starting_with(settings: Settings, prefix: str) -> list[str]:
    async with _session(settings) as (admin, _):
        return [name for name in await admin.list_topics() if name.startswith(prefix)]


async def delete(settings: Settings, name: str) -> bool:
    """Whether the topic is gone: Kafka may forbid that."""
    async with _session(settings) as (admin, broker):
        [(_, code)] = (await admin.delete_topics([name])).topic_error_codes
        if code in _KEPT:
            log.warning("the topic %s stays, as Kafka's ACLs or settings do not let Pombo delete it", name)
            return False
        if code not in (0, errors.UnknownTopicOrPartitionError.errno):
            raise errors.for_code(code)
        while name in await broker.describe([name]):  # or a new source of this name would count on it
            await asyncio.sleep(0.02)
        return True
