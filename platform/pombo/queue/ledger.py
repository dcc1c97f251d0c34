"""The ledger of pending deliveries, shared by pull, WebSocket and pushed deliveries.

Each operation is one call of the SQL function of its name, under the subscription's lock; the database's clock
times every lease. All raise `UnavailableError`, and all but `lease` are safe to repeat.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from pombo.errors import subscription_not_found
from pombo.postgres import partitions
from pombo.postgres.arrays import array_text
from pombo.postgres.pool import Database, NoPartitionError
from pombo.queue.lost_leases import leasing
from pombo.queue.messages import Attempt, Handles, Message

T = TypeVar("T")

OLDEST_PENDING_AGE = "CASE WHEN q.depth > 0 THEN pombo.oldest_pending_seconds(q.subscription) ELSE 0 END"

_LEASED = "current_revision, leased_chunks, event_ids, types, envelopes, next_due_seconds, traces"
_LEASE = f"SELECT {_LEASED}, sequences FROM pombo.lease($1, $2, $3, $4, $5, $6, $7)"
_ACK_AND_LEASE = f"""SELECT acked_chunks, {_LEASED}
                     FROM pombo.ack_then_lease($1, $2, $3, 0, $4, $5, $6::text::text[], $7::text::bigint[])"""


class Leased(NamedTuple):
    messages: list[Message]
    revision: int | None  # None once the subscription is gone
    next_due_seconds: float | None  # nothing that is timed comes due sooner

    @property
    def was_cut(self) -> bool:
        """By its bound in bytes, so that more may be ready."""
        return self.next_due_seconds == 0


async def operate(db: Database, sql: str, *args: object) -> Any:
    try:
        return await db.row(sql, *args)
    except NoPartitionError:
        await partitions.ATTEMPTS.ensure_today(db)
    return await db.row(sql, *args)


async def lease(
    db: Database,
    subscription: str,
    most: int,
    seconds: float,
    revision: int | None = None,
    ahead: int = 0,
    *,
    with_sequences: bool = False,
) -> Leased:
    """Counts an attempt for each message. Leases nothing while paused, disabled or held, or for a stale `revision`.

    `ahead` makes room for that many more, but only for first attempts.
    """
    with leasing(db, [subscription]) as token:
        row = await operate(db, _LEASE, subscription, revision, most, ahead, seconds, token, with_sequences)
    return _leased(token, *row)


async def ack_then_lease(
    db: Database, subscription: str, calls: Sequence[Handles], most: int, seconds: float, revision: int
) -> tuple[list[int], Leased]:
    """`ack` and then `lease`, in one statement."""
    acked = _joined(calls)
    with leasing(db, [subscription]) as token:
        row = await operate(
            db, _ACK_AND_LEASE, subscription, revision, most, seconds, token, *map(array_text, acked)
        )
    return _count_acked(calls, row[0]), _leased(token, *row[1:], None)


def _leased(token: int, *row: Any) -> Leased:
    current, chunks_json, ids, types, envelopes, next_due_seconds, traces, sequences = row
    chunks = msgspec.json.decode(chunks_json or "[]")
    columns = (
        (envelopes or b"").split(b"\n"),
        types.split() if types else repeat(b""),
        map(int, sequences.split()) if sequences else repeat(0),
    )
    events = dict(zip((ids or "").split(), zip(*columns, strict=False), strict=False))
    # An event is missing only while retention weighs its partition; the delivery returns with its lease's end.
    messages = [
        Message(id, count, token, waited, *events[id])
        for members, count, waited in chunks
        for id in members.split()
        if id in events
    ]
    if traces:
        words = traces.split()
        traceparents = dict(zip(words[::2], words[1::2], strict=True))
        for message in messages:
            message.traceparent = traceparents.get(message.id)
    if any(count > 2 for _, count, _ in chunks):  # these may have gone behind younger ones
        messages.sort(key=lambda each: each.id)
    return Leased(messages, current, next_due_seconds)


async def _act(db: Database, function: str, subscription: str, handles: Handles, *more: object) -> Any:
    others = "".join(f", ${number}" for number in range(4, 4 + len(more)))
    sql = f"SELECT pombo.{function}($1, $2::text::text[], $3::text::bigint[]{others})"
    (outcome,) = await operate(db, sql, subscription, *map(array_text, handles), *more)
    return outcome


def _found(outcome: T | None) -> T:
    if outcome is None:
        raise subscription_not_found()
    return outcome


async def ack(db: Database, subscription: str, calls: Sequence[Handles]) -> list[int]:
    """How many messages each call finished. The calls must be all by id, or all by receipt."""
    return _count_acked(calls, await _act(db, "ack", subscription, _joined(calls)))


def _joined(calls: Sequence[Handles]) -> Handles:
    leases = [lease for call in calls for lease in call.leases or ()]
    return Handles([id for call in calls for id in call.ids], leases or None)


def _count_acked(calls: Sequence[Handles], chunks_json: str | None) -> list[int]:
    chunks = msgspec.json.decode(_found(chunks_json))
    ended = {id: lease for lease, members in chunks for id in members.split()}
    if len(ended) == sum(len(call.ids) for call in calls):
        return [len(call.ids) for call in calls]
    counts = []
    for call in calls:
        named = zip(call.ids, call.leases or map(ended.get, call.ids), strict=True)
        its_own = {id for id, lease in named if id in ended and ended[id] == lease}
        counts.append(len(its_own))
        for id in its_own:
            del ended[id]
    return counts


async def nack(
    db: Database, subscription: str, handles: Handles, delay_seconds: float, reason: str | None = None
) -> int:
    return int(_found(await _act(db, "nack", subscription, handles, delay_seconds, reason)))


async def extend(db: Database, subscription: str, handles: Handles, seconds: float) -> int:
    return int(_found(await _act(db, "extend", subscription, handles, seconds)))


async def release(db: Database, subscription: str, handles: Handles) -> int:
    """Undo leases, so that they count as no attempt."""
    return int(_found(await _act(db, "release", subscription, handles)))


async def release_unstarted(db: Database, subscription: str, messages: Sequence[Message]) -> None:
    """The same, for a caller who does not mind if the subscription has gone."""
    handles = Handles([each.id for each in messages], [each.lease for each in messages])
    await _act(db, "release", subscription, handles)


async def settle(
    db: Database,
    subscription: str,
    attempts: list[Attempt],
    delays: list[float | None],
    probe_delays: tuple[float, float] | None = None,
) -> float | None:
    """Log attempts, in the order in which they ended; record the receiver's health; and complete, delay or dead-letter.

    `probe_delays` are a breaker's first and longest wait. If that now rests, returns the seconds until there is more to do.
    """
    errors = [each.error for each in attempts]
    any_failed = any(errors)
    (rest_seconds,) = await operate(
        db,
        """SELECT pombo.settle($1, $2::text::text[], $3::text::bigint[], $4, $5, $6::text::bigint[],
                               $7::text::integer[], $8::text::smallint[], $9, $10, $11, $12, $13)""",
        subscription,
        array_text([each.message.id for each in attempts]),
        array_text([each.message.lease for each in attempts]),
        errors if any_failed else None,
        delays if any_failed else None,
        array_text([each.at_ms for each in attempts]),
        array_text([each.duration_ms for each in attempts]),
        array_text([each.status or "null" for each in attempts]),
        [each.response for each in attempts],
        [each.leads_request for each in attempts] if any_failed else None,
        [each.blames_event for each in attempts] if any_failed else None,
        [each.retry_after_seconds for each in attempts] if any_failed else None,
        probe_delays,
    )
    return cast(float | None, rest_seconds)


async def promote_due(db: Database, subscription: str) -> None:
    """Act on ended leases, backoffs and schedules. A lease does this too; this is for when nobody asks."""
    await operate(db, "SELECT pombo.promote_due($1)", subscription)


async def worth_leasing(db: Database, revisions: dict[str, int], within_seconds: float) -> list[str]:
    """Those of these subscriptions that may have a message now or that soon, have changed, or are gone. Only reads."""
    rows = await db.fetch(
        """SELECT subscription FROM unnest($1::text[], $2::integer[]) AS known (subscription, revision)
           LEFT JOIN pombo.queues q USING (subscription)
           WHERE q.revision IS DISTINCT FROM known.revision
              OR CASE WHEN pombo.may_have_work(q) OR q.next_due_at <= now() + make_interval(secs => $3)
                      THEN pombo.may_lease(q, NULL) END""",
        list(revisions),
        list(revisions.values()),
        within_seconds,
    )
    return [row[0] for row in rows]
