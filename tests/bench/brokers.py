"""Delivery to Kafka beside pull, and to RabbitMQ beside Outpost."""

import asyncio
import contextlib
import os
import secrets
import statistics
import time
from functools import partial
from urllib.parse import unquote, urlsplit

import aiormq
from aiokafka import AIOKafkaConsumer

from pombo_cli.bench import generator
from pombo_cli.bench.generator import Ends
from pombo_cli.bench.load import TYPE, Load
from pombo_cli.bench.target import Pombo
from tests.bench import outpost, rig
from tests.support.destinations.rabbitmq import RabbitMQServer


def _subscribed(tenant, delivery, consumer_of):
    """A target that publishes as `pombo bench` does, to a subscription with this `delivery`."""

    @contextlib.asynccontextmanager
    async def target(load, tally):
        made = await tenant.subscribe(TYPE, **delivery)
        async with (
            consumer_of(made, tally) as consume,
            Pombo(*tenant.env.values())(Load("accept", connections=load.connections), tally) as ends,
        ):
            yield Ends(ends.publishers, [consume])
        await tenant.http.delete(tenant.path(made))

    return target


async def _run(target, load):
    result = await generator.run(target, load)
    assert (result.missing, result.repeated) == (0, 0), result
    return result


async def to_kafka(pombo):
    """Events a second from publish to a consumer: by pull, and through the workspace's own topic."""

    @contextlib.asynccontextmanager
    async def reading(subscription, tally):
        async def consume():
            while True:
                batches = (await consumer.getmany(timeout_ms=1000)).values()
                tally.note_delivered(b"".join([record.value for batch in batches for record in batch]))

        async with AIOKafkaConsumer(
            subscription["topic"], bootstrap_servers=pombo.servers.kafka, auto_offset_reset="earliest"
        ) as consumer:
            yield consume

    async def pulled(count=100_000):
        return await rig.pull_rate(await pombo.new_tenant(), count)

    async def written(count=100_000):
        target = _subscribed(await pombo.new_tenant(), {"mode": "kafka", "topic": "bench"}, reading)
        return (await _run(target, Load(count=count))).delivered_per_second

    for warm_up in (pulled, written):
        await warm_up(30_000)
    return dict(zip(("pull", "kafka", "ratio"), await rig.paired(pulled, written), strict=True))


class _Queue:
    """A durable queue behind an exchange of its name. It is read only once it is full, since that costs more than filling it."""

    def __init__(self, channel, count):
        self.name, self._channel, self._count = f"bench-{secrets.token_hex(4)}", channel, count
        self.per_second = None

    @contextlib.asynccontextmanager
    async def filling(self, _, tally):
        channel = self._channel
        await channel.exchange_declare(self.name, exchange_type="topic", durable=True)
        await channel.queue_declare(self.name, durable=True)
        await channel.queue_bind(self.name, self.name, "#")

        async def note(message):
            tally.note_delivered(message.body)

        async def consume():
            began = time.perf_counter()
            while (await channel.queue_declare(self.name, passive=True)).message_count < self._count:
                await asyncio.sleep(0.05)
            self.per_second = self._count / (time.perf_counter() - began)
            await channel.basic_consume(self.name, note, no_ack=True, consumer_tag=self.name)

        yield consume
        await channel.basic_cancel(self.name)
        await channel.queue_delete(self.name)
        await channel.exchange_delete(self.name)


def _through_outpost(url, queue):
    broker = urlsplit(url)
    destination = {
        "type": "rabbitmq",
        "config": {"server_url": f"{broker.hostname}:{broker.port}", "exchange": queue.name, "tls": "false"},
        "credentials": {"username": unquote(broker.username), "password": unquote(broker.password)},
    }

    @contextlib.asynccontextmanager
    async def target(load, tally):
        access = os.environ["OUTPOST_URL"], os.environ["OUTPOST_API_KEY"]
        async with (
            queue.filling(None, tally) as consume,
            outpost.target(*access, load, tally, destination) as ends,
        ):
            yield Ends(ends.publishers, [consume])

    return target


async def to_rabbitmq(pombo):
    """Events a second from publish into a queue. With OUTPOST_URL, OUTPOST_API_KEY and the RABBITMQ_URL of a broker on
    loopback that both may reach, also Outpost's.
    """
    async with contextlib.AsyncExitStack() as exits:
        if not (url := os.environ.get("RABBITMQ_URL")):
            url = (
                await exits.enter_async_context(RabbitMQServer(pombo.folder / "rabbitmq").running())
            ).admin_url
        channel = await (await exits.enter_async_context(aiormq.connect(url))).channel()

        async def ours(count, batch):
            queue = _Queue(channel, count)
            delivery = {"mode": "rabbitmq", "url": url, "exchange": queue.name}
            load = Load(count=count, batch=batch, connections=8 if batch > 1 else 32, patience_seconds=120)
            await _run(_subscribed(await pombo.new_tenant(), delivery, queue.filling), load)
            return queue.per_second

        async def theirs(count=10_000):
            queue = _Queue(channel, count)
            await _run(
                _through_outpost(url, queue), Load(count=count, batch=1, connections=32, patience_seconds=120)
            )
            return queue.per_second

        figures = {}
        for name, count, batch in (("100_a_call", 50_000, 100), ("1_a_call", 10_000, 1)):
            await ours(count // 5, batch)
            if "OUTPOST_URL" in os.environ:
                await theirs(2000)
                medians = await rig.paired(theirs, partial(ours, count, batch))
                figures[name] = dict(zip(("outpost", "pombo", "ratio"), medians, strict=True))
            else:
                figures[name] = {
                    "pombo": round(statistics.median([await ours(count, batch) for _ in range(3)]))
                }
        return figures


SCENARIOS = to_kafka, to_rabbitmq

if __name__ == "__main__":
    rig.main(*SCENARIOS)
