"""`python -m tests.bench.kafka_in`: publishing through a Kafka source."""

import asyncio
import itertools
import os
import secrets
import statistics
import time
from functools import partial

import aiohttp
from aiokafka import AIOKafkaProducer

from pombo.runtime.tasks import background
from tests.bench import rig
from tests.support.producers import KafkaSource, event
from tests.support.stack import eventually

COUNT = int(os.environ.get("BENCH_EVENTS", 100_000))
_CONNECTIONS = 8


def _events(count, keyed=False):
    pads, run = [secrets.token_hex(127) for _ in range(1000)], secrets.token_hex(4)
    fields = (lambda number: {"idempotency_key": f"{run}-{number}"}) if keyed else lambda _: {}
    return [event(pads[number % 1000], **fields(number)) for number in range(count)]


async def _stored_per_second(pombo, tenant, events, send):
    """From the first send until Postgres has the last event."""
    stored = partial(
        (await pombo.db()).value, "SELECT last_seq FROM pombo.heads WHERE workspace = $1", tenant.workspace
    )
    wanted, began = await stored() + len(events), time.perf_counter()
    await send(events)

    async def has_all():
        return await stored() == wanted

    await eventually(has_all, timeout=120, interval=0.02)
    return len(events) / (time.perf_counter() - began)


async def _post(tenant, events):
    bodies = (b'{"events":[%b]}' % b",".join(events[at : at + 100]) for at in range(0, len(events), 100))
    async with aiohttp.ClientSession(headers={"authorization": f"Bearer {tenant.key}"}) as client:

        async def post_all():
            for body in bodies:
                async with client.post(tenant.url + "/events", data=body) as response:
                    assert response.status == 202
                    await response.read()

        await asyncio.gather(*(post_all() for _ in range(_CONNECTIONS)))


async def kafka_in(pombo):
    """Events of 256 bytes stored a second: over HTTP in calls of 100, from kcat, and the ratio; then with idempotency keys."""
    tenant = await pombo.new_tenant()
    await tenant.subscribe()
    source = await KafkaSource.create(pombo, tenant)

    def rate(send, count, keyed):
        return lambda: _stored_per_second(pombo, tenant, _events(count, keyed), send)

    senders = partial(_post, tenant), source.kcat
    await rig.paired(*(rate(send, COUNT // 10, False) for send in senders), rounds=1)
    return {
        "plain": await rig.paired(*(rate(send, COUNT, False) for send in senders)),
        "keyed": await rig.paired(*(rate(send, COUNT // 3, True) for send in senders)),
    }


async def kafka_neighbours(pombo):
    """The median and the most of a record's milliseconds to a long poll: alone, and beside another workspace's work."""
    quiet, loud = await pombo.new_tenant(), await pombo.new_tenant()
    inbox, source = await quiet.subscribe(), await KafkaSource.create(pombo, quiet)
    flooded, flood = await KafkaSource.create(pombo, loud), _events(COUNT // 2)
    names = (f"s{number}" for number in itertools.count())

    async def send_flood():
        while True:
            await _stored_per_second(pombo, loud, flood, flooded.kcat)

    async def churn():
        while True:
            await (await KafkaSource.create(pombo, loud, next(names))).delete()

    async with AIOKafkaProducer(bootstrap_servers=pombo.servers.kafka) as producer:

        async def latencies_ms():
            taken = []
            for _ in range(30):
                await asyncio.sleep(0.05)
                began = time.perf_counter()
                await producer.send_and_wait(source.topic, event())
                messages = await quiet.receive(inbox)
                taken.append((time.perf_counter() - began) * 1000)
                await quiet.ack(inbox, messages)
            return [round(statistics.median(taken)), round(max(taken))]

        await latencies_ms()
        figures = {"alone": await latencies_ms()}
        async with background(churn()):
            figures["sources_come_and_go"] = await latencies_ms()
        for _ in range(98):
            await KafkaSource.create(pombo, loud, next(names))
        figures["100_idle_sources"] = await latencies_ms()
        async with background(send_flood()):
            figures["flood"] = await latencies_ms()
    return figures


SCENARIOS = (kafka_in, kafka_neighbours)

if __name__ == "__main__":
    rig.main(*SCENARIOS)
