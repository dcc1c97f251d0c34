"""The batch loop: apply, flush and commit in order, and what `close` finishes or drops."""

import asyncio

import pytest

from pombo.errors import UnavailableError
from pombo.kafka.records import Record
from pombo_processors.consumer.fair_loop import give_way_seconds
from pombo_processors.consumer.loop import Batches
from pombo_processors.consumer.stage import Stage


class Steps(Stage):
    """Each step of the loop waits until the test has ended it, well or with an error."""

    def __init__(self):
        self._begun = asyncio.Queue()
        self.failure = asyncio.Future()
        self.batches = Batches(self, self._commit, self.failure)

    async def _step(self, *step):
        end = asyncio.Future()
        self._begun.put_nowait((step, end))
        await end

    async def apply(self, records):
        await self._step("apply", *(record.offset for record in records))

    async def flush(self):
        await self._step("flush")

    async def _commit(self, offsets):
        await self._step("commit", {partition: at.offset for (_, partition), at in offsets.items()})

    async def add(self, *offsets, partition=0, size_bytes=1):
        for offset in offsets:
            await self.batches.add(Record("intake", partition, offset, None, bytes(size_bytes)))

    async def begins(self, *expected):
        step, end = await asyncio.wait_for(self._begun.get(), 30)
        assert step == expected
        return end

    async def does(self, *expected):
        (await self.begins(*expected)).set_result(None)

    async def rests(self):
        for _ in range(20):
            await asyncio.sleep(0)
        assert self._begun.empty()


@pytest.fixture
async def steps():
    steps = Steps()
    yield steps
    await steps.batches.close(0)


async def test_each_step_begins_when_the_one_before_has_ended(steps):
    await steps.add(4, 5)
    await steps.add(9, partition=1)
    for step in [("apply", 4, 5, 9), ("flush",), ("commit", {0: 6, 1: 10})]:
        end = await steps.begins(*step)
        await steps.rests()
        end.set_result(None)


async def test_a_flush_covers_only_what_was_applied_before_it_began(steps):
    await steps.add(0)
    await steps.does("apply", 0)
    flush = await steps.begins("flush")
    await steps.add(1)
    await steps.does("apply", 1)
    await steps.rests()
    flush.set_result(None)
    await steps.does("commit", {0: 1})
    await steps.does("flush")
    await steps.does("commit", {0: 2})


async def test_an_outage_repeats_the_step_and_holds_back_what_came_later(steps):
    await steps.add(0)
    first = await steps.begins("apply", 0)
    await steps.add(1)
    first.set_exception(UnavailableError("away"))
    await steps.does("apply", 0)
    await steps.begins("apply", 1)
    (await steps.begins("flush")).set_exception(UnavailableError("away"))
    await steps.does("flush")
    await steps.does("commit", {0: 1})


@pytest.mark.parametrize("done", [[], [("apply", 0)]], ids=["apply", "flush"])
async def test_a_bug_is_reported_and_nothing_is_committed(steps, done):
    await steps.add(0)
    for step in done:
        await steps.does(*step)
    (await steps.begins(*(("flush",) if done else ("apply", 0)))).set_exception(KeyError("planted"))
    with pytest.raises(KeyError, match="planted"):
        await asyncio.wait_for(steps.failure, 30)
    await steps.rests()


async def test_a_full_batch_makes_the_next_record_wait(steps):
    await steps.add(0)
    first = await steps.begins("apply", 0)
    assert not steps.batches.was_full()
    await steps.add(1, size_bytes=2**20)
    adding = asyncio.create_task(steps.add(2))
    await steps.rests()
    assert not adding.done()
    first.set_result(None)
    await adding
    assert [steps.batches.was_full(), steps.batches.was_full()] == [True, False]


async def test_close_commits_what_was_started_and_drops_the_rest(steps):
    await steps.add(0)
    started = await steps.begins("apply", 0)
    await steps.add(1)
    closing = asyncio.create_task(steps.batches.close(30))
    await steps.rests()
    await steps.add(2)
    started.set_result(None)
    await steps.does("flush")
    commit = await steps.begins("commit", {0: 1})
    assert not closing.done()
    commit.set_result(None)
    await closing
    await steps.rests()


async def test_close_cancels_a_step_that_does_not_end_in_time(steps):
    await steps.add(0)
    started = await steps.begins("apply", 0)
    await steps.batches.close(0.01)
    assert started.cancelled()
    await steps.rests()
    assert not steps.failure.done()


@pytest.mark.parametrize(
    ("arrived_bytes", "cpu_wait_seconds", "rest_seconds"),
    [(999, 1, 0), (5000, 0, 0), (1000, 0.01, 0.1), (5000, 60, 0.3)],
    ids=["keeps up", "cores are free", "outrun on busy cores", "bounded"],
)
def test_a_key_gives_way_only_while_it_is_outrun_and_cores_are_short(
    arrived_bytes, cpu_wait_seconds, rest_seconds
):
    assert give_way_seconds(1000, arrived_bytes, cpu_wait_seconds) == pytest.approx(rest_seconds)
