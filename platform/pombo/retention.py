"""Removes what has outlived its setting. Any number of processors may run it at once."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import partial

from pombo.accounts import workspace_settings
from pombo.errors import UnavailableError
from pombo.model.ids import floor_at, milliseconds_of, time_of
from pombo.postgres import partitions
from pombo.postgres.pool import Database
from pombo.settings import Settings
from pombo.sources import dedupe
from pombo.subscriptions import repeats

_BATCH = 10_000
_TIMEOUT_SECONDS = 30

# Whether a late event of a day was queued just now. The next pass makes it a dead letter, which copies it.
_HAS_DELIVERIES = """
    SELECT true FROM pombo.queues q, LATERAL (
        SELECT FROM pombo.backlog b WHERE b.subscription = q.subscription
        AND first_id >= $1 AND first_id < $2 AND envelope IS NULL LIMIT 1) pending
    WHERE q.depth + q.scheduled > 0 LIMIT 1"""

# Writes only a change, so that an idle Pombo uses no transaction id.
_MOVE_HORIZON = """
    WITH moved AS (UPDATE pombo.policy SET idempotency_window = $1, horizon = greatest(horizon, $2)
                   WHERE idempotency_window <> $1 OR horizon < $2)
    SELECT greatest(horizon, $2) FROM pombo.policy"""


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
        # The first part reads every queue, and so runs only where events expire at all.
        """SELECT subscription FROM pombo.queues q
           WHERE $3 AND depth + scheduled > 0
             AND (SELECT first_id FROM pombo.backlog b WHERE b.subscription = q.subscription
                  AND first_id < $1 AND envelope IS NULL ORDER BY first_id LIMIT 1) IS NOT NULL
           UNION
           SELECT subscription FROM pombo.queues q
           WHERE dead_letters > 0
             AND (SELECT min(dead_at) FROM pombo.dead_letters d WHERE d.subscription = q.subscription) < $2""",
        horizon,
        dead_before,
        milliseconds_of(horizon) > 0,
        timeout_seconds=_TIMEOUT_SECONDS,
    )
    for (subscription,) in rows:
        while await db.value(
            "SELECT pombo.expire($1, $2)", subscription, dead_before, timeout_seconds=_TIMEOUT_SECONDS
        ):
            pass


async def _forget_large_events(db: Database, horizon: str, dead_for: timedelta) -> None:
    """A dead letter outlives its event, and its size counts again when it is replayed."""
    if milliseconds_of(horizon):
        before_id = floor_at(time_of(horizon) - dead_for)
        holders = "SELECT id FROM pombo.workspaces WHERE pombo.has_large_events(id, '', $1)"
        for (workspace,) in await db.fetch(holders, before_id, timeout_seconds=_TIMEOUT_SECONDS):
            await _delete(db, "large_events", "workspace = $1 AND id < $2", workspace, before_id)


async def run_once(db: Database, settings: Settings) -> None:
    """Raises `UnavailableError` after doing what it could; the next pass does the rest."""
    now: datetime = await db.value("SELECT now()")
    window = timedelta(hours=settings.idempotency_hours)
    event_days = settings.event_retention_days
    events_cutoff = now - timedelta(event_days) if event_days else datetime.min.replace(tzinfo=now.tzinfo)
    logs_cutoff = now - timedelta(settings.log_retention_days)

    # Readers stop at the horizon at once; the rows go when their whole day has passed it.
    horizon = await db.value(_MOVE_HORIZON, window, floor_at(events_cutoff))
    tables = partitions.ATTEMPTS, partitions.ACTIVITY, partitions.EVENTS
    steps: list[Callable[[], Awaitable[None]]] = [
        *(partial(table.ensure, db, (now + timedelta(hours=1)).date()) for table in tables),
        partial(workspace_settings.move_horizons, db, now),
        partial(_expire_deliveries, db, horizon, now - timedelta(settings.dead_retention_days)),
        partial(_purge_discarded, db),
        partial(_delete, db, "idempotency_keys", "claimed_at < $1", now - window),
        *(
            partial(_delete, db, table, "received_at < $1", now - dedupe.kept_for(settings))
            for table in ("provider_receipts", "source_receipts")
        ),
        *(
            partial(_delete, db, table, "expires_at < $1", now)
            for table in ("tickets", "customer_tickets", "customer_tokens")
        ),
        partial(_forget_large_events, db, horizon, timedelta(settings.dead_retention_days)),
        partial(_delete, db, "subscription_answers", "created_at < $1", now - repeats.KEPT_FOR),
        partial(_delete, db, "deleted_subscriptions", "deleted_at < $1", logs_cutoff),
        partial(partitions.ATTEMPTS.drop_before, db, logs_cutoff),
        partial(partitions.ACTIVITY.drop_before, db, logs_cutoff),
        partial(partitions.EVENTS.drop_before, db, events_cutoff, _HAS_DELIVERIES, time_of(horizon)),
    ]
    # Someone's long query on one table holds back only that table's step.
    postponed = None
    for step in steps:
        try:
            await step()
        except UnavailableError as error:
            postponed = error
    if postponed:
        raise postponed
