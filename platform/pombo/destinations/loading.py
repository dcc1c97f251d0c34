"""Slow work for a client library, such as importing it, away from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")

# One thread, since more would only take the interpreter from the event loop more often.
_loader = ThreadPoolExecutor(1, "loader")


class Lazy(Generic[T]):
    """Made once, when first asked for, however many ask at once and whichever of them give up."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: Future[T] | None = None

    async def get(self) -> T:
        if self._made is None or (self._made.done() and self._made.exception()):
            self._made = _loader.submit(self._make)
        if self._made.done():
            return self._made.result()
        return await asyncio.shield(asyncio.wrap_future(self._made))
