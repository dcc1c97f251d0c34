"""Dropping a sender's resends, within one source, and counting what became of its requests."""

from collections.abc import Sequence
from datetime import UTC, datetime

from pombo.kafka.records import Record
from pombo.model.events import Event
from pombo.postgres.large_events import LARGE_BYTES
from pombo.postgres.pool import Database
from pombo.sources import counts
from pombo.sources.requests import Refusals, RequestBatch


def _large_bytes(event: Event) -> int | None:
    return len(event.data) if len(event.data) > LARGE_BYTES else None


async def without_resends(
    db: Database, workspace: str, batches: Sequence[tuple[Record, RequestBatch]]
) -> list[Event]:
    """The same events however often it is called, and the store drops those that it has. Raises `UnavailableError`."""
    rows = [
        (
            each.source_id,
            each.digest,
            each.event.id,
            _large_bytes(each.event),
            record.offset,
            record.timestamp_ms,
        )
        for record, batch in batches
        for each in batch.accepted
    ]
    if not rows:
        return []
    resends = set(
        await db.value(
            "SELECT pombo.take_requests($1, $2, $3, $4, $5, $6, $7)", workspace, *zip(*rows, strict=True)
        )
    )
    return [each.event for _, batch in batches for each in batch.accepted if each.event.id not in resends]


async def count_refusals(db: Database, reports: Sequence[Refusals]) -> None:
    """Raises `UnavailableError`."""
    async with db.transaction() as connection:
        for each in sorted(reports, key=lambda each: each.source_id):
            last = counts.Refused(datetime.fromtimestamp(each.at_ms / 1000, UTC), each.cause, each.message)
            await counts.add(connection, each.source_id, refused=each.count, last=last)
