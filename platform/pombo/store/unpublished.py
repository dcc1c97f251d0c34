"""What the store has written and the tap has not sent, kept so that the tap need not read it back."""

import asyncio
from collections import Counter

from pombo.errors import UnavailableError
from pombo.store import writer
from pombo.store.tap import Tap

_MAX_UNPUBLISHED_BYTES = 12 * 1024 * 1024
_ASSURED_BYTES = 64 * 1024  # for each workspace, whatever the others have waiting
_EVENT_BYTES = 400  # beside its data


class Unpublished:
    def __init__(self, tap: Tap) -> None:
        self._tap = tap
        self._stored: dict[str, list[writer.Stored]] = {}
        self._bytes: Counter[str] = Counter()
        self._total_bytes = 0
        self._is_failing = False
        self._taken = asyncio.Event()

    def add(self, workspace: str, stored: writer.Stored) -> None:
        if self._is_failing and not self._has_room(workspace):
            self._stored[workspace] = [_without_events(stored)]
            self._total_bytes -= self._bytes.pop(workspace)
            return
        self._stored.setdefault(workspace, []).append(stored._replace(left=()))
        size_bytes = sum([len(event.data) for event in stored.events]) + _EVENT_BYTES * len(stored.events)
        self._bytes[workspace] += size_bytes
        self._total_bytes += size_bytes

    def _has_room(self, workspace: str) -> bool:
        """Not if it has more waiting than there is room left."""
        return self._bytes[workspace] <= max(_MAX_UNPUBLISHED_BYTES - self._total_bytes, _ASSURED_BYTES)

    async def wait_for_room(self, workspace: str) -> None:
        """At most until the next `publish`. A topic that refuses does not stop the store: what has no room is not kept."""
        while not (self._is_failing or self._has_room(workspace)):
            self._taken.clear()
            await self._taken.wait()

    async def publish(self) -> None:
        """All that was added before the call. Raises `UnavailableError`."""
        stored, self._stored = self._stored, {}
        self._bytes, self._total_bytes = Counter(), 0
        self._taken.set()
        try:
            if stored:
                await self._tap.publish(stored)
        except UnavailableError:
            for workspace, writes in stored.items():
                self._stored.setdefault(workspace, [_without_events(writes[-1])])
            self._is_failing = True
            self._taken.set()
            raise
        self._is_failing = False


def _without_events(stored: writer.Stored) -> writer.Stored:
    """The tap then reads them from the table."""
    return stored._replace(events=[], left=())
