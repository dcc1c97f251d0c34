"""One subscription's attempts, newest first. They stay after it is deleted."""

from datetime import timedelta
from typing import Annotated, Literal

import msgspec

from pombo.errors import subscription_not_found
from pombo.model import pagination, validation
from pombo.model.ids import ULID_PATTERN, floor_at, milliseconds_of
from pombo.model.times import format_time
from pombo.postgres.pool import Database

# When the last attempt began, its event, and when it was logged: one event can have two attempts in a millisecond.
_Cursor = Annotated[
    str, validation.text(rf"[0-9]{{1,14}}-{ULID_PATTERN}-[0-9]{{1,17}}", pagination.CURSOR_RULE)
]

_EXISTS = """SELECT true FROM pombo.queues WHERE subscription = $1 AND workspace = $2
             UNION ALL SELECT true FROM pombo.deleted_subscriptions WHERE subscription = $1 AND workspace = $2"""

_PAGE = """
    SELECT id, ms, logged_us, to_timestamp(ms / 1000.0) AS at, status, error, duration_ms, response FROM (
        SELECT id COLLATE "C", coalesce(own_ms, times_ms[1]) AS ms, coalesce(own_duration_ms, durations_ms[1]) AS duration_ms,
               (extract(epoch FROM logged_at) * 1e6)::bigint AS logged_us, status, error, response
        FROM unnest($2::boolean[]) succeeded, pombo.attempt_rows($1, succeeded, $3, $4, now() - $7::interval, $8),
             unnest(ids, times_ms, durations_ms) AS member (id, own_ms, own_duration_ms)) attempt
    WHERE ms >= $3 AND (ms, id, logged_us) < ($4, $5, $6)
    ORDER BY ms DESC, id DESC, logged_us DESC LIMIT $8"""

_SUCCEEDED = {None: [True, False], "succeeded": [True], "failed": [False]}


class AttemptQuery(pagination.Span):
    outcome: Literal["failed", "succeeded"] | None = None
    limit: pagination.Limit = 50
    cursor: _Cursor | None = None


class SubscriptionAttempt(msgspec.Struct):
    """`error` is null for one that succeeded."""

    event_id: str
    at: validation.Time
    status: int | None
    error: str | None
    duration_ms: int
    response: str | None


class AttemptPage(msgspec.Struct):
    attempts: list[SubscriptionAttempt]
    next_cursor: str | None


async def page(
    db: Database, workspace: str, subscription: str, query: AttemptQuery, log_retention_days: float
) -> AttemptPage:
    if not await db.value(_EXISTS, subscription, workspace):
        raise subscription_not_found()
    since_ms, until_ms = (milliseconds_of(floor_at(bound)) for bound in query.bounds())
    before = until_ms, "", 0
    if query.cursor:
        ms, ulid, logged_us = query.cursor.split("-")
        before = min(before, (int(ms), ulid, int(logged_us)))
    rows = await db.fetch(
        _PAGE,
        subscription,
        _SUCCEEDED[query.outcome],
        since_ms,
        *before,
        timedelta(log_retention_days),
        query.limit + 1,
    )
    shown = rows[: query.limit]
    return AttemptPage(
        [SubscriptionAttempt("evt_" + row["id"], format_time(row["at"]), *row[4:]) for row in shown],
        "{}-{}-{}".format(shown[-1]["ms"], shown[-1]["id"], shown[-1]["logged_us"])
        if len(rows) > query.limit
        else None,
    )
