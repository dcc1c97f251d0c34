"""What happened: a workspace's events, each one's deliveries, and usage by day."""

from collections import defaultdict
from datetime import timedelta
from typing import Literal

import msgspec

from pombo.errors import PomboError
from pombo.model import pagination, validation
from pombo.model.ids import floor_at
from pombo.model.times import format_time
from pombo.postgres.pool import Database

_ENVELOPE = "convert_to(pombo.envelope(e), 'UTF8')"
_KEPT = "id >= (SELECT horizon FROM pombo.policy)"


class EventQuery(pagination.Span):
    type: validation.Selector = "*"
    seat: validation.Seat | None = None
    limit: pagination.Limit = 50
    cursor: pagination.UlidCursor | None = None


class EventPage(msgspec.Struct):
    events: list[msgspec.Raw]
    next_cursor: str | None


class LoggedAttempt(msgspec.Struct):
    at: validation.Time
    status: int | None
    error: str | None
    duration_ms: int
    response: str | None


class Delivery(msgspec.Struct):
    subscription_id: str
    state: Literal["scheduled", "pending", "delivered", "dead"]
    attempts: list[LoggedAttempt]


class EventHistory(msgspec.Struct):
    event: msgspec.Raw
    deliveries: list[Delivery]


class Day(msgspec.Struct):
    day: str
    delivered: int


class Usage(msgspec.Struct):
    usage: list[Day]


async def events(db: Database, workspace: str, query: EventQuery) -> EventPage:
    since, until = map(floor_at, query.bounds())
    rows = await db.fetch(
        "SELECT ulid, envelope FROM pombo.newest_events($1, $2, $3, $4, $5, $6)",
        workspace,
        query.type,
        query.seat,
        since,
        min(until, query.cursor or until),
        query.limit + 1,
    )
    shown = rows[: query.limit]
    return EventPage(
        [msgspec.Raw(row[1]) for row in shown], shown[-1][0] if len(rows) > query.limit else None
    )


async def event(db: Database, workspace: str, ulid: str, log_retention_days: float) -> EventHistory:
    """A delivery is known to have succeeded for as long as its attempts are kept."""
    async with db.transaction() as connection:
        await connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        envelope = await connection.fetchval(
            f"SELECT {_ENVELOPE} FROM pombo.events_by_id($1, ARRAY[$2]) e WHERE {_KEPT}",
            workspace,
            ulid,
        )
        if envelope is None:
            raise PomboError("event_not_found", "this workspace has no such event, or it is not stored yet")
        states = await connection.fetch(
            """SELECT q.subscription, (SELECT state::text FROM pombo.chunk_of(q.subscription, $2)),
                      (SELECT dead_at FROM pombo.dead_letters d WHERE event_id = $2 AND d.subscription = q.subscription)
               FROM pombo.queues q WHERE workspace = $1 ORDER BY q.subscription""",
            workspace,
            ulid,
        )
        logged = await connection.fetch(
            """SELECT subscription, to_timestamp(coalesce(times_ms[n], times_ms[1]) / 1000.0) AS at, status, error,
                      coalesce(durations_ms[n], durations_ms[1]), response
               FROM pombo.attempts, unnest(array_positions(ids, $1)) AS n
               WHERE tick = pombo.id_bucket($1) AND logged_at >= now() - $2::interval ORDER BY at, logged_at""",
            ulid,
            timedelta(log_retention_days),
        )
    attempts, succeeded_at = defaultdict(list), {}
    for subscription, at, status, error, duration_ms, response in logged:
        attempts[subscription].append(LoggedAttempt(format_time(at), status, error, duration_ms, response))
        if error is None:
            succeeded_at[subscription] = at
    deliveries = []
    for subscription, queued, dead_at in states:
        if queued:
            state = "scheduled" if queued == "scheduled" else "pending"
        elif dead_at and dead_at >= succeeded_at.get(subscription, dead_at):
            state = "dead"
        elif attempts[subscription]:
            state = "delivered" if subscription in succeeded_at else "dead"
        else:
            continue
        deliveries.append(Delivery(subscription, state, attempts[subscription]))  # type: ignore[arg-type]
    return EventHistory(msgspec.Raw(envelope), deliveries)


async def usage(db: Database, workspace: str, span: pagination.Span) -> Usage:
    """Each UTC day that overlaps the span and had a delivery."""
    rows = await db.fetch(
        """SELECT day, sum(delivered)::bigint FROM pombo.usage
           WHERE workspace = $1 AND day >= $2::timestamptz::date AND day < $3::timestamptz GROUP BY day ORDER BY day""",
        workspace,
        *span.bounds(),
    )
    return Usage([Day(day.isoformat(), delivered) for day, delivered in rows])
