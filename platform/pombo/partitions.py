"""Tables partitioned by UTC day. Partitions come and go without a lock that a writer would wait for."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import asyncpg

from pombo.database import Connection, Database
from pombo.ids import floor_at, time_of

_LOCK = "SELECT pg_advisory_xact_lock(hashtext($1))"
_IS_ATTACHED = "SELECT relispartition FROM pg_class WHERE oid = to_regclass($1)"


def is_missing(error: asyncpg.CheckViolationError) -> bool:
    """Whether a row had no partition to go to; that is the one check without a name."""
    return getattr(error, "constraint_name", None) is None


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


@dataclass(frozen=True)
class Partitioned:
    table: str
    by_ulid: bool  # else by time
    referenced_by_backlog: bool = False

    def _name(self, day: date) -> str:
        return f"pombo.{self.table}_{day:%Y%m%d}"

    def _bounds(self, day: date) -> list[str]:
        edges = _midnight(day), _midnight(day + timedelta(1))
        return [floor_at(edge) if self.by_ulid else edge.isoformat() for edge in edges]

    async def _attach(self, connection: Connection, day: date) -> None:
        start, end = self._bounds(day)
        await connection.execute(
            f"""CREATE TABLE IF NOT EXISTS {self._name(day)} (LIKE pombo.{self.table} INCLUDING ALL);
                ALTER TABLE pombo.{self.table} ATTACH PARTITION {self._name(day)} FOR VALUES FROM ('{start}') TO ('{end}')"""
        )

    async def ensure(self, db: Database, day: date) -> None:
        async with db.transaction() as connection:
            await connection.execute(_LOCK, self._name(day))
            if not await connection.fetchval(_IS_ATTACHED, self._name(day)):
                await self._attach(connection, day)

    async def ensure_ids(self, db: Database, ulids: Iterable[str]) -> None:
        for day in {time_of(ulid).date() for ulid in ulids}:
            await self.ensure(db, day)

    async def drop_before(self, db: Database, cutoff: datetime) -> None:
        """Drop the days that ended by `cutoff`, also finishing what an interrupted call left half done."""
        rows = await db.fetch(
            """SELECT to_date(right(relname, 8), 'YYYYMMDD'), relispartition, inhdetachpending
               FROM pg_class LEFT JOIN pg_inherits ON inhrelid = oid
               WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND relname ~ ('^' || $1 || '_[0-9]{8}$')
               ORDER BY inhdetachpending IS NOT TRUE, relname""",
            self.table,
        )
        for day, attached, half_detached in rows:
            expired = _midnight(day + timedelta(1)) <= cutoff
            if half_detached or (attached and expired):
                how = "FINALIZE" if half_detached else "CONCURRENTLY"
                await db.fetch(f"ALTER TABLE pombo.{self.table} DETACH PARTITION {self._name(day)} {how}")
            if expired or half_detached or not attached:
                await self._drop_or_restore(db, day, expired)

    async def _drop_or_restore(self, db: Database, day: date, expired: bool) -> None:
        async with db.transaction(timeout_seconds=60) as connection:
            await connection.execute(_LOCK, self._name(day))
            if await connection.fetchval(_IS_ATTACHED, self._name(day)) is not False:
                return
            if expired and not await self._is_needed(connection, day):
                await connection.execute(f"DROP TABLE {self._name(day)}")
            else:
                await self._attach(connection, day)

    async def _is_needed(self, connection: Connection, day: date) -> bool:
        """Whether a late event of that day was queued just now; the next pass buries it."""
        return self.referenced_by_backlog and bool(
            await connection.fetchval(
                """SELECT true FROM pombo.queues q, LATERAL (
                       SELECT FROM pombo.backlog b WHERE b.subscription = q.subscription
                       AND first_id >= $1 AND first_id < $2 AND envelope IS NULL LIMIT 1) pending LIMIT 1""",
                *self._bounds(day),
            )
        )


EVENTS = Partitioned("events", by_ulid=True, referenced_by_backlog=True)
ATTEMPTS = Partitioned("attempts", by_ulid=False)
ACTIVITY = Partitioned("activity", by_ulid=True)
