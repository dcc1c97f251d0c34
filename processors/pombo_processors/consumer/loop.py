"""A stage's batch loop: apply, flush, and only then commit."""

import asyncio
import contextlib
from functools import partial

from pombo.kafka.progress import Progress
from pombo.kafka.records import Record
from pombo.runtime.tasks import background, retry_forever
from pombo_processors.consumer.checkpoints import Checkpoint, Checkpoints, Commit
from pombo_processors.consumer.stage import Stage

_BATCH_BYTES = 1024 * 1024
_BATCH_RECORDS = 1000
_BUSY_BYTES = 3000
_GROW_SECONDS = 0.01  # for each `_BUSY_BYTES` of the last batch
_MAX_GROW_SECONDS = 0.03


def grow_seconds(size_bytes: int) -> float:
    """How long to let the next batch grow. Under load, most of the cost of a small batch is that of any batch."""
    return (
        min(size_bytes / _BUSY_BYTES * _GROW_SECONDS, _MAX_GROW_SECONDS) if size_bytes >= _BUSY_BYTES else 0
    )


class Loop:
    """Takes the records of one assignment, from its creation until `close`."""

    def __init__(self, stage: Stage, commit: Commit, failure: asyncio.Future[None]) -> None:
        """`failure` gets any error that the stage did not expect."""
        self._stage = stage
        self._checkpoints = Checkpoints(stage, commit, self._applied)
        self._closed = False
        self._task = asyncio.create_task(self._run(failure))

    async def add(self, record: Record) -> None:
        raise NotImplementedError

    def was_full(self) -> bool:
        """Whether a record has had to wait for room since the last call."""
        return False

    async def close(self, wait_seconds: float) -> None:
        """Drop what has not been started, and give the rest time to be committed. All else will be read again."""
        self._closed = True
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_seconds):
                    await self._drain(wait_seconds)
                    await self._checkpoints.all_committed.wait()
        finally:
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, failure: asyncio.Future[None]) -> None:
        try:
            async with background(self._checkpoints.run()):
                await self._apply_loop()
        except Exception as error:
            if not failure.done():
                failure.set_exception(error)

    def _applied(self) -> Checkpoint:
        raise NotImplementedError

    async def _apply_loop(self) -> None:
        raise NotImplementedError

    async def _drain(self, wait_seconds: float) -> None:
        """Returns once nothing is being applied."""
        raise NotImplementedError


class Batches(Loop):
    """Applies records in the order of their arrival, one batch at a time."""

    def __init__(self, stage: Stage, commit: Commit, failure: asyncio.Future[None]) -> None:
        super().__init__(stage, commit, failure)
        self._changed = asyncio.Condition()
        self._waiting: list[Record] = []
        self._waiting_bytes = 0
        self._next: Checkpoint = {}
        self._is_applying = self._was_full = False

    def _is_full(self) -> bool:
        return self._waiting_bytes >= _BATCH_BYTES or len(self._waiting) >= _BATCH_RECORDS

    def was_full(self) -> bool:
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
            self._changed.notify_all()

    def _applied(self) -> Checkpoint:
        return self._next.copy()

    async def _drain(self, wait_seconds: float) -> None:
        async with self._changed:
            self._waiting, self._waiting_bytes = [], 0
            self._changed.notify_all()
            await self._changed.wait_for(lambda: not self._is_applying)

    async def _apply_loop(self) -> None:
        while True:
            async with self._changed:
                await self._changed.wait_for(lambda: self._waiting)
                batch, size_bytes, self._is_applying = self._waiting, self._waiting_bytes, True
                self._waiting, self._waiting_bytes = [], 0
                self._changed.notify_all()
            await retry_forever(partial(self._stage.apply, batch))
            self._next |= {(each.topic, each.partition): Progress(each.offset + 1) for each in batch}
            self._checkpoints.moved(size_bytes)
            async with self._changed:
                self._is_applying = False
                self._changed.notify_all()
                if seconds := grow_seconds(size_bytes):
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(seconds):
                            await self._changed.wait_for(self._is_full)
