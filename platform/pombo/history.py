"""What happened: a workspace's events, each one's deliveries, and usage by day."""

from collections import defaultdict
from datetime import timedelta
from typing import Literal

import msgspec

from pombo import bodies, pages
from pombo.database import Database
from pombo.errors import PomboError
from pombo.ids import floor_at
from pombo.times import format_time

_ENVELOPE = "convert_to(pombo.envelope(e, w.organization), 'UTF8')"
_KEPT = "id >= (SELECT horizon FROM pombo.policy)"
_NEWEST = f"""SELECT id FROM pombo.events WHERE account_id = $1 AND id >= $2 AND id < $3 AND {_KEPT} {{}}
              ORDER BY id DESC LIMIT $4"""
# A filter reads the newest of each matching type from an index, so its cost does not depend on how rare they are.
_NEWEST_BY_TYPE = f"""SELECT id FROM pombo.event_types t, LATERAL ({_NEWEST}) newest
                      WHERE t.workspace = $1 AND t.type >= $5 AND t.type < $6 ORDER BY id DESC LIMIT $4"""


class EventQuery(pages.Span):
    type: bodies.Selector = "*"
    seat: bodies.Seat | None = None
    limit: pages.Limit = 50
    cursor: pages.UlidCursor | None = None


class EventPage(msgspec.Struct):
    events: list[msgspec.Raw]
    next_cursor: str | None


class LoggedAttempt(msgspec.Struct):
    at: bodies.Time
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
    args: list[object] = [workspace, since, min(until, query.cursor or until), query.limit + 1]
    newest = _NEWEST.format("")
    if query.seat or query.type != "*":
        stem = query.type.removesuffix("*")
        args += [stem, stem + ("!" if stem == query.type else "~"), *filter(None, [query.seat])]
        newest = _NEWEST_BY_TYPE.format("AND type = t.type" + (" AND seat_id = $7" if query.seat else ""))
    rows = await db.fetch(
        f"""SELECT page.id, (SELECT {_ENVELOPE} FROM pombo.events e WHERE account_id = $1 AND e.id = page.id)
            FROM ({newest}) page, pombo.workspaces w WHERE w.id = $1 ORDER BY page.id DESC""",
        *args,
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
            f"""SELECT {_ENVELOPE} FROM pombo.events e JOIN pombo.workspaces w ON w.id = $1
                WHERE account_id = $1 AND e.id = $2 AND e.{_KEPT}""",
            workspace,
            ulid,
        )
        if envelope is None:
            raise PomboError("event_not_found", "this workspace has no such event, or it is not stored yet")
        states = await connection.fetch(
            """SELECT q.subscription, (SELECT state::text FROM pombo.run_of(q.subscription, $2)),
                      (SELECT dead_at FROM pombo.dead_letters d WHERE event_id = $2 AND d.subscription = q.subscription)
               FROM pombo.queues q WHERE workspace = $1 ORDER BY q.subscription""",
            workspace,
            ulid,
        )
        logged = await connection.fetch(
            """SELECT subscription, at, status, error, duration_ms, response FROM pombo.attempts
               WHERE millisecond = left($1, 10) AND $1 = ANY (ids) AND logged_at >= now() - $2::interval
               ORDER BY at, logged_at""",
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


async def usage(db: Database, workspace: str, span: pages.Span) -> Usage:
    """Each UTC day that overlaps the span and had a delivery."""
    rows = await db.fetch(
        """SELECT day, sum(delivered)::bigint FROM pombo.usage
           WHERE workspace = $1 AND day >= $2::timestamptz::date AND day < $3::timestamptz GROUP BY day ORDER BY day""",
        workspace,
        *span.bounds(),
    )
    return Usage([Day(day.isoformat(), delivered) for day, delivered in rows])
