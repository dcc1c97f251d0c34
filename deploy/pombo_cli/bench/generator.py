"""Driving any target with a load."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any

from pombo_cli.bench.load import Load
from pombo_cli.bench.tally import Result, Tally

_POLL_SECONDS = 0.1
_LINGER_SECONDS = 0.25  # for the last acknowledgements, and for repeats
_TIMER_SECONDS = 0.001  # the event loop rounds a shorter sleep down to none

# Takes the events' numbers and data, and returns once all are accepted.
Publish = Callable[[range, list[bytes]], Awaitable[None]]


@dataclass(frozen=True)
class Ends:
    """A target's side of one run."""

    publishers: Sequence[Publish]  # each has one call under way at a time
    consumers: Sequence[Callable[[], Coroutine[Any, Any, None]]] = ()  # run until cancelled
    count_stored: Callable[[], Awaitable[int]] | None = None  # asked when nothing subscribes


# Sets up what the load needs, reports arrivals to the tally, and cleans up.
Target = Callable[[Load, Tally], AbstractAsyncContextManager[Ends]]


async def _publish(publish: Publish, firsts: Iterator[int], start: float, load: Load, tally: Tally) -> None:
    for first in firsts:
        numbers = range(first, min(first + load.batch, load.count))
        data = tally.events.data(numbers)
        # At a fixed rate a call is due on schedule, however late the earlier ones have made it.
        due = start + first / load.rate if load.rate else time.perf_counter()
        while (early := due - time.perf_counter()) > 0:
            await asyncio.sleep(max(early, _TIMER_SECONDS))
        tally.note_due(numbers, due)
        await publish(numbers, data)
        tally.note_accepted(numbers)


async def _wait_for_the_rest(ends: Ends, load: Load, tally: Tally) -> None:
    progress, progress_at = 0, time.monotonic()
    while not tally.complete.is_set() and time.monotonic() - progress_at < load.patience_seconds:
        if load.mode == "accept":
            assert ends.count_stored
            tally.stored = await ends.count_stored()
            if tally.stored >= load.count:
                return
        if tally.stored + tally.delivered > progress:
            progress, progress_at = tally.stored + tally.delivered, time.monotonic()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(tally.complete.wait(), _POLL_SECONDS)
    await asyncio.sleep(_LINGER_SECONDS)


async def run(target: Target, load: Load) -> Result:
    """Raises the first error of a publisher or a consumer: a run with refused calls measures nothing."""
    tally = Tally(load)
    async with target(load, tally) as ends:
        try:
            async with asyncio.TaskGroup() as group:
                consumers = [group.create_task(consume()) for consume in ends.consumers]
                firsts, start = iter(range(0, load.count, load.batch)), tally.start()
                await asyncio.wait(
                    [
                        group.create_task(_publish(each, firsts, start, load, tally))
                        for each in ends.publishers
                    ]
                )
                await _wait_for_the_rest(ends, load, tally)
                for consumer in consumers:
                    consumer.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return tally.result()
