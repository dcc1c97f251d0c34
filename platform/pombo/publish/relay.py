"""Carries to Kafka the events that were recorded in a Postgres transaction."""

from collections import defaultdict
from typing import Any

from pombo.kafka import topics
from pombo.kafka.producer import Producer
from pombo.kafka.records import EventBatch, encode_record
from pombo.model.events import Event
from pombo.postgres import outbox
from pombo.postgres.pool import Database
from pombo.publish.validation import one_line

_COLUMNS = """workspace, id, type, source, convert_to(data::text, 'UTF8'),
              (extract(epoch FROM recorded_at) * 1e6)::bigint, idempotency_key, seat"""
_COLUMNS_V2 = f"{_COLUMNS}, ordering_key, deliver_at, customer"


async def relay_events(db: Database, producer: Producer) -> bool:
    """Send one batch of each outbox. Returns whether more may wait."""

    async def send(rows: list[Any]) -> None:
        events = defaultdict(list)
        for workspace, *fields in rows:
            event = Event(*fields)
            event.data = one_line(event.data)
            events[workspace].append(event)
        await producer.send_many(
            topics.INTAKE,
            [(name.encode(), encode_record(EventBatch(name, batch)), []) for name, batch in events.items()],
        )

    has_more = await outbox.drain(db, "pombo.outbox", _COLUMNS, send)
    return await outbox.drain(db, "pombo.outbox_v2_ready", _COLUMNS_V2, send) or has_more
