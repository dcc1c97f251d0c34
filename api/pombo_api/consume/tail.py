"""One reader for each workspace with open account streams; each stream follows it at its own pace."""

import asyncio
import logging
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import NamedTuple

import msgspec

from pombo.errors import UnavailableError
from pombo.model.events import Event, time_text
from pombo.postgres.large_events import READ_BYTES
from pombo.postgres.pool import Database
from pombo.runtime.tasks import wait_until_set
from pombo.store import reader
from pombo_api.consume.connections import HeldConnection

log = logging.getLogger(__name__)

_PAGE = 250
_PAGE_BYTES = 128 * 1024  # what a stream takes at once, and so what a stalled one holds
_RECENT_BYTES = 2 * 1024 * 1024
_POLL_SECONDS = 2  # behind the notifications, which a dropped connection loses
_PARALLEL_CATCH_UPS = 2


class Entry(NamedTuple):
    seq: int
    event: Event
    text: bytes


def _entry(seq: int, event: Event) -> Entry:
    fields: dict[str, object] = {
        "id": "evt_" + event.id,
        "type": event.type,
        "seatUid": event.seat,
        "source": event.source,
        "payload": msgspec.Raw(event.data),
        "occurredAt": time_text(event.id),
    }
    if event.erased:
        fields["erased"] = True
    event.data = b""
    return Entry(
        seq,
        event,
        b"id: evt_%b\nevent: event\ndata: %b\n\n" % (event.id.encode(), msgspec.json.encode(fields)),
    )


def _fitting(entries: list[Entry]) -> list[Entry]:
    """The first entries that make up a page's bytes."""
    ends = list(accumulate(len(entry.text) for entry in entries))
    return entries[: bisect_right(ends, _PAGE_BYTES) + 1]


class Tail:
    """Holds the latest events in memory. A stream that is further behind reads the table instead."""

    def __init__(self, db: Database, workspace: str, seq: int, catching_up: asyncio.Semaphore) -> None:
        self._db = db
        self._workspace = workspace
        self._catching_up = catching_up
        self._recent: list[Entry] = []  # every event after `_start`, up to `_end`
        self._recent_bytes = 0
        self._start = self._end = seq
        self._catch_up_rows = _PAGE
        self._revision = 0
        self.followers: set[HeldConnection] = set()
        self.stale = asyncio.Event()
        self.reader = asyncio.create_task(self._follow())

    @property
    def last_seq(self) -> int:
        return self._end

    def heed(self, revision: int) -> None:
        """If stored events have changed, drop the copies of them."""
        if revision > self._revision:
            self._revision = revision
            self._recent, self._recent_bytes, self._start = [], 0, self._end

    async def _read(self, seq: int, most: int) -> list[Entry]:
        return [_entry(*item) for item in await reader.read_after(self._db, self._workspace, seq, most)]

    async def after(self, seq: int) -> list[Entry]:
        """The next events, if there are any yet. Raises `UnavailableError`."""
        while seq < (start := self._start):
            async with self._catching_up:
                if page := _fitting(await self._read(seq, self._catch_up_rows)):
                    # Ask next for about as many as fit, so that large events are not read over and over.
                    size = sum(len(entry.text) for entry in page)
                    self._catch_up_rows = min(_PAGE, len(page) * _PAGE_BYTES // size + 1)
                    return page
            if start == self._start:  # or events have come and been dropped meanwhile
                break
        first = bisect_right(self._recent, seq, key=lambda entry: entry.seq)
        return _fitting(self._recent[first : first + _PAGE])

    async def _follow(self) -> None:
        while self.followers:
            self.stale.clear()
            page, revision = [], self._revision
            try:
                page = await self._read(self._end, _PAGE)
            except UnavailableError as error:
                log.debug("the tail of %s waits: %s", self._workspace, error)
            except Exception:  # if the reader ended, its streams would stay open and silent
                log.exception("the tail of %s failed, and tries again", self._workspace)
            if revision != self._revision:
                continue
            if page:
                self._remember(page)
            if len(page) < _PAGE and sum(len(entry.text) for entry in page) < READ_BYTES:
                await wait_until_set(self.stale, None)

    def _remember(self, page: list[Entry]) -> None:
        dropped = 0
        while self._recent_bytes > _RECENT_BYTES:
            self._start = self._recent[dropped].seq
            self._recent_bytes -= len(self._recent[dropped].text)
            dropped += 1
        self._recent = self._recent[dropped:] + page
        self._recent_bytes += sum(len(entry.text) for entry in page)
        self._end = page[-1].seq
        for follower in self.followers:
            follower.woken.set()


class Tails:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._tails: dict[str, Tail] = {}
        self._catching_up = asyncio.Semaphore(_PARALLEL_CATCH_UPS)

    def notify(self, workspace: str) -> None:
        if tail := self._tails.get(workspace):
            tail.stale.set()

    async def run(self) -> None:
        """Make up for lost notifications and failed reads, and look for erasures, for all tails at once."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if seqs := {workspace: tail.last_seq for workspace, tail in self._tails.items()}:
                with suppress(UnavailableError):
                    for workspace in await reader.moved_past(self._db, seqs):
                        self.notify(workspace)
                    for workspace, revision in (await reader.revisions(self._db, list(seqs))).items():
                        if tail := self._tails.get(workspace):
                            tail.heed(revision)

    @contextmanager
    def follow(
        self, workspace: str, last_seq: int, follower: HeldConnection, revision: int = 0
    ) -> Iterator[Tail]:
        """`last_seq` is the workspace's present, at which a new reader starts."""
        if workspace not in self._tails:
            self._tails[workspace] = Tail(self._db, workspace, last_seq, self._catching_up)
        tail = self._tails[workspace]
        tail.heed(revision)
        tail.followers.add(follower)
        try:
            yield tail
        finally:
            tail.followers.discard(follower)
            if not tail.followers:
                del self._tails[workspace]
                tail.stale.set()
