"""A stage gets every record, in order, whatever its Faust app does."""

import asyncio
import contextlib
import gc
import logging
import threading
import weakref

import psutil
import pytest
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete

from pombo.kafka import connection, topics
from pombo.kafka.offsets import ConsumerOffsets
from pombo.kafka.partitioner import partition_of
from pombo.kafka.producer import open_producer
from pombo.kafka.records import Record
from pombo_processors.consumer import agent as agents
from pombo_processors.consumer.loop import Batches
from pombo_processors.consumer.stage import Services, Stage
from tests.support.stack import Deployment, eventually


class Recorder(Stage):
    name = "store"

    def __init__(self):
        self.records = []
        self.may_finish = asyncio.Event()
        self.may_finish.set()

    async def apply(self, records):
        self.records += records
        await self.may_finish.wait()

    async def wait_for(self, value):
        await eventually(lambda: any(record.value == value for record in self.records))


async def test_a_record_that_waits_for_room_is_not_committed_past_those_that_a_rebalance_drops():
    stage, commits = Recorder(), []

    async def commit(offsets):
        commits.append(offsets["intake", 0].offset)

    def record(offset):
        return Record("intake", 0, offset, None, bytes(2**20))

    stage.may_finish.clear()
    batches = Batches(stage, commit, asyncio.Future())
    await batches.add(record(0))
    await eventually(lambda: stage.records)
    await batches.add(record(1))
    waiting = asyncio.create_task(batches.add(record(2)))
    closing = asyncio.create_task(batches.close(30))
    await waiting
    stage.may_finish.set()
    await closing
    assert commits == [1]


@pytest.fixture(scope="module")
async def services(servers, tmp_path_factory):
    async with Deployment(servers, tmp_path_factory.mktemp("agents"), POMBO_TOPIC_PARTITIONS=1) as deployment:
        settings = deployment.settings
        await topics.create(settings)
        async with (
            open_producer(settings) as producer,
            contextlib.aclosing(ConsumerOffsets(settings)) as progress,
        ):
            yield Services(settings, None, producer, progress)


@pytest.fixture
async def agent(services, monkeypatch):
    monkeypatch.setattr(agents, "_CHECK_SECONDS", 0.05)
    agent, stop = agents.Agent(services, Recorder()), asyncio.Event()
    running = asyncio.create_task(agent.run(stop))
    yield agent
    stop.set()
    await running


async def passes(agent, value):
    await agent._services.producer.send(topics.INTAKE, b"key", value)
    await agent._stage.wait_for(value)


async def test_an_app_that_crashes_is_replaced_and_leaves_nothing_behind(agent, caplog):
    caplog.set_level(logging.CRITICAL, "faust")  # pytest keeps logged tracebacks, and they keep their app

    def held():
        return threading.active_count(), psutil.Process().num_fds()

    await passes(agent, b"before")
    threads, files = held()
    crashed = weakref.WeakSet()
    for number in range(3):
        crashed.add(agent._app)
        await agent._app.crash(RuntimeError("planted"))
        await eventually(lambda: agent.ready and agent._app not in crashed)
        await passes(agent, b"after %d" % number)

    def is_tidy():
        gc.collect()
        assert len(crashed) <= 1
        assert held()[0] <= threads
        return held()[1] <= files + 2  # a client connects when it first needs to

    await eventually(is_tidy, interval=0.5)


async def test_a_record_that_faust_passes_over_is_read_again_each_time(agent):
    await passes(agent, b"first")
    is_next, chances = agent._is_next, [False, False]

    async def lose_twice(record):
        return chances.pop() if record.value == b"second" and chances else await is_next(record)

    agent._is_next = lose_twice
    await agent._services.producer.send(topics.INTAKE, b"key", b"second")
    await passes(agent, b"third")
    assert [record.value for record in agent._stage.records[-2:]] == [b"second", b"third"]
    assert not chances


@pytest.fixture
def watchful(monkeypatch):
    monkeypatch.setattr(agents, "_WATCH_SECONDS", 0.5)


async def test_an_app_that_hangs_is_replaced(watchful, agent):
    await passes(agent, b"before the hang")
    hung = agent._app
    hung.flow_control.suspend()
    await passes(agent, b"after the hang")
    assert agent._app is not hung


async def test_a_gap_in_the_log_itself_is_passed(agent):
    await passes(agent, b"before the gap")
    app, settings = agent._app, agent._services.settings
    async with connection.admin(settings) as admin:
        partition = TopicPartition(settings.topic_prefix + topics.INTAKE, 0)
        await admin.delete_records({partition: RecordsToDelete(agent._expected[topics.INTAKE, 0])})
    agent._expected[topics.INTAKE, 0] = 0  # as if retention had come before the stage
    await passes(agent, b"after the gap")
    assert agent._app is app


@pytest.fixture
async def two_partitions(new_deployment, exits, monkeypatch):
    """An agent that is checked often, and a function that fills one of its partitions."""
    for name in ("_WATCH_SECONDS", "_DOUBT_SECONDS"):
        monkeypatch.setattr(agents, name, 0.8)
    settings = (await new_deployment()).settings
    await topics.create(settings)
    producer = await exits.enter_async_context(open_producer(settings))
    offsets = await exits.enter_async_context(contextlib.aclosing(ConsumerOffsets(settings)))
    agent, stop = agents.Agent(Services(settings, None, producer, offsets), Recorder()), asyncio.Event()
    keys = {partition_of(key, 2): key for key in (b"%d" % number for number in range(20))}

    async def fill(partition, count):
        await producer.send_many(topics.INTAKE, [(keys[partition], b"x", [])] * count)

    running = asyncio.create_task(agent.run(stop))
    await fill(0, 1)
    await fill(1, 1)
    await eventually(lambda: len(agent._stage.records) == 2)
    yield agent, fill
    stop.set()
    await running


async def test_a_partition_that_waits_behind_anothers_burst_restarts_nothing(two_partitions):
    agent, fill = two_partitions
    app, is_next = agent._app, agent._is_next

    async def slowly(record):
        await asyncio.sleep(0.003)
        return await is_next(record)

    agent._is_next = slowly
    await fill(0, 1000)
    await fill(1, 1)
    await eventually(lambda: len(agent._stage.records) >= 1003)
    assert agent._app is app


async def test_a_partition_that_is_stuck_while_another_moves_is_found(two_partitions):
    agent, fill = two_partitions
    app, is_next = agent._app, agent._is_next

    async def all_but_one(record):
        return (agent._app is not app or record.partition == 0) and await is_next(record)

    async def is_read_amid_traffic():
        await fill(0, 1)
        return any((record.partition, record.offset) == (1, 1) for record in agent._stage.records)

    agent._is_next = all_but_one
    await fill(1, 1)
    await eventually(is_read_amid_traffic)
    assert agent._app is not app
