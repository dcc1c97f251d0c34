"""Applying provider events once: their dedupe records in Postgres, and their content on `pombo.messages`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec

from pombo.kafka import topics
from pombo.kafka.producer import Outgoing, Producer
from pombo.postgres.pool import Database
from pombo.settings import Settings
from pombo.sources.ingest import Content, ProviderEvent

OUTCOMES = ("recorded", "duplicate", "ignored", "dropped")

_RESEND_DAYS = 8  # Meta resends for 7
_EVENTS_IN_STATEMENT = 200

_APPLY = """
    SELECT outcome, heeded.digest, heeded.workspace, heeded.seat, heeded.event_id, heeded.message_unsent
    FROM unnest($1::text[], $2::text[], $3::bytea[], $4::text[], $5::text[], $6::text[], $7::bigint[], $8::boolean[],
                $9::text[], $10::text[], $11::bytea[], $12::text[], $13::text[])
             WITH ORDINALITY AS e (provider, identity, digest, type, data, state, at_ms, has_message,
                                   checked, stored, shared, shared_unless, request_id, n),
         pombo.apply_provider_event_v2(provider, identity, digest, type, data::json, state, at_ms, has_message,
                                       checked::bytea[], stored::bytea[], shared, shared_unless::jsonpath, true),
         pombo.heed_erasures(receipt, request_id, stored::bytea[]) heeded
    ORDER BY n"""

_MARK_SENT = """
    UPDATE pombo.provider_receipts SET message_unsent = false
    WHERE (digest, workspace) IN (SELECT * FROM unnest($1::bytea[], $2::text[]))"""


class DedupeRecord(NamedTuple):
    event: ProviderEvent
    outcome: str
    digest: bytes  # that it is stored under; this and the rest are None if the event was dropped
    workspace: str
    seat: str | None
    event_id: str | None
    message_unsent: bool


def kept_for(settings: Settings) -> timedelta:
    """The last resend may then wait on its topic for as long as that keeps it."""
    return timedelta(_RESEND_DAYS + settings.topic_retention_days)


async def _fetch(db: Database, sql: str, rows: Sequence[tuple[object, ...]]) -> list[Any]:
    return await db.fetch(sql, *zip(*rows, strict=True))


def _array(digests: Sequence[bytes]) -> str:
    """As text, because `unnest` would flatten an array of arrays."""
    return "{" + ",".join(rf"\\x{digest.hex()}" for digest in digests) + "}"


def _arguments(event: ProviderEvent, request_id: str) -> tuple[object, ...]:
    return (
        *(event.provider, event.identity, event.digest, event.type, event.data),
        *((event.pairing.state, event.pairing.at_ms) if event.pairing else (None, None)),
        event.content is not None,
        *(
            _array(event.checked_digests),
            _array(event.stored_digests),
            event.shared_digest,
            event.shared_unless,
        ),
        request_id,
    )


async def apply(db: Database, events: Sequence[ProviderEvent]) -> list[DedupeRecord]:
    """Apply events in order, each after those that precede it. After a failure, applying all again is safe.

    Raises `UnavailableError`, and `PoisonError` if one cannot be applied.
    """
    every = [(each, event.request_id) for event in events for each in (*event.preceded_by, event)]
    applied = []
    for start in range(0, len(every), _EVENTS_IN_STATEMENT):
        part = every[start : start + _EVENTS_IN_STATEMENT]
        rows = await _fetch(db, _APPLY, [_arguments(*each) for each in part])
        applied += [DedupeRecord(event, **row) for (event, _), row in zip(part, rows, strict=True)]
    return applied


def _message_record(record: DedupeRecord, content: Content) -> Outgoing:
    value = {
        "workspace": record.workspace,
        "seat": record.seat,
        "provider": record.event.provider,
        "message_id": content.message_id,
        "event_id": f"evt_{record.event_id}",
        "direction": content.direction,
        "message": msgspec.Raw(content.json),
    }
    headers = [("ce_workspace", record.workspace.encode()), ("content-type", b"application/json")]
    return f"{record.workspace}/{content.chat_id or ''}".encode(), msgspec.json.encode(value), headers


async def send_messages(producer: Producer, applied: Sequence[DedupeRecord]) -> None:
    """Produce the content that is owed, once for each event. Raises `UnavailableError`."""
    outgoing: dict[str | None, Outgoing] = {}
    for record in applied:
        if record.event.content and record.event_id not in outgoing:
            outgoing[record.event_id] = _message_record(record, record.event.content)
    await producer.send_many(topics.MESSAGES, outgoing.values())


async def mark_sent(db: Database, applied: Sequence[DedupeRecord]) -> None:
    """Raises `UnavailableError`."""
    await _fetch(db, _MARK_SENT, [(record.digest, record.workspace) for record in applied])
