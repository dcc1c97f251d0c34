"""Erasing events on the topic `aside`, which keeps its records for ever."""

import asyncio
from contextlib import aclosing

from pombo.errors import BusyError, MisconfiguredError, PoisonError, UnavailableError
from pombo.kafka import quarantine
from pombo.kafka.producer import Producer
from pombo.kafka.records import EventBatch, decode_record, encode_record
from pombo.postgres.pool import Database
from pombo.settings import Settings
from pombo.store import tombstones

_LEASE_SECONDS = 60
_TAKE_LEASE = "UPDATE pombo.aside_lease SET until = now() + make_interval(secs => $1) WHERE until <= now() RETURNING until"
_END_LEASE = "UPDATE pombo.aside_lease SET until = '-infinity' WHERE until = $1"


class _Reviser:
    """Gives a record's value as it may stay."""

    def __init__(self, db: Database, workspace: str, is_deleted: bool) -> None:
        self._db = db
        self._workspace = workspace
        self._is_deleted = is_deleted
        self.has_unreadable = False

    async def __call__(self, key: bytes | None, value: bytes) -> bytes | None:
        if self._is_deleted and key == self._workspace.encode():
            return None
        try:
            batch = decode_record(value, EventBatch)
            if batch.workspace == self._workspace:
                events = await tombstones.apply(self._db, self._workspace, batch.events)
                return value if events is batch.events else encode_record(EventBatch(batch.workspace, events))
        except PoisonError:
            self.has_unreadable |= bool(value) and key == self._workspace.encode()
        return value


async def _purge(settings: Settings, db: Database, producer: Producer, revise: quarantine.Revise) -> None:
    """One processor at a time, or one could copy what another has just erased."""
    if not (until := await db.value(_TAKE_LEASE, _LEASE_SECONDS)):
        raise BusyError("another erasure is rewriting the topic aside")
    try:
        async with asyncio.timeout(_LEASE_SECONDS - 5):
            await quarantine.purge(settings, producer, revise)
    except TimeoutError:
        raise UnavailableError(
            "the topic aside takes too long to rewrite: use `pombo aside discard`"
        ) from None
    finally:
        await db.fetch(_END_LEASE, until)


async def erase(
    settings: Settings, db: Database, producer: Producer, workspace: str, is_deleted: bool
) -> list[str]:
    """What the workspace's tombstones cover, or all of a deleted one's. Returns why some may be left.

    Raises `SetupError` and `UnavailableError`.
    """
    revise, warnings = _Reviser(db, workspace, is_deleted), []
    async with aclosing(quarantine.kept_for_ever(settings)) as records:
        changes = [await revise(key, value) != value async for key, value in records]
    try:
        if any(changes):
            await _purge(settings, db, producer, revise)
    except MisconfiguredError:
        warnings.append(
            "Kafka's ACLs do not let Pombo delete records of the topic aside: have the operator allow that, and erase again"
        )
    if revise.has_unreadable:
        warnings.append(
            "a record of this workspace is set aside and cannot be read: have the operator run `pombo aside discard`"
        )
    return warnings
