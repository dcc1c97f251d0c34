"""Waiting, retrying, and loops that run beside other work."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from pombo.errors import UnavailableError

log = logging.getLogger(__name__)

T = TypeVar("T")

_WARN_EVERY_SECONDS = 10
_next_warning_at: dict[str, float] = {}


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
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


def warn_throttled(error: UnavailableError) -> None:
    """Log an outage, but not once for each piece of work that waits for it."""
    if time.monotonic() >= _next_warning_at.get(error.message, 0):
        _next_warning_at[error.message] = time.monotonic() + _WARN_EVERY_SECONDS
        log.warning("work is waiting: %s", error.message)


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
