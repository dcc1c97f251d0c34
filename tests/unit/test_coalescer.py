"""Calls that arrive during one piece of work share the next."""

import asyncio

import pytest

from pombo.errors import UnavailableError
from pombo.runtime.coalescer import Coalescer, Linger


class Work:
    def __init__(self, error=None):
        self.batches, self.error = [], error

    async def __call__(self, items):
        self.batches.append(items)
        await asyncio.sleep(0)
        if self.error and len(self.batches) == 1:
            raise self.error
        return [item.upper() for item in items]


async def test_a_batch_has_one_key_and_one_kind_and_ends_at_its_size():
    coalescer, work = Coalescer(max_size=4), Work()
    calls = [("k", "a", 2, 1), ("k", "b", 1, 2), ("other", "c", 1, 1), ("k", "d", 3, 1), ("k", "e", 1, 1)]

    answers = await asyncio.gather(*(coalescer.submit(key, work, *rest) for key, *rest in calls))

    assert answers == list("ABCDE")
    assert work.batches == [["a", "d"], ["c"], ["b"], ["e"]]


async def test_a_call_that_has_given_up_is_left_out():
    coalescer, work = Coalescer(max_size=9), Work()
    coalescer.submit("k", work, "a", 1).cancel()

    assert await coalescer.submit("k", work, "b", 1) == "B"
    assert work.batches == [["b"]]


@pytest.mark.parametrize(
    ("error", "fail_together", "second_fails"),
    [
        (UnavailableError("away"), True, True),
        (UnavailableError("away"), False, False),
        (KeyError(), True, False),
    ],
)
async def test_only_an_outage_may_fail_those_who_wait(error, fail_together, second_fails):
    coalescer, work = Coalescer(max_size=1, fail_together=fail_together), Work(error)

    answers = await asyncio.gather(
        *(coalescer.submit("k", work, each, 1) for each in "ab"), return_exceptions=True
    )

    assert answers == [error, error if second_fails else "B"]


async def test_it_lingers_for_callers_that_overlap_but_not_for_one_alone():
    coalescer, work = Coalescer(max_size=99, linger=Linger(seconds=3600, below_size=99)), Work()

    async def call_twice(item, turns_between):
        await coalescer.submit("k", work, item, 1)
        for _ in range(turns_between):
            await asyncio.sleep(0)
        await coalescer.submit("k", work, item, 1)

    await asyncio.wait_for(call_twice("a", 0), 30)
    await asyncio.wait_for(asyncio.gather(call_twice("b", 0), call_twice("c", 20)), 30)

    assert work.batches == [["a"], ["a"], ["b", "c"], ["b", "c"]]


async def test_it_does_not_linger_for_callers_that_are_not_expected_back():
    coalescer, work = Coalescer(max_size=99, linger=Linger(3600, 99, comes_back=str.islower)), Work()

    await asyncio.gather(*(coalescer.submit("k", work, item, 1) for item in "ab"))

    assert await asyncio.wait_for(coalescer.submit("k", work, "c", 1), 30) == "C"
