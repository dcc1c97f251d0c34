"""Removes what has outlived its setting. Any number of processors may run it at once."""

from datetime import datetime, timedelta

import asyncpg

from pombo import partitions
from pombo.database import Database
from pombo.ids import floor_at
from pombo.settings import Settings

_BATCH = 10_000
_TIMEOUT_SECONDS = 30

# Another processor detached or dropped the partition first.
_OVERTAKEN = (asyncpg.UndefinedTableError, asyncpg.UndefinedObjectError)


async def _delete(db: Database, table: str, condition: str, *args: object) -> None:
    """Delete in batches, stepping around rows that someone's open transaction holds."""
    sql = f"""WITH gone AS (DELETE FROM pombo.{table} WHERE ctid = ANY (ARRAY(
                  SELECT ctid FROM pombo.{table} WHERE {condition} LIMIT {_BATCH} FOR UPDATE SKIP LOCKED)) RETURNING 1)
              SELECT count(*) FROM gone"""
    while await db.value(sql, *args, timeout_seconds=_TIMEOUT_SECONDS) == _BATCH:
        pass


async def _purge_discarded(db: Database) -> None:
    for (subscription,) in await db.fetch("SELECT subscription FROM pombo.discarded"):
        for table in ("backlog", "dead_letters"):
            await _delete(db, table, "subscription = $1", subscription)
        await db.fetch("DELETE FROM pombo.discarded WHERE subscription = $1", subscription)


async def _expire_deliveries(db: Database, horizon: str, dead_before: datetime) -> None:
    rows = await db.fetch(
        """SELECT subscription FROM pombo.queues q
           WHERE (depth + scheduled > 0 AND (SELECT first_id FROM pombo.backlog b WHERE b.subscription = q.subscription
                                             AND first_id < $1 AND envelope IS NULL ORDER BY first_id LIMIT 1) IS NOT NULL)
              OR (dead_letters > 0
                  AND (SELECT min(dead_at) FROM pombo.dead_letters d WHERE d.subscription = q.subscription) < $2)""",
        horizon,
        dead_before,
        timeout_seconds=_TIMEOUT_SECONDS,
    )
    for (subscription,) in rows:
        while await db.value(
            "SELECT pombo.expire($1, $2)", subscription, dead_before, timeout_seconds=_TIMEOUT_SECONDS
        ):
            pass


async def run_once(db: Database, settings: Settings) -> None:
    """Raises `UnavailableError`; the next pass goes on from wherever this one stopped."""
    now: datetime = await db.value("SELECT now()")
    window = timedelta(hours=settings.idempotency_hours)
    event_days = settings.event_retention_days
    events_cutoff = now - timedelta(event_days) if event_days else datetime.min.replace(tzinfo=now.tzinfo)
    logs_cutoff = now - timedelta(settings.log_retention_days)

    # Readers stop at the horizon at once; the rows go when their whole day has passed it.
    horizon = await db.value(
        "UPDATE pombo.policy SET idempotency_window = $1, horizon = greatest(horizon, $2) RETURNING horizon",
        window,
        floor_at(events_cutoff),
    )
    await _expire_deliveries(db, horizon, now - timedelta(settings.dead_retention_days))
    await _purge_discarded(db)
    await _delete(db, "idempotency_keys", "claimed_at < $1", now - window)
    await _delete(db, "tickets", "expires_at < $1", now)
    for table, cutoff in (
        (partitions.ATTEMPTS, logs_cutoff),
        (partitions.ACTIVITY, logs_cutoff),
        (partitions.EVENTS, events_cutoff),
    ):
        await table.ensure(db, (now + timedelta(hours=1)).date())
        try:
            await table.drop_before(db, cutoff)
        except _OVERTAKEN:
            continue
