"""Carries to Kafka what a commit in Postgres promised: recorded events, and dead letters' announcements."""

from collections import defaultdict

import msgspec

from pombo.kafka import records as frames
from pombo.kafka import topics
from pombo.kafka.producer import Producer
from pombo.model.events import Event
from pombo.postgres.pool import Connection, Database
from pombo.publish import validation as drafts
from pombo.queue import dead_letters
from pombo.store.tap import record_key

_BATCH = 200
_TIMEOUT_SECONDS = 7


async def _take_turn(connection: Connection, table: str) -> bool:
    """One relay at a time, so that rows reach Kafka in the order in which they were written."""
    return bool(await connection.fetchval("SELECT pg_try_advisory_xact_lock(hashtext($1))", table))


def _take(table: str, columns: str) -> str:
    return f"""WITH taken AS (DELETE FROM {table} WHERE number = ANY (ARRAY(
                   SELECT number FROM {table} ORDER BY number LIMIT {_BATCH})) RETURNING *)
               SELECT {columns} FROM taken ORDER BY number"""


async def _relay_events(connection: Connection, producer: Producer) -> int:
    columns = """workspace, id, type, source, convert_to(data::text, 'UTF8'),
                 (extract(epoch FROM recorded_at) * 1e6)::bigint, idempotency_key, seat"""
    rows = await connection.fetch(_take("pombo.outbox", columns))
    events = defaultdict(list)
    for workspace, *fields in rows:
        event = Event(*fields)
        event.data = drafts.one_line(event.data)
        events[workspace].append(event)
    records = [(name.encode(), frames.encode(frames.Frame(name, batch))) for name, batch in events.items()]
    await producer.send_many(topics.INTAKE, [(key, value, []) for key, value in records])
    return len(rows)


async def _relay_dead_letters(connection: Connection, producer: Producer) -> int:
    rows = await connection.fetch(_take("pombo.dead_outbox", "*"))
    records = [
        (
            record_key(row["workspace"], row["event_id"], row["ordering_key"]),
            msgspec.json.encode(dead_letters.from_row(row)),
            [("ce_workspace", row["workspace"].encode()), ("content-type", b"application/json")],
        )
        for row in rows
    ]
    await producer.send_many(topics.DEAD, records)
    return len(rows)


async def relay(db: Database, producer: Producer) -> bool:
    """Send one batch of each outbox; the rows go only if Kafka has them. Returns whether more may wait."""
    waiting = await db.row("SELECT EXISTS (SELECT FROM pombo.outbox), EXISTS (SELECT FROM pombo.dead_outbox)")
    relays = {"pombo.outbox": _relay_events, "pombo.dead_outbox": _relay_dead_letters}
    more = False
    for any_rows, (table, send) in zip(waiting, relays.items(), strict=True):
        if any_rows:
            async with db.transaction(_TIMEOUT_SECONDS) as connection:
                if await _take_turn(connection, table):
                    more |= await send(connection, producer) == _BATCH
    return more
