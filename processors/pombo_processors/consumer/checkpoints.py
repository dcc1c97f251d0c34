"""The end of every stage's loop: flush what has been applied, and only then commit it."""

import asyncio
from collections.abc import Awaitable, Callable

from pombo.kafka.progress import Progress
from pombo.runtime.tasks import background, retry_forever, wait_until_set
from pombo_processors.consumer.stage import Stage

Checkpoint = dict[tuple[str, int], Progress]  # by topic and partition
Commit = Callable[[Checkpoint], Awaitable[None]]

_FLUSH_BYTES = 1024 * 1024
_FLUSH_PAUSE_SECONDS = 0.3  # the store's flush writes to every partition, however little it has
_COMMIT_PAUSE_SECONDS = 0.5


class Checkpoints:
    def __init__(self, stage: Stage, commit: Commit, applied: Callable[[], Checkpoint]) -> None:
        """`applied` says how far the stage has come."""
        self._stage = stage
        self._commit = commit
        self._applied = applied
        self._unflushed_bytes = 0
        self._flushed: Checkpoint = {}
        self._to_flush, self._much_to_flush, self._to_commit = (
            asyncio.Event(),
            asyncio.Event(),
            asyncio.Event(),
        )
        self._is_flushing = False
        self.all_committed = asyncio.Event()
        self.all_committed.set()

    def moved(self, size_bytes: int = 0) -> None:
        """Call whenever `applied` would give something new."""
        self.all_committed.clear()
        self._to_flush.set()
        self._unflushed_bytes += size_bytes
        if self._unflushed_bytes >= _FLUSH_BYTES:
            self._much_to_flush.set()

    async def run(self) -> None:
        async with background(self._commit_loop()):
            while True:
                await self._to_flush.wait()
                self._to_flush.clear()
                self._much_to_flush.clear()
                checkpoint, self._unflushed_bytes, self._is_flushing = self._applied(), 0, True
                await retry_forever(self._stage.flush)
                self._flushed, self._is_flushing = checkpoint, False
                self._to_commit.set()
                await wait_until_set(self._much_to_flush, _FLUSH_PAUSE_SECONDS)

    async def _commit_loop(self) -> None:
        committed: Checkpoint = {}
        while True:
            await self._to_commit.wait()
            self._to_commit.clear()
            if news := {place: at for place, at in self._flushed.items() if at != committed.get(place)}:
                await self._commit(news)
                committed |= news
            if not (self._to_flush.is_set() or self._is_flushing or self._to_commit.is_set()):
                self.all_committed.set()
            await asyncio.sleep(_COMMIT_PAUSE_SECONDS)
