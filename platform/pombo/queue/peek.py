"""A look at the front of a subscription's queue, which takes no lock and leases nothing."""

from typing import NamedTuple

from pombo.postgres.pool import Database

_PEEK = """
    SELECT q.revision, coalesce(front.count, 0), coalesce(front.waited, 0), front.again IS TRUE,
           (SELECT avg(bytes) FROM (
                SELECT octet_length(pombo.envelope(e)) FROM pombo.events_with_ids(q.workspace, front.first_ids[:16]) e
                UNION ALL SELECT unnest(front.own_bytes[:16])) AS sample (bytes))::float8,
           date_part('epoch', q.next_due_at - now())
    FROM pombo.queues q, LATERAL (
        SELECT sum(size) AS count, date_part('epoch', now() - min(queued_at)) AS waited, bool_or(NOT fresh) AS again,
               array_agg(first_id) AS first_ids, array_agg(own_bytes) AS own_bytes
        FROM (VALUES (true, q.ready_from), (false, q.again_from)) AS kind (fresh, from_position), LATERAL (
            SELECT cardinality(ids) AS size, queued_at, first_id, octet_length(envelope) AS own_bytes
            FROM pombo.backlog b
            WHERE b.subscription = q.subscription AND state = 'ready' AND live = fresh AND position >= from_position
            ORDER BY position, first_id LIMIT $2) chunks) front
    WHERE q.subscription = $1"""


class Front(NamedTuple):
    revision: int | None = None  # None once the subscription is gone
    ready: int = 0
    waited_seconds: float = 0  # by the oldest of them
    any_again: bool = False  # a retry, a replay, or one that was released
    envelope_bytes: float | None = None  # the mean of a sample
    next_due_seconds: float | None = None  # nothing that is timed comes due sooner


async def peek(db: Database, subscription: str, enough: int) -> Front:
    """It may stop counting at `enough`. Raises `UnavailableError`."""
    return Front(*await db.row(_PEEK, subscription, enough) or ())
