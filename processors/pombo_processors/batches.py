"""The one batch loop of all stages: apply, flush, and only then commit."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from pombo import serving
from pombo.aside import Record
from pombo_processors.stages import Stage, persist

Offsets = dict[tuple[str, int], int]  # the next offset, by topic and partition

_BATCH_BYTES = 1024 * 1024
_BATCH_RECORDS = 1000
_MAX_UNFLUSHED_BYTES = 4 * 1024 * 1024
_FLUSH_PAUSE_SECONDS = 0.05
_COMMIT_PAUSE_SECONDS = 0.4


class Batches:
    def __init__(self, stage: Stage, commit: Callable[[Offsets], Awaitable[None]]) -> None:
        self._stage = stage
        self._commit = commit
        self._changed = asyncio.Condition()
        self._waiting: list[Record] = []
        self._waiting_bytes = 0
        self._unflushed_bytes = 0
        self._unfinished = 0  # records that were taken and are not committed
        self._applied: list[Record] = []
        self._flushed: list[Record] = []

    async def add(self, record: Record) -> None:
        """Blocks while a whole batch is waiting."""
        async with self._changed:
            await self._changed.wait_for(
                lambda: self._waiting_bytes < _BATCH_BYTES and len(self._waiting) < _BATCH_RECORDS
            )
            self._waiting.append(record)
            self._waiting_bytes += len(record.value or b"")
            self._unfinished += 1
            self._changed.notify_all()

    async def drain(self) -> None:
        """Drop what has not been started, which will be read again, and wait until the rest is committed."""
        async with self._changed:
            self._unfinished -= len(self._waiting)
            self._waiting, self._waiting_bytes = [], 0
            self._changed.notify_all()
            await self._changed.wait_for(lambda: not self._unfinished)

    async def run(self) -> None:
        async with serving.beside(self._flush_loop(), self._commit_loop()):
            await self._apply_loop()

    async def _apply_loop(self) -> None:
        while True:
            async with self._changed:
                await self._changed.wait_for(
                    lambda: self._waiting and self._unflushed_bytes < _MAX_UNFLUSHED_BYTES
                )
                batch, size = self._waiting, self._waiting_bytes
                self._waiting, self._waiting_bytes = [], 0
                self._changed.notify_all()
            await persist(partial(self._stage.apply, batch))
            async with self._changed:
                self._applied += [record._replace(key=None, value=None) for record in batch]
                self._unflushed_bytes += size
                self._changed.notify_all()

    async def _flush_loop(self) -> None:
        while True:
            async with self._changed:
                await self._changed.wait_for(lambda: self._applied)
                records, size, self._applied = self._applied, self._unflushed_bytes, []
            await persist(self._stage.flush)
            async with self._changed:
                self._flushed += records
                self._unflushed_bytes -= size
                self._changed.notify_all()
            if self._unflushed_bytes < _BATCH_BYTES:
                await asyncio.sleep(_FLUSH_PAUSE_SECONDS)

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
