"""The activity log: every authenticated call, written behind the call's back."""

import asyncio
import logging
from collections import deque
from datetime import timedelta

import msgspec

from pombo.errors import MisconfiguredError, PoisonError, UnavailableError
from pombo.model import pagination, times, validation
from pombo.model.events import time_text
from pombo.model.ids import floor_at
from pombo.postgres import partitions
from pombo.postgres.pool import Database, NoPartitionError

log = logging.getLogger(__name__)

_MAX_WAITING = 100_000  # beyond this, in an outage, the oldest entries are dropped
_BATCH = 5000
_FLUSH_SECONDS = 0.25

Entry = tuple[str, str, str, str, str, int, float]  # the table's columns


class ActivityQuery(pagination.Span):
    limit: pagination.Limit = 50
    cursor: pagination.UlidCursor | None = None


class Call(msgspec.Struct):
    at: validation.Time
    request_id: str
    key_id: str
    method: str
    route: str
    status: int
    duration_ms: float


class ActivityPage(msgspec.Struct):
    activity: list[Call]
    next_cursor: str | None


class ActivityLog:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: deque[Entry] = deque(maxlen=_MAX_WAITING)
        self._flushing = asyncio.Lock()
        self._refused = False
        self.add = self._waiting.append

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        """Write the entries that wait now. Never raises: what cannot be written waits for the next flush."""
        async with self._flushing:
            try:
                for _ in range(0, len(self._waiting), _BATCH):
                    await self._write_batch()
                self._refused = False
            except (MisconfiguredError, PoisonError) as error:
                if not self._refused:
                    log.error("Postgres refuses the activity log: %s", error)
                self._refused = True
            except UnavailableError as error:
                log.debug("activity waits: %s", error)

    async def _write_batch(self) -> None:
        entries = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
        try:
            await self._insert(entries)
        except BaseException:
            self._waiting.extendleft(entries[::-1][: _MAX_WAITING - len(self._waiting)])
            raise

    async def _insert(self, entries: list[Entry]) -> None:
        sql = """INSERT INTO pombo.activity (id, workspace, key_id, method, route, status, duration_ms)
                 SELECT * FROM unnest(
                     $1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::smallint[], $7::real[])
                 ON CONFLICT DO NOTHING"""
        columns = list(zip(*entries, strict=True))
        try:
            await self._db.fetch(sql, *columns)
        except NoPartitionError:
            await partitions.ACTIVITY.ensure_ids(self._db, columns[0])
            await self._db.fetch(sql, *columns)


async def page(db: Database, workspace: str, query: ActivityQuery, retention_days: float) -> ActivityPage:
    since, until = query.bounds()
    rows = await db.fetch(
        """SELECT id, key_id, method, route, status, duration_ms FROM pombo.activity
           WHERE workspace = $1 AND id >= $2 AND id < $3 ORDER BY id DESC LIMIT $4""",
        workspace,
        floor_at(max(since, times.now() - timedelta(retention_days))),
        min(floor_at(until), query.cursor or "~"),
        query.limit + 1,
    )
    calls = [
        Call(time_text(id), "req_" + id, key_id, method, route, status, round(duration_ms, 2))
        for id, key_id, method, route, status, duration_ms in rows[: query.limit]
    ]
    return ActivityPage(calls, rows[query.limit - 1]["id"] if len(rows) > query.limit else None)
