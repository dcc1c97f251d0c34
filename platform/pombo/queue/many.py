"""The ledger's operations on many of a workspace's queues at once. See `many.sql`."""

from collections.abc import Sequence
from typing import Any

from pombo.postgres.arrays import array_text
from pombo.postgres.pool import Database
from pombo.queue.ledger import operate
from pombo.queue.lost_leases import leasing
from pombo.queue.messages import Attempt, Message

# A pooled subscription allows at least so many requests at once, and has at most this timeout. Both are the defaults.
MAX_DEPTH = 32
MAX_TIMEOUT_SECONDS = 10
_LEASE_SECONDS = MAX_TIMEOUT_SECONDS + 3

_LEASE = """SELECT subscription, needs, due_seconds, id, count, waited_seconds, type, envelope,
                   revision, customer, spec, headers, secret, previous_secret, overlap, traceparent
            FROM pombo.lease_many($1, $2::text::text[], $3, $4, $5, $6)"""


async def lease(db: Database, workspace: str, subscriptions: list[str], most: int) -> tuple[int, list[Any]]:
    """The lease's token, and the rows of `lease_many`. Raises `UnavailableError`."""
    with leasing(db, subscriptions) as token:
        arguments = workspace, array_text(subscriptions), MAX_DEPTH, most, _LEASE_SECONDS, token
        return token, await db.fetch(_LEASE, *arguments)


async def complete(
    db: Database, workspace: str, successes: Sequence[tuple[str, Attempt]]
) -> tuple[list[tuple[str, Attempt]], list[tuple[str, Attempt]]]:
    """Takes attempts with their subscriptions. Returns those to try again, and those that need `ledger.settle`."""
    attempts = [attempt for _, attempt in successes]
    busy, others = await operate(
        db,
        """SELECT busy, others FROM pombo.complete_many($1, $2::text::text[], $3::text::text[], $4::text::bigint[],
               $5::text::bigint[], $6::text::integer[], $7::text::smallint[], $8)""",
        workspace,
        array_text([subscription for subscription, _ in successes]),
        array_text([each.message.id for each in attempts]),
        array_text([each.message.lease for each in attempts]),
        array_text([each.at_ms for each in attempts]),
        array_text([each.duration_ms for each in attempts]),
        array_text([each.status or "null" for each in attempts]),
        [each.response for each in attempts],
    )
    return [successes[number - 1] for number in busy or ()], [
        successes[number - 1] for number in others or ()
    ]


async def release(db: Database, unstarted: Sequence[tuple[str, Message]]) -> list[tuple[str, Message]]:
    """Takes messages with their subscriptions, and returns those to try again. Their queues are woken."""
    locked = await db.value(
        "SELECT pombo.release_many($1::text::text[], $2::text::text[], $3::text::bigint[])",
        array_text([subscription for subscription, _ in unstarted]),
        array_text([each.id for _, each in unstarted]),
        array_text([each.lease for _, each in unstarted]),
    )
    return [each for each in unstarted if each[0] in locked]
