"""Faults of the brokers, and of what is on their topics."""

import asyncio
import contextlib
import time
from functools import partial

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from pombo.kafka import topics
from pombo.kafka.records import VERSION, EventBatch, encode_record
from tests.faults.cluster import PARTITIONS, ports_of, start_brokers
from tests.faults.kinds.injection import FREEZE_SECONDS, Kind
from tests.faults.machine import NAMESPACES
from tests.support.stack import eventually

_INTERNAL_TOPICS = (topics.INTAKE, topics.DELIVERIES, topics.RETRIES, *topics.FROM_GATEWAY)


async def _intake_in_step(cluster):
    """Its partitions, once every topic's replicas are in step: a second loss would be another fault."""

    async def in_step():
        try:
            by_topic = await cluster.partitions()
        except KafkaError:
            return None
        is_whole = all(len(each["isr"]) == 3 for partitions in by_topic.values() for each in partitions)
        return is_whole and by_topic[cluster.deployment.topic(topics.INTAKE)]

    return await eventually(in_step, 60, interval=0.5)


async def _broker(injection, *, leading):
    """Of one partition of `intake`."""
    partition = injection.random.choice(await _intake_in_step(injection.cluster))
    nodes = [node for node in sorted(partition["replicas"]) if (node == partition["leader"]) == leading]
    return injection.cluster.brokers[injection.random.choice(nodes) - 1]


async def _do_without(injection, broker):
    """Recovery is timed from its end, so it holds the time that Kafka takes to name other leaders, which is noted."""
    cluster, began = injection.cluster, time.monotonic()

    async def is_replaced():
        with contextlib.suppress(KafkaError):
            leaders = {each["leader"] for topic in (await cluster.partitions()).values() for each in topic}
            return not leaders & {-1, broker.properties["node.id"]}

    async def time_election():
        await eventually(is_replaced, 60, interval=0.2)
        injection.fault.election_seconds = time.monotonic() - began

    await asyncio.gather(time_election(), injection.recovery())
    await broker.start()


async def kill_broker(injection, *, leading):
    broker = await _broker(injection, leading=leading)
    injection.strike()
    await broker.kill()
    await _do_without(injection, broker)


async def freeze_leader(injection):
    await injection.freeze(await _broker(injection, leading=True))


async def kill_all(injection):
    injection.strike()
    await asyncio.gather(*(broker.kill() for broker in injection.cluster.brokers))
    await injection.outage("kafka")
    await start_brokers(*injection.cluster.brokers)


async def split_from_brokers(injection):
    """Its clients still reach it, and it still takes itself for their leader."""
    cluster, leader = injection.cluster, await _broker(injection, leading=True)
    others = [each for each in cluster.brokers if each is not leader]
    async with cluster.network.split(([leader], ports_of(*others)), (others, ports_of(leader))):
        injection.strike()
        await injection.last(FREEZE_SECONDS)


async def split_from_pombo(injection):
    """The other brokers still reach it, so it stays the leader."""
    cluster, leader = injection.cluster, await _broker(injection, leading=True)
    clients = [role for name, roles in cluster.roles.items() if name != "relay" for role in roles]
    async with cluster.network.split((clients, ports_of(leader))):
        injection.strike()
        await injection.last(FREEZE_SECONDS)


async def fill_disk(injection):
    """A broker ends when it cannot write."""
    cluster, broker = injection.cluster, injection.cluster.brokers[0]
    await _intake_in_step(cluster)
    async with cluster.disks["kafka"].full():
        injection.strike()
        await asyncio.wait_for(broker.wait(), 90)
    await _do_without(injection, broker)


async def garbage(injection):
    cluster, history = injection.cluster, injection.history
    values = {
        "garbage": VERSION + injection.random.randbytes(200),
        "empty": b"",
        "null": None,
        "unknown version": b"\x7f" + encode_record(EventBatch("w0", []))[1:],
    }
    await _intake_in_step(cluster)
    injection.strike()
    async with AIOKafkaProducer(bootstrap_servers=cluster.kafka, acks="all") as producer:
        for topic in _INTERNAL_TOPICS:
            for kind, value in values.items():
                key, partition = (
                    f"{kind} on {topic}, {len(history.garbage)}",
                    injection.random.randrange(PARTITIONS),
                )
                await producer.send_and_wait(cluster.deployment.topic(topic), value, key.encode(), partition)
                history.garbage.add(key)


KINDS = {
    "kill-follower": Kind(partial(kill_broker, leading=False), {"kafka"}, is_slow=True),
    "kill-leader": Kind(partial(kill_broker, leading=True), {"kafka"}),
    "freeze-leader": Kind(freeze_leader, {"kafka"}),
    "kill-kafka": Kind(kill_all, {"kafka"}, is_slow=True),
    "split-leader-from-brokers": Kind(split_from_brokers, {"kafka"}, NAMESPACES),
    "split-leader-from-pombo": Kind(split_from_pombo, {"kafka"}, NAMESPACES),
    "fill-broker-disk": Kind(fill_disk, {"kafka"}, NAMESPACES, is_slow=True),
    "garbage": Kind(garbage, {"kafka"}),
}
