"""Sharing a few places, such as connections, so that the heaviest workspace cannot keep the quietest waiting."""

import asyncio
import math
import time
from collections import deque
from contextvars import ContextVar

from cachetools import LRUCache

# For whom the running task works. None is Pombo itself.
workspace: ContextVar[str | None] = ContextVar("workspace", default=None)

_HALF_LIFE_SECONDS = 0.25  # of the time that a workspace has held places
_LEAST_SECONDS = 0.001  # counted for everyone, so that a heavy workspace that has waited long goes first
_MAX_REMEMBERED = 10_000


class Turns:
    """A semaphore. A free place goes to the workspace that has lately held places for the least time.

    A workspace may take another place only while it holds fewer than remain free, so that none can take them all.
    """

    def __init__(self, places: int) -> None:
        self._free = places
        self._held: dict[str | None, int] = {}
        self._used: LRUCache[str | None, tuple[float, float]] = LRUCache(
            _MAX_REMEMBERED
        )  # seconds, as of when
        self._waiting: dict[str | None, deque[tuple[float, asyncio.Future[None]]]] = {}

    async def take(self, workspace: str | None) -> "Turn":
        """Use as `with await turns.take(workspace):`."""
        if workspace not in self._waiting and self._may_take(workspace):
            self._grant(workspace)
            return Turn(self, workspace)
        now, granted = time.monotonic(), asyncio.get_running_loop().create_future()
        # All use fades at one rate, so ranks that were worked out at different times can be compared.
        rank = now + _HALF_LIFE_SECONDS * math.log2(self._used_seconds(workspace, now) + _LEAST_SECONDS)
        self._waiting.setdefault(workspace, deque()).append((rank, granted))
        try:
            await granted
        except asyncio.CancelledError:
            if not granted.cancelled():
                self.end(workspace, 0)
            raise
        return Turn(self, workspace)

    def end(self, workspace: str | None, held_seconds: float) -> None:
        now = time.monotonic()
        self._used[workspace] = self._used_seconds(workspace, now) + held_seconds, now
        self._free += 1
        if held := self._held.pop(workspace) - 1:
            self._held[workspace] = held
        while allowed := [each for each in self._waiting if self._may_take(each)]:
            first = min(allowed, key=lambda each: self._waiting[each][0][0])
            _, granted = self._waiting[first].popleft()
            if not self._waiting[first]:
                del self._waiting[first]
            if not granted.cancelled():
                self._grant(first)
                granted.set_result(None)

    def _may_take(self, workspace: str | None) -> bool:
        return (0 if workspace is None else self._held.get(workspace, 0)) < self._free

    def _grant(self, workspace: str | None) -> None:
        self._free -= 1
        self._held[workspace] = self._held.get(workspace, 0) + 1

    def _used_seconds(self, workspace: str | None, now: float) -> float:
        seconds, at = self._used.get(workspace, (0, now))
        return seconds * math.exp2((at - now) / _HALF_LIFE_SECONDS)


class Turn:
    def __init__(self, turns: Turns, workspace: str | None) -> None:
        self._turns, self._workspace = turns, workspace

    def __enter__(self) -> None:
        self._began = time.monotonic()

    def __exit__(self, *error: object) -> None:
        self._turns.end(self._workspace, time.monotonic() - self._began)
