"""What becomes of an event that a publisher has taken."""

import asyncio
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any

from .errors import PomboError
from .records import Accepted


def new_signal() -> Future[None]:
    signal: Future[None] = Future()
    signal.set_running_or_notify_cancel()  # so that a waiter who leaves cannot cancel it
    return signal


class PublishResult:
    """Read it as a `concurrent.futures.Future`, or await it. It cannot be cancelled.

    It makes a real future only for one who waits: one for each event would be a third of a publisher's work.
    """

    __slots__ = ("_lock", "_outcome", "_signal")

    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._outcome: Accepted | PomboError | None = None
        self._signal: Future[None] | None = None

    def __repr__(self) -> str:
        return f"<PublishResult {'pending' if self._outcome is None else repr(self._outcome)}>"

    def __await__(self) -> Generator[Any, None, Accepted]:
        if signal := self._pending():
            yield from asyncio.wrap_future(signal).__await__()
        return self.result()

    def done(self) -> bool:
        return self._outcome is not None

    def result(self, timeout: float | None = None) -> Accepted:
        """Wait for it. Raises the event's `PomboError`, or `concurrent.futures.TimeoutError` after so many seconds."""
        if error := self.exception(timeout):
            raise error.with_traceback(None)  # a call's events share it
        assert isinstance(self._outcome, Accepted)
        return self._outcome

    def exception(self, timeout: float | None = None) -> PomboError | None:
        """As `result`, but returns the event's error, or None."""
        if signal := self._pending():
            signal.result(timeout)
        return self._outcome if isinstance(self._outcome, PomboError) else None

    def add_done_callback(self, fn: Callable[["PublishResult"], object]) -> None:
        """Call `fn` with this: at once if it is done, and otherwise then, on the publisher's thread."""
        if signal := self._pending():
            signal.add_done_callback(lambda _: fn(self))
        else:
            fn(self)

    def _pending(self) -> Future[None] | None:
        with self._lock:
            if self._outcome is not None:
                return None
            self._signal = self._signal or new_signal()
            return self._signal


def settle(result: PublishResult, outcome: Accepted | PomboError) -> None:
    with result._lock:
        result._outcome, signal, result._signal = outcome, result._signal, None
    if signal:
        signal.set_result(None)
