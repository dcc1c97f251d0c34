"""Bare Kafka through aiokafka: a record for each event, acknowledged by all replicas, and committed offsets."""

import contextlib
from functools import partial

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from pombo_cli.bench.generator import Ends


async def _publish(producer, partition, numbers, data):
    batch = producer.create_batch()
    for each in data:
        assert batch.append(key=None, value=each, timestamp=None), "the batch is full"
    await (await producer.send_batch(batch, partition.topic, partition=partition.partition))


async def _consume(consumer, tally):
    while True:
        if batches := await consumer.getmany(timeout_ms=1000):
            tally.note_delivered(b"".join([record.value for batch in batches.values() for record in batch]))
            await consumer.commit()


@contextlib.asynccontextmanager
async def target(address, load, tally):
    """Each publisher has a partition, and one consumer reads them all."""
    topic = f"bench.{tally.events.mark.decode()}"
    partitions = [TopicPartition(topic, number) for number in range(load.connections)]
    async with contextlib.AsyncExitStack() as stack:
        admin = AIOKafkaAdminClient(bootstrap_servers=address)
        stack.push_async_callback(admin.close)
        await admin.start()
        await admin.create_topics([NewTopic(topic, len(partitions), 1)])
        stack.push_async_callback(admin.delete_topics, [topic])
        size = 2 * load.batch * (load.size + 100)
        producer = await stack.enter_async_context(
            AIOKafkaProducer(bootstrap_servers=address, acks="all", max_batch_size=size)
        )
        consumer = await stack.enter_async_context(
            AIOKafkaConsumer(bootstrap_servers=address, group_id=topic, enable_auto_commit=False)
        )

        async def count_stored():
            return sum((await consumer.end_offsets(partitions)).values()) - len(partitions)

        # Untimed, these wait for each partition's leader and for the group's coordinator.
        for partition in partitions:
            await _publish(producer, partition, range(0), [b"{}"])
        if load.mode == "pull":
            consumer.assign(partitions)
            await consumer.seek_to_beginning()
            await consumer.commit()
        consumers = [partial(_consume, consumer, tally)] if load.mode == "pull" else []
        yield Ends([partial(_publish, producer, each) for each in partitions], consumers, count_stored)
