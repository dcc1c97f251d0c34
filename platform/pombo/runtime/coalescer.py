"""Calls that would take turns anyway share one piece of work: those that arrive during one share the next."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from pombo.errors import UnavailableError
from pombo.runtime.tasks import wait_until_set

T = TypeVar("T")
R = TypeVar("R")


class Linger(NamedTuple):
    """While small calls overlap, give those just answered this long to come back and join the next batch."""

    seconds: float
    below_size: int
    comes_back: Callable[[Any], bool] = lambda result: True


class _Call(NamedTuple):
    kind: Hashable
    work: Callable[[list[Any]], Awaitable[Sequence[Any]]]
    item: object
    size: int
    answer: asyncio.Future[Any]


class _Queue:
    def __init__(self) -> None:
        self.calls: deque[_Call] = deque()
        self._expected = 0
        self._complete = asyncio.Event()

    def add(self, call: _Call) -> None:
        self.calls.append(call)
        if len(self.calls) == self._expected:
            self._complete.set()

    def take(self, max_size: int) -> list[_Call]:
        """The oldest call that still waits, and the next ones of its kind until they reach this size."""
        batch: list[_Call] = []
        others, size = [], 0
        while self.calls and size < max_size:
            call = self.calls.popleft()
            if call.answer.done():
                continue
            if batch and call.kind != batch[0].kind:
                others.append(call)
            else:
                batch.append(call)
                size += call.size
        self.calls.extendleft(reversed(others))
        return batch

    async def linger(self, answered: list[_Call], linger: Linger) -> None:
        results = [
            call.answer.result()
            for call in answered
            if not (call.answer.cancelled() or call.answer.exception())
        ]
        returning = sum(map(linger.comes_back, results))
        self._expected = returning + len(self.calls)
        size = sum(call.size for call in (*answered, *self.calls))
        if returning and self._expected > 1 and size < linger.below_size:
            self._complete.clear()
            await wait_until_set(self._complete, linger.seconds)


class Coalescer:
    """Runs one batch at a time for each key. The callers bound how many of them wait."""

    def __init__(self, max_size: int, *, linger: Linger | None = None, fail_together: bool = False) -> None:
        """With `fail_together`, an outage also fails the calls that wait, which would each sit out a deadline."""
        self._max_size = max_size
        self._linger = linger
        self._fail_together = fail_together
        self._queues: dict[str, _Queue] = {}
        self._runners: set[asyncio.Task[None]] = set()

    def submit(
        self,
        key: str,
        work: Callable[[list[T]], Awaitable[Sequence[R]]],
        item: T,
        size: int,
        kind: Hashable = None,
    ) -> asyncio.Future[R]:
        """`work` gets the items of some calls of this key and kind, and gives each its result or raises for all.

        A call whose future is done before its turn is left out.
        """
        loop = asyncio.get_running_loop()
        if key not in self._queues:
            self._queues[key] = _Queue()
            runner = loop.create_task(self._run(key))
            self._runners.add(runner)
            runner.add_done_callback(self._runners.discard)
        answer: asyncio.Future[R] = loop.create_future()
        self._queues[key].add(_Call(kind, work, item, size, answer))
        return answer

    async def _run(self, key: str) -> None:
        queue = self._queues[key]
        try:
            while batch := queue.take(self._max_size):
                await self._answer(batch, queue)
                if self._linger:
                    await queue.linger(batch, self._linger)
        finally:
            del self._queues[key]

    async def _answer(self, batch: list[_Call], queue: _Queue) -> None:
        try:
            results = await batch[0].work([call.item for call in batch])
        except Exception as error:
            everyone = self._fail_together and isinstance(error, UnavailableError)
            for call in (*batch, *queue.calls) if everyone else batch:
                if not call.answer.done():
                    call.answer.set_exception(error)
        else:
            for call, result in zip(batch, results, strict=True):
                if not call.answer.done():
                    call.answer.set_result(result)
