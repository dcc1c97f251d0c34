"""Long polls and streams: they hold no database connection, and end with their client, their key or the process."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import Receive

from pombo import serving
from pombo.errors import PomboError
from pombo_api.credentials import Caller

STALL_SECONDS = 10  # a reader that takes nothing for this long is closed
_CHECK_SECONDS = 1


class Waiter:
    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.ended = False
        self.woken = asyncio.Event()

    def end(self) -> None:
        self.ended = True
        self.woken.set()

    async def sleep(self, seconds: float) -> None:
        """Returns early if woken since the last call, or ended."""
        if not self.ended:
            await serving.wait(self.woken, seconds)
            self.woken.clear()

    async def end_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.end()


class Waiters:
    def __init__(self, max_streams: int, stop: asyncio.Event) -> None:
        self._max_streams = max_streams
        self._stop = stop
        self._all: set[Waiter] = set()
        self._streams: Counter[str | None] = Counter()

    def check_room(self, caller: Caller) -> None:
        if self._streams[caller.key.workspace] >= self._max_streams:
            raise PomboError(
                "too_many_streams", f"a workspace may have {self._max_streams} streams open: close one"
            )

    @contextmanager
    def poll(self, caller: Caller) -> Iterator[Waiter]:
        waiter = Waiter(caller)
        waiter.ended = self._stop.is_set()
        self._all.add(waiter)
        try:
            yield waiter
        finally:
            self._all.discard(waiter)

    @contextmanager
    def stream(self, caller: Caller) -> Iterator[Waiter]:
        """Call `check_room` first, with no await between."""
        self._streams[caller.key.workspace] += 1
        caller.open_streams += 1
        try:
            with self.poll(caller) as waiter:
                yield waiter
        finally:
            self._streams[caller.key.workspace] -= 1
            caller.open_streams -= 1

    async def run(self) -> None:
        while not self._stop.is_set():
            await serving.wait(self._stop, _CHECK_SECONDS)
            for waiter in self._all:
                if self._stop.is_set() or waiter.caller.revoked or waiter.caller.disabled:
                    waiter.end()
