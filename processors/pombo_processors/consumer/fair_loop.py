"""The batch loop of a stage whose keys must not wait for each other."""

import asyncio
import contextlib
from functools import partial

from pombo.kafka.progress import name_of
from pombo.kafka.reader import Reader
from pombo.kafka.records import Record
from pombo.runtime import process
from pombo.runtime.tasks import retry_forever, wait_until_set
from pombo_processors.consumer.checkpoints import Checkpoint, Commit
from pombo_processors.consumer.key_queues import BATCH_BYTES, KeyQueue, KeyQueues
from pombo_processors.consumer.loop import Loop, grow_seconds
from pombo_processors.consumer.stage import Stage

_READER_IDLE_SECONDS = 5
_GIVE_WAY_FACTOR = 10
_MAX_GIVE_WAY_SECONDS = 0.3


def give_way_seconds(applied_bytes: int, arrived_bytes: int, cpu_wait_seconds: float) -> float:
    """How long a key rests after a large batch, during which so much more of it arrived and the thread waited for a core.

    A burst that outruns the stage ends up in Kafka anyway. While cores are short, accepting it and the other keys go first.
    """
    is_outrun = arrived_bytes >= applied_bytes
    return min(cpu_wait_seconds * _GIVE_WAY_FACTOR, _MAX_GIVE_WAY_SECONDS) if is_outrun else 0


class FairBatches(Loop):
    """Applies each key's records in order, in a task of its own. It takes every record at once, however far behind
    its key is: what does not fit in memory is read a second time.
    """

    def __init__(
        self,
        stage: Stage,
        commit: Commit,
        failure: asyncio.Future[None],
        reader: Reader,
        committed: Checkpoint,
    ) -> None:
        """`committed` says what earlier owners have finished. It must have a partition before its first record."""
        super().__init__(stage, commit, failure)
        self._reader = reader
        self._committed = committed
        self._queues = KeyQueues()
        self._appliers: dict[KeyQueue, asyncio.Task[None]] = {}
        self._tasks = asyncio.TaskGroup()
        self._is_open = asyncio.Event()
        self._may_need_reading = asyncio.Event()

    async def add(self, record: Record) -> None:
        await self._is_open.wait()
        if self._closed or self._task.done():
            return
        if record.offset < self._committed[record.topic, record.partition].next_of(name_of(record.key)):
            self._queues.skip(record)
            self._checkpoints.moved()
        else:
            self._wake(self._queues.add(record))

    def _wake(self, queue: KeyQueue) -> None:
        if queue.records and queue not in self._appliers and not self._closed:
            self._appliers[queue] = self._tasks.create_task(self._apply_all(queue))
        if queue.spilled_from:
            self._may_need_reading.set()

    def _applied(self) -> Checkpoint:
        return self._queues.progress()

    async def _drain(self, wait_seconds: float) -> None:
        """A key that is stuck must leave the others the time to commit."""
        if self._appliers:
            await asyncio.wait(self._appliers.values(), timeout=wait_seconds / 2)

    async def _apply_loop(self) -> None:
        """Reads again what was spilled, beside the keys' own tasks."""
        async with contextlib.aclosing(self._reader), self._tasks:
            self._is_open.set()
            while True:
                self._may_need_reading.clear()
                if wanted := self._queues.next_to_read_again():
                    place, offset = wanted
                    page = await retry_forever(partial(self._reader.read, *place, offset))
                    for queue in self._queues.refill(place, offset, page):
                        self._wake(queue)
                    self._checkpoints.moved()
                    continue
                await wait_until_set(self._may_need_reading, _READER_IDLE_SECONDS)
                if not self._may_need_reading.is_set():
                    await self._reader.aclose()
                    await self._may_need_reading.wait()

    async def _apply_all(self, queue: KeyQueue) -> None:
        try:
            while queue.records and not self._closed:
                if rest_seconds := await self._apply_batch(queue):
                    await asyncio.sleep(rest_seconds)
        finally:
            del self._appliers[queue]

    async def _apply_batch(self, queue: KeyQueue) -> float:
        """Returns how long to rest before the next."""
        batch, offered_before = queue.batch(), queue.offered_bytes
        size_bytes = sum(len(record.value or b"") for record in batch)
        is_large = size_bytes >= BATCH_BYTES / 2
        waited_before = process.cpu_wait_seconds() if is_large else 0
        await retry_forever(partial(self._stage.apply, batch))
        self._queues.finish(queue, len(batch))
        self._checkpoints.moved(size_bytes)
        if self._queues.next_to_read_again():
            self._may_need_reading.set()
        seconds = grow_seconds(size_bytes) if queue.size_bytes < BATCH_BYTES / 2 else 0
        if is_large:
            arrived_bytes = queue.offered_bytes - offered_before
            seconds += give_way_seconds(size_bytes, arrived_bytes, process.cpu_wait_seconds() - waited_before)
        return seconds
