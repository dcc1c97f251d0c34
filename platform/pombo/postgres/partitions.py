"""Tables partitioned by UTC day. Partitions come and go without a lock that a writer would wait for."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from pombo.model.ids import floor_at, time_of
from pombo.postgres.pool import TIMEOUT_SECONDS, Connection, Database

_IS_ATTACHED = "SELECT relispartition FROM pg_class WHERE oid = to_regclass($1)"
_IS_HALF_DETACHED = "SELECT inhdetachpending FROM pg_inherits WHERE inhrelid = to_regclass($1)"
_INDEXES = "SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = to_regclass($1)"
_TIMEOUT_SECONDS = 60


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


@asynccontextmanager
async def _turn(
    db: Database, name: str, timeout_seconds: float = TIMEOUT_SECONDS
) -> AsyncIterator[Connection]:
    """One process at a time changes a partition. The lock is the session's: a detach spans transactions."""
    async with db.direct.connection(timeout_seconds) as connection:
        try:
            await connection.execute("SET idle_session_timeout = '8s'")  # frees the lock of a frozen process
            # A statement that waited for the lock would hold a snapshot, for which the holder's detach waits.
            while not await connection.fetchval("SELECT pg_try_advisory_lock(hashtext($1))", name):
                await asyncio.sleep(0.02)
            yield connection
            await connection.execute("SELECT pg_advisory_unlock_all(); RESET idle_session_timeout")
        except Exception:
            connection.terminate()
            raise


@dataclass(frozen=True)
class Partitioned:
    table: str
    by_ulid: bool  # else by time
    listed_in: tuple[str, ...] = ()  # tables whose rows go with the partition of their `day`

    def _name(self, day: date) -> str:
        return f"pombo.{self.table}_{day:%Y%m%d}"

    def _bounds(self, day: date) -> list[str]:
        edges = _midnight(day), _midnight(day + timedelta(1))
        return [floor_at(edge) if self.by_ulid else edge.isoformat() for edge in edges]

    async def _attach(self, connection: Connection, day: date) -> None:
        start, end = self._bounds(day)
        name = self._name(day)
        if await connection.fetchval(_IS_ATTACHED, name) is None:
            await connection.execute(f"CREATE TABLE {name} (LIKE pombo.{self.table} INCLUDING ALL)")
            # Rows come in the order of their keys and never change, so room left in a page would stay empty.
            for (index,) in await connection.fetch(_INDEXES, name):
                await connection.execute(f"ALTER INDEX {index} SET (fillfactor = 100)")
        await connection.execute(
            f"ALTER TABLE pombo.{self.table} ATTACH PARTITION {name} FOR VALUES FROM ('{start}') TO ('{end}')"
        )

    async def _detach(self, connection: Connection, day: date, how: str) -> None:
        await connection.execute(f"ALTER TABLE pombo.{self.table} DETACH PARTITION {self._name(day)} {how}")

    async def ensure(self, db: Database, day: date) -> None:
        async with _turn(db, self._name(day)) as connection:
            if await connection.fetchval(_IS_HALF_DETACHED, self._name(day)):
                await self._detach(connection, day, "FINALIZE")
            if not await connection.fetchval(_IS_ATTACHED, self._name(day)):
                await self._attach(connection, day)

    async def ensure_today(self, db: Database) -> None:
        await self.ensure(db, await db.value("SELECT current_date"))

    async def ensure_ids(self, db: Database, ulids: Iterable[str]) -> None:
        for day in {time_of(ulid).date() for ulid in ulids}:
            await self.ensure(db, day)

    async def drop_before(
        self, db: Database, cutoff: datetime, needed: str | None = None, latest_cutoff: datetime | None = None
    ) -> None:
        """Drop the days that ended by `cutoff`, also finishing what an interrupted call left half done.

        `needed` is a query that takes a day's two bounds, and gives true if that day must stay for now.
        `latest_cutoff`, if no call has ever had a later one, saves looking at the days after it.
        """
        rows = await db.fetch(
            """SELECT to_date(right(relname, 8), 'YYYYMMDD'), relispartition AND NOT inhdetachpending
               FROM pg_class LEFT JOIN LATERAL (SELECT inhdetachpending FROM pg_inherits WHERE inhrelid = oid LIMIT 1) i ON true
               WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND relname ~ ('^' || $1 || '_[0-9]{8}$')
                 AND relname BETWEEN ($1 || '_0')::name AND ($1 || '_' || $2)::name
               ORDER BY inhdetachpending IS NOT TRUE, relname""",
            self.table,
            f"{latest_cutoff or date.max:%Y%m%d}",
        )
        for day, in_use in rows:
            expired = _midnight(day + timedelta(1)) <= cutoff
            if expired or not in_use:
                async with _turn(db, self._name(day), _TIMEOUT_SECONDS) as connection:
                    await self._drop_or_restore(connection, day, expired, needed)

    async def _drop_or_restore(
        self, connection: Connection, day: date, expired: bool, needed: str | None
    ) -> None:
        async def is_needed() -> bool:
            return bool(needed and await connection.fetchval(needed, *self._bounds(day)))

        attached = await connection.fetchval(_IS_ATTACHED, self._name(day))
        if attached is None:
            return
        if await connection.fetchval(_IS_HALF_DETACHED, self._name(day)):
            await self._detach(connection, day, "FINALIZE")
        elif attached:
            if not expired or await is_needed():
                return
            await self._detach(connection, day, "CONCURRENTLY")
        # Asked again: the detach has waited for every transaction that could still write to this day.
        if expired and not await is_needed():
            await connection.execute(f"DROP TABLE {self._name(day)}")
            for table in self.listed_in:
                await connection.execute(f"DELETE FROM pombo.{table} WHERE day = $1", day)
        else:
            await self._attach(connection, day)


EVENTS = Partitioned("events", by_ulid=True, listed_in=("event_days", "event_type_days"))
ATTEMPTS = Partitioned("attempts", by_ulid=False)
ACTIVITY = Partitioned("activity", by_ulid=True)
