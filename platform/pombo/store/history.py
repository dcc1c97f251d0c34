"""What happened: an event's deliveries, and usage by day."""

from collections import defaultdict
from datetime import timedelta
from typing import Any, Literal

import msgspec

from pombo.errors import PomboError
from pombo.model import pagination, validation
from pombo.model.times import format_time
from pombo.postgres.pool import Database
from pombo.queue.health import PROBE_AT

_EVENT = """SELECT convert_to(pombo.envelope(e), 'UTF8') AS envelope, customer, pombo.is_erased(head) AS erased, traceparent
            FROM pombo.events_with_ids($1, ARRAY[$2]) e WHERE id >= (SELECT pombo.horizon_of($1))"""

# Only the workspace's own subscriptions, and those of the event's customer, can have had it.
_QUEUES = f"""
    SELECT q.subscription, chunk.state::text AS queued,
           CASE WHEN NOT q.paused AND chunk.state <> 'leased' AND coalesce(chunk.due_at, {PROBE_AT}) IS NOT NULL
                THEN greatest(chunk.due_at, {PROBE_AT}, now()) END AS next_attempt_at,
           (SELECT dead_at FROM pombo.dead_letters d WHERE event_id = $2 AND d.subscription = q.subscription)
    FROM pombo.queues q LEFT JOIN LATERAL pombo.chunk_of(q.subscription, $2) chunk ON true
    WHERE q.subscription = ANY (ARRAY(
        SELECT subscription FROM pombo.queues WHERE workspace = $1 AND customer IS NULL AND NOT $4
        UNION ALL
        SELECT subscription FROM pombo.queues WHERE workspace = $1 AND customer = $3))"""

_ATTEMPTS = """
    SELECT subscription, to_timestamp(coalesce(times_ms[n], times_ms[1]) / 1000.0) AS at, status, error,
           coalesce(durations_ms[n], durations_ms[1]), response
    FROM pombo.attempts, unnest(array_positions(ids, $1)) AS n
    WHERE tick = pombo.id_bucket($1) AND logged_at >= now() - $2::interval ORDER BY at, logged_at"""

_DELETED = """SELECT subscription FROM pombo.deleted_subscriptions
              WHERE subscription = ANY ($1) AND workspace = $2 AND ($3::text IS NULL OR customer = $3)"""


class LoggedAttempt(msgspec.Struct):
    at: validation.Time
    status: int | None
    error: str | None
    duration_ms: int
    response: str | None


class Delivery(msgspec.Struct):
    """`next_attempt_at` is of its retry, its `deliver_at` or the breaker's probe; null if it waits for no time."""

    subscription_id: str
    state: Literal["scheduled", "pending", "delivered", "dead"]
    attempts: list[LoggedAttempt]
    next_attempt_at: validation.Time | None


class EventHistory(msgspec.Struct):
    """`traceparent` is there if the event's publish call had one."""

    event: msgspec.Raw
    deliveries: list[Delivery]
    traceparent: str | msgspec.UnsetType = msgspec.UNSET


class Day(msgspec.Struct):
    day: str
    delivered: int


class Usage(msgspec.Struct):
    usage: list[Day]


def _deliveries(queues: list[Any], logged: list[Any]) -> list[Delivery]:
    attempts, succeeded_at = defaultdict(list), {}
    for subscription, at, status, error, duration_ms, response in logged:
        attempts[subscription].append(LoggedAttempt(format_time(at), status, error, duration_ms, response))
        if error is None:
            succeeded_at[subscription] = at
    deliveries = []
    for subscription, queued, next_at, dead_at in sorted(queues, key=lambda queue: queue[0]):
        state: Literal["scheduled", "pending", "delivered", "dead"]
        if queued:
            state = "scheduled" if queued == "scheduled" else "pending"
        elif dead_at and dead_at >= succeeded_at.get(subscription, dead_at):
            state = "dead"
        elif attempts[subscription]:
            state = "delivered" if subscription in succeeded_at else "dead"
        else:
            continue
        deliveries.append(
            Delivery(subscription, state, attempts[subscription], next_at and format_time(next_at))
        )
    return deliveries


async def event(
    db: Database, workspace: str, ulid: str, log_retention_days: float, customer: str | None = None
) -> EventHistory:
    """A delivery is known to have succeeded for as long as its attempts are kept.

    With `customer`, only that customer's event is found, and only with the deliveries to its subscriptions.
    """
    async with db.transaction() as connection:
        await connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        found = await connection.fetchrow(_EVENT, workspace, ulid)
        if found is None or customer not in (None, found["customer"]):
            raise PomboError("event_not_found", "this workspace has no such event, or it is not stored yet")
        queues: list[Any] = await connection.fetch(
            _QUEUES, workspace, ulid, found["customer"], customer is not None
        )
        logged = await connection.fetch(_ATTEMPTS, ulid, timedelta(log_retention_days))
        if others := {row[0] for row in logged} - {row[0] for row in queues}:
            deleted = await connection.fetch(_DELETED, list(others), workspace, customer)
            queues += [(row[0], None, None, None) for row in deleted]
    deliveries = _deliveries(queues, logged)
    if found["erased"]:  # one that the erasure ended would pass for dead
        deliveries = [each for each in deliveries if each.state == "delivered"]
    return EventHistory(msgspec.Raw(found["envelope"]), deliveries, found["traceparent"] or msgspec.UNSET)


async def usage(db: Database, workspace: str, span: pagination.Span) -> Usage:
    """Each UTC day that overlaps the span and had a delivery."""
    rows = await db.fetch(
        """SELECT day, sum(delivered)::bigint FROM pombo.usage
           WHERE workspace = $1 AND day >= $2::timestamptz::date AND day < $3::timestamptz GROUP BY day ORDER BY day""",
        workspace,
        *span.bounds(),
    )
    return Usage([Day(day.isoformat(), delivered) for day, delivered in rows])
