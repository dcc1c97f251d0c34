"""Each record of a Kafka source becomes one event, in order, whatever happens to its readers."""

import asyncio
import json
import signal
from contextlib import closing

import pytest
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from pombo.errors import UnavailableError
from pombo.kafka import batches
from pombo.kafka.broker import Broker
from pombo.kafka.producer import open_producer
from pombo.sources.kafka import cursors, lag, readers
from pombo.sources.kafka.intake import Batch, Intake
from tests.support.producers import KafkaSource, event
from tests.support.stack import eventually
from tests.support.tenant import expect


@pytest.fixture(scope="module")
async def pombo(deployment):
    """Nothing reads its sources until a test does."""
    await asyncio.gather(deployment.start("api"), deployment.start("process", "store"))
    return deployment


@pytest.fixture
async def tenant(pombo, exits):
    tenant = await pombo.new_tenant()
    exits.push_async_callback(tenant.http.delete, "/sources/orders")
    return tenant


@pytest.fixture
async def producer(pombo):
    async with open_producer(pombo.settings) as producer:
        yield producer


class Cut:
    """A producer whose process dies before or after it sends."""

    def __init__(self, producer=None):
        self._producer = producer

    async def send(self, *record):
        self.record = record
        if self._producer:
            await self._producer.send(*record)
        raise UnavailableError("cut")


async def next_batch(pombo, source, max_events=None):
    """What a reader that starts now would send first from partition 0."""
    db, workspace, place = await pombo.db(), source.tenant.workspace, (source.topic, 0)
    [row] = await db.fetch(
        "SELECT id, name, type_prefix, customer FROM pombo.sources WHERE workspace = $1", workspace
    )
    with closing(Broker(pombo.settings)) as broker:
        topic = (await broker.describe([source.topic]))[source.topic]
        [cursor] = await cursors.load(db, workspace, [(readers.Source(*row), topic.id, 0)])
        fetched = await broker.fetch({place: cursor.next_offset}, 5, 2**20)
    batch = Batch(max_events)
    async for run in batches.runs(fetched[place], cursor.next_offset):
        if batch.add(cursor, *run) is not None:
            break
    return batch


async def stored(pombo, tenant):
    """The data of all that is on `intake` by now, in the order of storing."""
    marker = (await tenant.publish("marker"))[4:]
    select = "SELECT id, type, payload::text FROM pombo.events WHERE account_id = $1 ORDER BY seq"

    async def read():
        rows = await (await pombo.db()).fetch(select, tenant.workspace)
        return marker in [row["id"] for row in rows] and rows

    return [json.loads(data) for _, type, data in await eventually(read) if type != "marker"]


@pytest.mark.parametrize("died", ["before sending", "after sending"])
async def test_a_claim_is_sent_again_under_the_same_ids_and_counted_once(pombo, tenant, producer, died):
    admin = AIOKafkaAdminClient(bootstrap_servers=pombo.servers.kafka)
    await admin.start()  # without the broker's time in the records, only the claim can fix the ids
    await admin.create_topics([NewTopic(pombo.topic(f"in.{tenant.workspace}.orders"), 1, 1)])
    await admin.close()
    db, source = await pombo.db(), await KafkaSource.create(pombo, tenant)
    keyed = event(2, idempotency_key="k")
    await source.kcat([event(0), b"bad", event(1), keyed, keyed, event(3), event(4)], "-p", 0)

    cut = Cut(producer if died == "after sending" else None)
    with pytest.raises(UnavailableError, match="cut"):
        await Intake(db, cut).send(tenant.workspace, await next_batch(pombo, source, max_events=5))
    intake = Intake(db, producer)
    sent = [
        await intake.send(tenant.workspace, await next_batch(pombo, source, most)) for most in (1, None, None)
    ]
    await producer.send(*cut.record)  # the first reader was only frozen

    assert sent == [1, 4, 1]
    assert await stored(pombo, tenant) == [0, 1, 2, 3, 4]
    await source.counts_reach(5, duplicate=1, refused=1)


async def test_a_type_that_changes_after_a_claim_changes_no_verdict(pombo, tenant, producer):
    async def send(schema, through):
        declared = {"schema": {"type": schema}, "validation": "enforce", "force": True}
        expect(await tenant.http.put("/types/order.paid", json=declared), 200)
        intake, batch = Intake(await pombo.db(), through), await next_batch(pombo, source)
        await intake.check_types(tenant.workspace, batch)
        await intake.send(tenant.workspace, batch)

    source = await KafkaSource.create(pombo, tenant)
    await source.kcat([event(1), event("two")], "-p", 0)
    with pytest.raises(UnavailableError, match="cut"):
        await send("integer", Cut())
    await send("string", producer)
    assert await stored(pombo, tenant) == [1]
    await source.counts_reach(1, refused=1)


async def test_of_two_readers_of_one_record_the_second_sends_nothing(pombo, tenant, producer):
    source, intake = await KafkaSource.create(pombo, tenant), Intake(await pombo.db(), producer)
    await source.kcat([event(0), b"bad"], "-p", 0)
    first, second = await next_batch(pombo, source), await next_batch(pombo, source)
    await intake.send(tenant.workspace, first)
    with pytest.raises(cursors.StaleError):
        await intake.send(tenant.workspace, second)
    await source.counts_reach(1, refused=1)


async def test_cursors_that_a_restore_has_set_back_repeat_no_event(pombo, tenant, producer):
    db, source = await pombo.db(), await KafkaSource.create(pombo, tenant)
    await source.kcat(map(event, range(3)), "-p", 0)
    for _ in range(2):
        await db.fetch("DELETE FROM pombo.kafka_cursors WHERE workspace = $1", tenant.workspace)
        assert await Intake(db, producer).send(tenant.workspace, await next_batch(pombo, source)) == 3
    assert await stored(pombo, tenant) == [0, 1, 2]


async def test_lag_is_known_while_no_processor_reads(pombo, tenant, producer):
    db = await pombo.db()
    assert await lag.read(db, pombo.settings) is None
    source, labels = await KafkaSource.create(pombo, tenant), (tenant.workspace, "orders")
    await source.kcat(map(event, range(3)), "-p", 0)
    behind = await lag.read(db, pombo.settings)
    assert behind.records == {labels: 3}
    assert 0 < behind.seconds < 60
    await Intake(db, producer).send(tenant.workspace, await next_batch(pombo, source))
    assert await lag.read(db, pombo.settings) == ({labels: 0}, 0)


async def test_a_killed_and_a_frozen_processor_lose_and_repeat_nothing(pombo, tenant, exits):
    db, source, count = await pombo.db(), await KafkaSource.create(pombo, tenant), 12_000
    await source.kcat([b"%d|%b" % (number % 7, event(number)) for number in range(count)], "-K", "|")
    limit = "INSERT INTO pombo.workspace_limits (workspace, events_per_second) VALUES ($1, 1000)"
    await db.fetch(limit, tenant.workspace)  # so that each fault finds records left

    async def goes_on():
        before = (await source.read())["accepted"]

        async def has_more():
            return (await source.read())["accepted"] > before

        await eventually(has_more, interval=0.005)

    async def replace_the_reader():
        role = pombo.add("process", "kafka")
        exits.push_async_callback(role.kill)
        await role.start()
        await goes_on()
        return role

    await (await replace_the_reader()).kill()
    await db.fetch("DELETE FROM pombo.kafka_readers")  # rather than wait for its absence
    frozen = await replace_the_reader()
    frozen.send_signal(signal.SIGSTOP)
    await replace_the_reader()
    frozen.send_signal(signal.SIGCONT)
    await db.fetch("DELETE FROM pombo.workspace_limits WHERE workspace = $1", tenant.workspace)

    await source.counts_reach(count)
    numbers = await stored(pombo, tenant)
    assert len(numbers) == count
    for key in range(7):
        assert [each for each in numbers if each % 7 == key] == list(range(key, count, 7))
