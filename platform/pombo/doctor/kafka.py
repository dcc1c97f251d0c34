"""The connections to Kafka's brokers, its ACLs, the topics and its clock."""

import asyncio
from contextlib import closing
from functools import partial
from typing import NamedTuple

from pombo.doctor import clocks
from pombo.doctor.report import Check, Report
from pombo.errors import UnavailableError
from pombo.kafka import clock, connection, rights, topics
from pombo.kafka.broker import Address, Broker, advertised
from pombo.settings import Settings

_ANY_NAME = "doctor.example"  # of a workspace's topic, which need not exist


class _Need(NamedTuple):
    resource: str
    prefix: str  # this and the names come after `POMBO_TOPIC_PREFIX`
    names: tuple[str, ...]
    operations: tuple[str, ...]
    only_for: str = ""  # what alone fails without it, if it is optional


_NEEDS = (
    _Need("topic", "", topics.ALL, ("Read", "Write")),
    _Need("group", "", tuple(topics.READ_BY_STAGE), ("Read",)),
    _Need("topic", topics.INTAKE, (topics.INTAKE,), ("Delete",)),
    _Need("topic", topics.ASIDE, (topics.ASIDE,), ("Delete",), "erasing and discarding what is set aside"),
    _Need("topic", "", topics.ALL, ("DescribeConfigs",), "checking the topics' settings"),
    _Need("topic", "", topics.ALL, ("Create",), "creating topics in `pombo migrate`"),
    _Need("topic", "in.", (f"in.{_ANY_NAME}",), ("Create", "Delete"), "the topics of Kafka sources"),
    _Need("topic", "out.", (f"out.{_ANY_NAME}",), ("Create",), "workspaces' own topics"),
)


async def _reaches(check: Check, settings: Settings, node: int, address: Address) -> bool:
    with closing(Broker(settings, address)) as client:
        try:
            await client.describe([])
        except UnavailableError as error:
            check.add(
                "error",
                f"broker {node} gives its address as {address[0]}:{address[1]}, where this host "
                f"cannot use it ({type(error.__cause__).__name__}); check its advertised.listeners, DNS and the firewall",
            )
            return False
    return True


async def _examine_brokers(check: Check, settings: Settings) -> list[int]:
    """Returns the ids of those that answer."""
    async with connection.admin(settings) as admin:
        brokers = advertised(admin)
    answers = await asyncio.gather(*(_reaches(check, settings, *each) for each in brokers.items()))
    check.ok(f"{sum(answers)} of {len(brokers)} brokers answer, over {settings.kafka_security_protocol}")
    return [node for node, answered in zip(brokers, answers, strict=True) if answered]


async def _examine_acls(check: Check, settings: Settings, nodes: list[int]) -> None:
    prefix = settings.topic_prefix

    def names(resource: str) -> list[str]:
        return sorted({prefix + name for need in _NEEDS if need.resource == resource for name in need.names})

    async with connection.admin(settings) as admin:
        held = {
            "topic": await rights.on_topics(admin, names("topic")),
            "group": await rights.on_groups(admin, names("group"), nodes),
        }
    for need in _NEEDS:
        told = [
            held[need.resource][prefix + name] for name in need.names if prefix + name in held[need.resource]
        ]
        if lacking := [
            operation for operation in need.operations if any(operation not in each for each in told)
        ]:
            check.add(
                "warning" if need.only_for else "error",
                f"the user lacks {' and '.join(lacking)} on the {need.resource}s {prefix}{need.prefix}*"
                f"{need.only_for and f', which is only for {need.only_for}'}; run: kafka-acls.sh --bootstrap-server "
                f"{settings.require_kafka()[0]} --add --allow-principal User:{settings.kafka_username or 'NAME'} "
                f"{' '.join(f'--operation {each}' for each in lacking)} --{need.resource} {prefix}{need.prefix} "
                "--resource-pattern-type prefixed",
            )
    if not held["group"]:
        check.add("skipped", "Kafka tells the rights on groups only once any consumer has joined one")
    check.ok("the user has every right that Pombo uses")


async def _examine_topics(check: Check, settings: Settings) -> None:
    await topics.check(settings)
    check.ok(f"all {len(topics.ALL)} exist, and Kafka shows no setting that could lose or refuse a record")


async def _examine_clock(check: Check, settings: Settings, node: int) -> None:
    async with connection.admin(settings) as admin:
        if not await clocks.compare(check, "Kafka's controller", partial(clock.controller_time, admin, node)):
            check.add(
                "skipped", "Kafka tells its time only in KRaft mode, to a user with Describe on the cluster"
            )


async def examine(report: Report, settings: Settings) -> None:
    nodes: list[int] = []
    async with report.check("kafka") as check:
        nodes = await _examine_brokers(check, settings)
    if not nodes:
        report.skip("acls", "topics", "kafka_clock", reason="it needs Kafka")
        return
    async with report.check("acls") as check:
        await _examine_acls(check, settings, nodes)
    async with report.check("topics") as check:
        await _examine_topics(check, settings)
    async with report.check("kafka_clock") as check:
        await _examine_clock(check, settings, nodes[0])
