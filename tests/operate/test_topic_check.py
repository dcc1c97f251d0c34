"""How many replicas new topics get, and what the check at start says of topics that others have made."""

import asyncio
import contextlib
import logging
import re
import shlex

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pombo.errors import SetupError
from pombo.kafka import connection, topics
from pombo.settings import Settings
from pombo_cli.embedded.kafka import Kafka
from tests.support import tools
from tests.support.stack import eventually, run, watched_logs


@pytest.fixture
def warnings(caplog):
    async def warnings(settings):
        caplog.clear()
        await topics.check(settings)
        return [
            text
            for name, level, text in caplog.record_tuples
            if name == topics.__name__ and level >= logging.WARNING
        ]

    return warnings


async def configure(settings, topic, changes):
    """Returns once the broker shows them."""
    name = settings.topic_prefix + topic
    wanted = topics._new_topic(settings, topic, 1).topic_configs | changes
    async with connection.admin(settings) as admin:
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, wanted)])

        async def is_shown():
            shown = await topics._configs(admin, [ConfigResource(ConfigResourceType.TOPIC, name)])
            return wanted.items() <= shown[name].items()

        await eventually(is_shown)


@pytest.mark.parametrize(
    ("topic", "changes", "mend"),
    [
        ("intake", {"retention.ms": "604800000"}, "retention.ms=-1"),
        ("intake", {"retention.bytes": "1000000000"}, "retention.bytes=-1"),
        ("intake", {"flush.messages": "10000"}, "flush.messages=1"),
        (
            "intake",
            {"cleanup.policy": "compact", "min.compaction.lag.ms": "604800000"},
            "cleanup.policy=delete",
        ),
        (
            "aside",
            {"retention.ms": "0", "cleanup.policy": "compact"},
            "cleanup.policy=delete,retention.ms=-1",
        ),
        ("provider.meta", {"retention.ms": "60000"}, "retention.ms=604800000"),
        ("events", {"cleanup.policy": "compact,delete"}, "cleanup.policy=delete"),
        ("dead", {"max.message.bytes": "1048588"}, "max.message.bytes=8388608"),
    ],
)
async def test_a_topic_that_could_lose_records_is_warned_of(deployment, warnings, topic, changes, mend):
    settings = deployment.settings
    await configure(settings, topic, changes)
    try:
        [warning] = await warnings(settings)
    finally:
        await configure(settings, topic, {"cleanup.policy": "delete", "retention.bytes": "-1"})
    assert warning.endswith(f"--alter --topic {deployment.topic(topic)} --add-config {mend}")


async def test_a_compacted_intake_is_refused_with_a_command_that_mends_it(deployment, warnings):
    settings = deployment.settings
    await configure(settings, "intake", {"cleanup.policy": "compact", "retention.ms": "1000"})
    with pytest.raises(SetupError, match="intake is compacted") as refusal:
        await topics.check(settings)
    arguments = shlex.split(str(refusal.value).partition("run: kafka-configs.sh")[2])
    result = await run(*await tools.kafka_program("kafka.admin.ConfigCommand"), *arguments)
    assert result.returncode == 0, result.stderr

    async def is_mended():
        with contextlib.suppress(SetupError):
            return await warnings(settings) == []

    await eventually(is_mended)


async def test_a_broker_that_is_down_still_counts_as_a_replica(tmp_path, exits, warnings):
    # Without a default to go by, and with no topic that shows the third broker.
    brokers = Kafka.cluster(tmp_path, 3, {"default.replication.factor": 1})
    for broker in brokers:
        watched_logs.add(broker.log)
        exits.push_async_callback(broker.kill)
    await asyncio.gather(*(broker.start() for broker in brokers))
    await brokers[2].stop()
    settings = Settings(kafka=brokers[0].address, topic_partitions=1)

    async def two_are_up():
        async with connection.admin(settings) as admin:
            return len((await admin.describe_cluster())["brokers"]) == 2

    await eventually(two_are_up)
    await topics.create(settings)
    async with connection.admin(settings) as admin:
        described = await admin.describe_topics()
    assert [len(topic["partitions"][0]["replicas"]) for topic in described] == [3] * len(topics.ALL)

    async def warns_of(settings, *patterns):
        try:
            found = await warnings(settings)
        except SetupError as error:
            raise AssertionError("a broker has not heard of the new topics yet") from error
        assert len(found) == len(patterns) and all(map(re.search, patterns, found)), found
        return True

    await eventually(lambda: warns_of(settings))
    await configure(settings, "intake", {"unclean.leader.election.enable": "true"})
    await eventually(
        lambda: warns_of(settings, "min.insync.replicas=2,unclean.leader.election.enable=false$")
    )

    lone = settings.model_copy(update={"topic_prefix": "lone."})
    await topics.create(lone.model_copy(update={"topic_replicas": 1}))
    await eventually(lambda: warns_of(lone, "one replica in a cluster of 2 brokers.*lone.intake"))


async def test_more_replicas_than_brokers_are_refused(new_deployment):
    with pytest.raises(SetupError, match="too few brokers for 3 replicas"):
        await topics.create((await new_deployment(POMBO_TOPIC_REPLICAS=3)).settings)
