"""The one batch loop of all stages: apply, flush, and only then commit."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial

from pombo.kafka.offsets import Offsets
from pombo.kafka.records import Record
from pombo.runtime.tasks import background, retry_forever
from pombo_processors.consumer.stage import Stage

_BATCH_BYTES = 1024 * 1024
_BATCH_RECORDS = 1000
_BUSY_BYTES = 3000
_GROW_SECONDS = 0.01  # for each `_BUSY_BYTES` of the last batch
_MAX_GROW_SECONDS = 0.03
_MAX_UNFLUSHED_BYTES = 4 * 1024 * 1024
_FLUSH_PAUSE_SECONDS = 0.3  # the store's flush writes to every partition, however little it has
_COMMIT_PAUSE_SECONDS = 0.5


class Batches:
    """Takes the records of one assignment, from its creation until `close`."""

    def __init__(
        self, stage: Stage, commit: Callable[[Offsets], Awaitable[None]], failure: asyncio.Future[None]
    ) -> None:
        """`commit` gets the next offsets, and `failure` any error that the stage did not expect."""
        self._stage = stage
        self._commit = commit
        self._changed = asyncio.Condition()
        self._waiting: list[Record] = []
        self._waiting_bytes = 0
        self._unflushed_bytes = 0
        self._unfinished = 0  # records that were taken and are not committed
        self._applied: list[Record] = []
        self._flushed: list[Record] = []
        self._closed = self._was_full = False
        self._task = asyncio.create_task(self._run(failure))

    def _is_full(self) -> bool:
        return self._waiting_bytes >= _BATCH_BYTES or len(self._waiting) >= _BATCH_RECORDS

    def was_full(self) -> bool:
        """Whether a record has had to wait for room since the last call."""
        was_full, self._was_full = self._was_full, False
        return was_full or self._is_full()

    async def add(self, record: Record) -> None:
        """Blocks while a whole batch is waiting."""
        async with self._changed:
            self._was_full |= self._is_full()
            await self._changed.wait_for(lambda: not self._is_full())
            if self._closed:  # its commit would pass the records that were dropped
                return
            self._waiting.append(record)
            self._waiting_bytes += len(record.value or b"")
            self._unfinished += 1
            self._changed.notify_all()

    async def close(self, wait_seconds: float) -> None:
        """Drop what has not been started, and give the rest time to be committed. All else will be read again."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_seconds), self._changed:
                    self._closed = True
                    self._unfinished -= len(self._waiting)
                    self._waiting, self._waiting_bytes = [], 0
                    self._changed.notify_all()
                    await self._changed.wait_for(lambda: not self._unfinished)
        finally:
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, failure: asyncio.Future[None]) -> None:
        try:
            async with background(self._flush_loop(), self._commit_loop()):
                await self._apply_loop()
        except Exception as error:
            if not failure.done():
                failure.set_exception(error)

    async def _apply_loop(self) -> None:
        while True:
            async with self._changed:
                await self._changed.wait_for(
                    lambda: self._waiting and self._unflushed_bytes < _MAX_UNFLUSHED_BYTES
                )
                batch, size = self._waiting, self._waiting_bytes
                self._waiting, self._waiting_bytes = [], 0
                self._changed.notify_all()
            await retry_forever(partial(self._stage.apply, batch))
            async with self._changed:
                self._applied += [record._replace(key=None, value=None) for record in batch]
                self._unflushed_bytes += size
                self._changed.notify_all()
            if size >= _BUSY_BYTES:
                # Under load, most of the cost of a small batch is that of any batch.
                await self._wait_for(
                    self._is_full, min(size / _BUSY_BYTES * _GROW_SECONDS, _MAX_GROW_SECONDS)
                )

    async def _wait_for(self, condition: Callable[[], bool], seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._changed:
                await self._changed.wait_for(condition)

    async def _flush_loop(self) -> None:
        while True:
            async with self._changed:
                await self._changed.wait_for(lambda: self._applied)
                records, size, self._applied = self._applied, self._unflushed_bytes, []
            await retry_forever(self._stage.flush)
            async with self._changed:
                self._flushed += records
                self._unflushed_bytes -= size
                self._changed.notify_all()
            await self._wait_for(lambda: self._unflushed_bytes >= _BATCH_BYTES, _FLUSH_PAUSE_SECONDS)

    async def _commit_loop(self) -> None:
        while True:
            async with self._changed:
                await self._changed.wait_for(lambda: self._flushed)
                records, self._flushed = self._flushed, []
            await self._commit({(record.topic, record.partition): record.offset + 1 for record in records})
            async with self._changed:
                self._unfinished -= len(records)
                self._changed.notify_all()
            await asyncio.sleep(_COMMIT_PAUSE_SECONDS)
