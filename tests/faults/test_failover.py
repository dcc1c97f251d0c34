"""A Kafka client follows the cluster. Its own timeouts are longer than any test, so none of them comes to its help."""

import asyncio
import contextlib
import signal

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic

from pombo.errors import UnavailableError
from pombo.kafka import connection
from pombo.kafka.broker import Broker
from tests.support.stack import eventually


@pytest.fixture
def options(started_cluster):
    return connection.client_options(started_cluster.deployment.settings) | {"request_timeout_ms": 600_000}


@pytest.fixture
async def place(started_cluster, request):
    """A partition that has a record, and whose leader is the first broker."""
    name = request.node.name
    async with connection.admin(started_cluster.deployment.settings) as admin:
        await admin.create_topics([NewTopic(name, -1, -1, {0: [1, 2, 3]})])
    async with AIOKafkaProducer(bootstrap_servers=started_cluster.kafka, acks="all") as producer:
        await producer.send_and_wait(name, b"first")
    return TopicPartition(name, 0)


@contextlib.contextmanager
def frozen(*brokers):
    for each in brokers:
        each.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for each in brokers:
            each.send_signal(signal.SIGCONT)


async def next_value(consumer):
    return (await asyncio.wait_for(consumer.getone(), 40)).value


async def test_a_consumer_that_asks_a_former_leader_where_to_start_finds_the_new_one(options, place):
    async with AIOKafkaConsumer(**options, auto_offset_reset="earliest") as consumer:
        await consumer._client.set_topics([place.topic])
        known = consumer._client.cluster._partitions[place.topic]
        known[0] = known[0]._replace(leader=2)
        consumer.assign([place])
        assert await next_value(consumer) == b"first"


async def test_a_frozen_broker_keeps_a_client_from_no_other_and_is_left_once_the_cluster_drops_it(
    started_cluster, options, place
):
    leader = started_cluster.brokers[0]
    async with (
        AIOKafkaConsumer(place.topic, **options, auto_offset_reset="earliest") as consumer,
        AIOKafkaProducer(**options, acks="all") as producer,
    ):
        assert await next_value(consumer) == b"first"
        await producer.partitions_for(place.topic)
        with frozen(leader):
            to_the_frozen = asyncio.create_task(producer.client.ready(1, group="another"))
            await asyncio.sleep(0)
            assert await asyncio.wait_for(producer.client.ready(2, group="another"), 40)
            assert not to_the_frozen.done()

            await asyncio.wait_for(producer.send_and_wait(place.topic, b"second"), 40)
            assert await next_value(consumer) == b"second"
            await eventually(to_the_frozen.done)


async def test_no_reader_starts_again_because_a_former_leaders_log_ends_early(
    started_cluster, options, place
):
    async def leader_once_in_step():
        [partition] = (await started_cluster.partitions())[place.topic]
        return len(partition["isr"]) == 3 and started_cluster.brokers[partition["leader"] - 1]

    former = await eventually(leader_once_in_step)
    others = [each for each in started_cluster.brokers if each is not former]
    settings, [address] = started_cluster.deployment.settings, connection.addresses([former.address])

    async def fetch(address, offset):
        with contextlib.closing(Broker(settings, address)) as broker:
            return (await broker.fetch({place: offset}, 0, 1024))[place]

    async with (
        AIOKafkaProducer(**options, acks="all") as producer,
        AIOKafkaConsumer(**options, auto_offset_reset="earliest") as consumer,
    ):
        await consumer._client.set_topics([place.topic])
        assert (await fetch(address, 2)).is_out_of_range, "a true leader is believed"

        former.send_signal(signal.SIGSTOP)
        await asyncio.wait_for(producer.send_and_wait(place.topic, b"second"), 40)
        with frozen(*others):  # so that it cannot learn of its successor
            former.send_signal(signal.SIGCONT)
            consumer.assign([place])
            consumer.seek(place, 2)
            with pytest.raises(UnavailableError):
                await fetch(address, 2)

        await asyncio.wait_for(producer.send_and_wait(place.topic, b"third"), 40)
        assert await next_value(consumer) == b"third"
        consumer.seek(place, 100)
        assert await next_value(consumer) == b"first", "a true leader is believed"
