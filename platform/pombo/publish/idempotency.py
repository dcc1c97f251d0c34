"""Idempotency keys: an event whose key has been used gets the id of the key's first event."""

from pombo.model.events import Event
from pombo.postgres.arrays import text_column
from pombo.postgres.pool import Database

_CLAIM = """SELECT taken_key, first_id, stored FROM pombo.claim_keys(
                $1, pombo.text_column($2), pombo.text_column($3), (SELECT idempotency_window FROM pombo.policy))"""


async def claim(db: Database, workspace: str, events: list[Event]) -> list[Event]:
    """Give each repeat its first id, in place. Returns the events that must be written.

    A repeat is among them if its first event is not stored yet: that one's writer may have died after its claim.
    """
    first = {event.idempotency_key: event.id for event in reversed(events) if event.idempotency_key}
    taken = await db.fetch(_CLAIM, workspace, text_column(list(first)), text_column(list(first.values())))
    if not taken and len(first) == len(events):
        return events
    first.update((row["taken_key"], row["first_id"]) for row in taken)
    settled = {row["taken_key"] for row in taken if row["stored"]}
    unwritten = []
    for event in events:
        if key := event.idempotency_key:
            event.id = first[key]
            if key in settled:
                continue
            settled.add(key)
        unwritten.append(event)
    return unwritten
