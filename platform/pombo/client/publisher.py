"""The two publishers, which differ only in how they wait for their `Buffer`."""

import os
import weakref
from typing import Any, Literal, TypedDict

from typing_extensions import Self, Unpack

from .buffer import Buffer, Limits, Waits, await_out, wait_out
from .calls.base import Time, given
from .connection import Connection
from .results import PublishResult


class Fields(TypedDict, total=False):
    idempotency_key: str | None
    customer: str | None
    seat: str | None
    ordering_key: str | None
    deliver_at: Time | None
    tier: Literal["basic", "reliable", "advanced"] | None


def _end(buffer: Buffer, pid: int) -> None:
    if os.getpid() == pid:
        buffer.end()


class _Buffered:
    def __init__(self, connection: Connection, add_keys: bool, limits: Limits) -> None:
        self._arguments = connection, add_keys, limits
        self._buffers: dict[int, Buffer] = {}

    @property
    def _buffer(self) -> Buffer:
        """One for each process: a forked one has no sender, and must not send its parent's events."""
        if (pid := os.getpid()) not in self._buffers:
            buffer = Buffer(*self._arguments)
            if self._buffers.setdefault(pid, buffer) is buffer:
                weakref.finalize(self, _end, buffer, pid).atexit = False
            else:
                buffer.end()
        return self._buffers[pid]

    def _add(self, type: str, data: Any, fields: Fields) -> tuple[PublishResult, Waits | None]:
        if not fields.keys() <= Fields.__optional_keys__:
            unknown = min(fields.keys() - Fields.__optional_keys__)
            raise TypeError(f"publish() got an unexpected keyword argument {unknown!r}")
        return self._buffer.add({"type": type, "data": data, **given(**fields)})


class AsyncPublisher(_Buffered):
    """From `AsyncClient.publisher`. Tasks and threads may share one. Its calls are retried through any outage."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def publish(self, type: str, data: Any, **fields: Unpack[Fields]) -> PublishResult:
        """Take one event, with the arguments of `AsyncClient.publish` but `traceparent`, and return its result before it is sent.

        It waits only while the buffer is full, and raises `buffer_full` if that outlasts `timeout_seconds`.
        """
        result, waits = self._add(type, data, fields)
        if waits:
            await await_out(waits)
        return result

    async def flush(self) -> int:
        """Send now, and wait until each event taken so far has its result.

        Returns how many events were rejected since the last flush. Raises `PomboError` if a whole call has failed
        since then, or with `publish_timeout`, after which the events are still held.
        """
        await await_out(self._buffer.flush())
        return self._buffer.report()

    async def aclose(self) -> int:
        """Flush, and take no more events. After `publish_timeout`, those that were held have failed."""
        await await_out(self._buffer.close())
        return self._buffer.report()


class Publisher(_Buffered):
    """From `Client.publisher`, with the methods of `AsyncPublisher`. Threads may share one."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def publish(self, type: str, data: Any, **fields: Unpack[Fields]) -> PublishResult:
        """See `AsyncPublisher.publish`."""
        result, waits = self._add(type, data, fields)
        if waits:
            wait_out(waits)
        return result

    def flush(self) -> int:
        """See `AsyncPublisher.flush`."""
        wait_out(self._buffer.flush())
        return self._buffer.report()

    def close(self) -> int:
        """See `AsyncPublisher.aclose`."""
        wait_out(self._buffer.close())
        return self._buffer.report()
