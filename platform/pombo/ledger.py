"""The ledger of pending deliveries, shared by pull, WebSocket and webhooks.

Each operation is one call of the SQL function of its name, under the subscription's lock; the database's clock
times every lease. All raise `UnavailableError`, and all but `lease` are safe to repeat.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import asyncpg
import msgspec

from pombo import partitions, subscriptions
from pombo.database import Database
from pombo.errors import PomboError
from pombo.events import ulid_in
from pombo.ids import ULID_PATTERN, parse_event_id

_RECEIPT = re.compile(rf"rcp_({ULID_PATTERN})([0-9a-f]{{14}})")


class Message(msgspec.Struct, gc=False):
    id: str
    count: int  # of attempts, this one too
    lease: int
    waited_seconds: float  # since it was accepted, or came due, or was queued again
    envelope: bytes

    @property
    def receipt(self) -> str:
        return f"rcp_{self.id}{self.lease:014x}"


class Leased(NamedTuple):
    messages: list[Message]
    revision: int | None  # None once the subscription is gone
    next_due_seconds: float | None  # nothing that is timed comes due sooner


class Attempt(msgspec.Struct, gc=False):
    message: Message
    at_ms: int
    duration_ms: int = 0
    status: int | None = None
    error: str | None = None
    response: str | None = None
    retry_after_seconds: float = 0


class Handles(NamedTuple):
    """Names messages: by id, under any lease, or by receipt, under one."""

    ids: list[str]
    leases: list[int] | None = None

    @classmethod
    def of_ids(cls, event_ids: Sequence[str]) -> Self:
        return cls([parse_event_id(event_id) for event_id in event_ids])

    @classmethod
    def of_receipts(cls, receipts: Sequence[str]) -> Self:
        found = [match for receipt in receipts if (match := _RECEIPT.fullmatch(receipt))]
        if len(found) < len(receipts):
            raise PomboError("invalid_id", "send each receipt exactly as a pull gave it")
        return cls([match[1] for match in found], [int(match[2], 16) for match in found])


async def _operate(db: Database, sql: str, *args: object) -> Any:
    try:
        return await db.row(sql, *args)
    except asyncpg.CheckViolationError as error:
        if not partitions.is_missing(error):
            raise
    await partitions.ATTEMPTS.ensure(db, await db.value("SELECT current_date"))
    return await db.row(sql, *args)


async def lease(
    db: Database, subscription: str, most: int, seconds: float, revision: int | None = None
) -> Leased:
    """Counts an attempt for each message. Leases nothing while paused or disabled, or for a stale `revision`."""
    row = await _operate(
        db, "SELECT * FROM pombo.lease($1, $2, $3, $4)", subscription, revision, most, seconds
    )
    current, token, runs, envelopes, next_due_seconds = row
    bodies = {ulid_in(envelope): envelope for envelope in (envelopes or b"").split(b"\n")}
    # An event is missing only while retention weighs its partition; the delivery returns with its lease's end.
    messages = [
        Message(id, count, token, waited, bodies[id])
        for ids, count, waited in msgspec.json.decode(runs or "[]")
        for id in ids.split()
        if id in bodies
    ]
    return Leased(messages, current, next_due_seconds)


async def _count(db: Database, sql: str, *args: object) -> int:
    (count,) = await _operate(db, sql, *args)
    if count is None:
        raise subscriptions.not_found()
    return int(count)


async def ack(db: Database, subscription: str, handles: Handles) -> int:
    return await _count(db, "SELECT pombo.ack($1, $2, $3)", subscription, *handles)


async def nack(db: Database, subscription: str, handles: Handles, delay_seconds: float) -> int:
    return await _count(db, "SELECT pombo.nack($1, $2, $3, $4)", subscription, *handles, delay_seconds)


async def extend(db: Database, subscription: str, handles: Handles, seconds: float) -> int:
    return await _count(db, "SELECT pombo.extend($1, $2, $3, $4)", subscription, *handles, seconds)


async def settle(
    db: Database, subscription: str, attempts: list[Attempt], delays: list[float | None]
) -> None:
    """Log webhook attempts, and complete, delay or bury their deliveries."""
    rows = [
        (a.message.id, a.message.lease, a.error, delay, a.at_ms, a.duration_ms, a.status, a.response)
        for a, delay in zip(attempts, delays, strict=True)
    ]
    columns = zip(*rows, strict=True)
    await _operate(db, "SELECT pombo.settle($1, $2, $3, $4, $5, $6, $7, $8, $9)", subscription, *columns)


async def release(db: Database, subscription: str) -> None:
    """Act on ended leases, backoffs and schedules. A lease does this too; this is for when nobody asks."""
    await _operate(db, "SELECT pombo.release_due($1)", subscription)


async def overdue(db: Database) -> list[str]:
    """The subscriptions that `release` has work for."""
    return [
        row[0] for row in await db.fetch("SELECT subscription FROM pombo.queues WHERE next_due_at <= now()")
    ]


async def ready_webhooks(db: Database) -> list[str]:
    """The webhook subscriptions that have something to send now."""
    rows = await db.fetch(
        """SELECT subscription FROM pombo.queues q JOIN pombo.workspaces w ON w.id = q.workspace
           WHERE webhook AND depth > 0 AND NOT paused AND NOT disabled
             AND (SELECT true FROM pombo.backlog b WHERE b.subscription = q.subscription AND state = 'ready'
                  ORDER BY live DESC, position DESC LIMIT 1)"""
    )
    return [row[0] for row in rows]
