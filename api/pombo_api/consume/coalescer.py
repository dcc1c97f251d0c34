"""Calls on one subscription take turns at its lock anyway, so those that wait meanwhile share the next query."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from pombo.errors import UnavailableError

T = TypeVar("T")
R = TypeVar("R")

_MAX_CALLS = 10  # of one query


class _Call(NamedTuple):
    kind: Hashable
    work: Callable[[list[Any]], Awaitable[Sequence[Any]]]
    item: object
    answer: asyncio.Future[Any]


class Convoys:
    def __init__(self) -> None:
        self._lines: dict[str, list[_Call]] = {}
        self._runners: set[asyncio.Task[None]] = set()

    async def join(
        self, subscription: str, kind: Hashable, work: Callable[[list[T]], Awaitable[Sequence[R]]], item: T
    ) -> R:
        """`work` gets the items of some calls of this kind, and gives each its result or raises for all."""
        if subscription not in self._lines:
            self._lines[subscription] = []
            runner = asyncio.create_task(self._run(subscription))
            self._runners.add(runner)
            runner.add_done_callback(self._runners.discard)
        answer: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._lines[subscription].append(_Call(kind, work, item, answer))
        return await answer

    async def _run(self, subscription: str) -> None:
        while line := [call for call in self._lines[subscription] if not call.answer.done()]:
            self._lines[subscription] = line
            calls = [call for call in line if call.kind == line[0].kind][:_MAX_CALLS]
            try:
                results = await calls[0].work([call.item for call in calls])
            except Exception as error:
                # In an outage the rest would each wait a whole deadline more.
                for call in line if isinstance(error, UnavailableError) else calls:
                    if not call.answer.done():
                        call.answer.set_exception(error)
            else:
                for call, result in zip(calls, results, strict=True):
                    if not call.answer.done():
                        call.answer.set_result(result)
        del self._lines[subscription]
