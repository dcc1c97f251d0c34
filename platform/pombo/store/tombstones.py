"""Erasing the events that an erasure covers, and that reach the store only after it."""

from pombo.model.events import Event, erased
from pombo.postgres.pool import Database


async def apply(db: Database, workspace: str, events: list[Event], before_id: str = "~") -> list[Event]:
    """The events, with those erased that a tombstone covers; the same list if there is none. Safe to repeat.

    Those from `before_id` on are known to have none. Raises `UnavailableError` and `PoisonError`.
    """
    earlier = [
        (each.id, each.seat, each.customer, each.idempotency_key)
        for each in events
        if each.id < before_id and not each.erased
    ]
    if not earlier:
        return events
    sql = "SELECT pombo.erase_arrivals($1, $2, $3, $4, $5)"
    covered = set(await db.value(sql, workspace, *zip(*earlier, strict=True)))
    return [erased(each) if each.id in covered else each for each in events] if covered else events
