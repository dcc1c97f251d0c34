"""A workspace's own retention. Readers stop at its horizon at once, and this deletes what lies before it."""

from datetime import datetime, timedelta
from functools import partial

from pombo.erasure.sweep import paced
from pombo.model.ids import floor_at, time_of
from pombo.postgres.pool import Database
from pombo.runtime.rounds import run_round

_TIMEOUT_SECONDS = 30

_WORKSPACES = """SELECT workspace, horizon, now() - days * interval '24 hours' FROM pombo.workspace_retention
                 WHERE horizon <> '' AND NOT pombo.is_deleted(workspace)"""
_WITH_OLD_COPIES = """
    SELECT subscription FROM pombo.queues q
    WHERE workspace = $1 AND (
        dead_letters > 0 AND (SELECT min(dead_at) FROM pombo.dead_letters d WHERE d.subscription = q.subscription) < $3
        OR depth > 0 AND EXISTS (SELECT FROM pombo.backlog b WHERE b.subscription = q.subscription AND first_id < $2
                                   AND envelope IS NOT NULL AND queued_at < $3 OFFSET 0))
    LIMIT $4"""
_FORGET_SIZES = """DELETE FROM pombo.large_events WHERE workspace = $1 AND id = ANY (ARRAY(
                       SELECT id FROM pombo.large_events WHERE workspace = $1 AND id < $2 LIMIT 10000))"""


async def _page(
    db: Database, dead_for: timedelta, workspace: str, horizon: str, cutoff: datetime | None, size: int
) -> bool:
    """Dead letters and replays hold copies, so each is kept only for as long as an event is."""
    sql = "SELECT pombo.remove_events($1, $2, $3) WHERE NOT pombo.days_are_unsettled()"
    if await db.value(sql, workspace, horizon, size):
        return True
    await db.fetch(_FORGET_SIZES, workspace, floor_at(time_of(horizon) - dead_for))
    if cutoff is None:
        return False
    queues = await db.fetch(
        _WITH_OLD_COPIES, workspace, horizon, cutoff, size // 10 + 1, timeout_seconds=_TIMEOUT_SECONDS
    )
    for (subscription,) in queues:
        await db.fetch("SELECT pombo.expire($1, $2), pombo.expire_replays($1, $2)", subscription, cutoff)
    return bool(queues)


async def advance(db: Database, dead_retention_days: float) -> bool:
    """A page for each workspace that has any. Returns whether any had."""
    return await run_round(
        (row["workspace"], partial(paced, partial(_page, db, timedelta(dead_retention_days), *row)))
        for row in await db.fetch(_WORKSPACES)
    )
