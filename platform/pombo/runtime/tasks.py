"""Waiting, retrying, and loops that run beside other work."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from pombo.errors import UnavailableError
from pombo.runtime.failures import warn_throttled

T = TypeVar("T")


async def wait_until_set(event: asyncio.Event, seconds: float | None) -> None:
    """Until the event is set, or the time is up."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


@contextlib.asynccontextmanager
async def background(*loops: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run loops for as long as the block does. If one raises, the block is cancelled and raises that error."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(loop) for loop in loops]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from first.__cause__


async def retry_forever(work: Callable[[], Awaitable[T]]) -> T:
    """Try until Kafka and Postgres let it through."""
    pause_seconds = 0.05
    while True:
        try:
            return await work()
        except UnavailableError as error:
            warn_throttled(error)
        await asyncio.sleep(pause_seconds)
        pause_seconds = min(pause_seconds * 2, 1)
