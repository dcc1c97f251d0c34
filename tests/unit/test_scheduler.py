"""Workers whose receivers are not known to work take turns."""

import asyncio

from pombo_processors.deliver.scheduler import NewestFirst, RoundRobin


def test_a_worker_that_is_alone_never_waits():
    turns, worker = RoundRobin(), asyncio.Event()
    for _ in range(3):
        assert turns.ask(worker)
        turns.end(worker, attempts=256)


async def test_workers_go_in_order_with_a_rest_between():
    turns, (first, second, third) = RoundRobin(), (asyncio.Event() for _ in range(3))
    assert [turns.ask(worker) for worker in (first, second, third)] == [True, False, False]

    turns.end(first, attempts=1)
    assert not turns.ask(second) and not turns.ask(first)
    await asyncio.wait_for(second.wait(), 30)
    assert not third.is_set()

    turns.leave(second)  # its receiver has answered, so it needs no turn
    assert third.is_set() and turns.ask(third) and not turns.ask(first)


async def test_the_latest_to_ask_does_not_wait_for_the_crowd():
    places, served = NewestFirst(2), []

    async def use(number):
        async with places:
            served.append(number)
            await asyncio.sleep(0)

    await asyncio.gather(*map(use, range(6)))
    await use(6)
    assert served == [0, 1, 5, 4, 3, 2, 6]
