"""An accepted event, its envelope, and the patterns that select events by type."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from pombo.model.ids import time_of
from pombo.model.times import format_time

TYPE_PATTERN = r"[a-z0-9_-]+(\.[a-z0-9_-]+)*"
SELECTOR_PATTERN = rf"(\*|{TYPE_PATTERN}(\.\*)?)"
SEAT_PATTERN = r"[A-Za-z0-9_.:-]{1,128}"

_ID_END = len('{"event_id":"evt_') + 26
_KEY_FIELD = b'"},"idempotency_key":'  # no string can hold this, as its quotes would be escaped


class Event(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """Stored in Kafka by position: add fields only at the end, with a default."""

    id: str
    type: str
    source: str
    data: bytes  # the publisher's JSON text, on one line
    accepted_us: int  # later than the id's time if the event was sent again under its first id
    idempotency_key: str | None = None
    seat: str | None = None
    ordering_key: str | None = None
    deliver_at: str | None = None
    customer: str | None = None
    erased: bool = False
    traceparent: str | None = None  # of its publish call; never in the envelope


class Tenant(msgspec.Struct, frozen=True, gc=False):
    organization: str
    account: str
    application: str


class Envelope(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    event_id: str
    type: str
    source: str
    time: str
    tenant: Tenant
    idempotency_key: str | None
    seat: str | None = None
    ordering_key: str | None = None
    deliver_at: str | None = None
    customer: str | None = None
    erased: bool = False
    data: msgspec.Raw


_encode = msgspec.json.Encoder().encode


@lru_cache(maxsize=4096)
def _time_text(millisecond: str) -> str:
    return format_time(time_of(millisecond))


def time_text(ulid: str) -> str:
    return _time_text(ulid[:10])


def envelope(event: Event, workspace: str, organization: str) -> bytes:
    return _encode(
        Envelope(
            event_id="evt_" + event.id,
            type=event.type,
            source=event.source,
            time=_time_text(event.id[:10]),
            tenant=Tenant(organization, workspace, event.source),
            idempotency_key=event.idempotency_key,
            seat=event.seat,
            ordering_key=event.ordering_key,
            deliver_at=event.deliver_at,
            customer=event.customer,
            erased=event.erased,
            data=msgspec.Raw(event.data),
        )
    )


def erased(event: Event) -> Event:
    """What is left of it. It counts as accepted before any subscription was made, so none is routed to."""
    return Event(event.id, event.type, event.source, b"null", accepted_us=0, erased=True)


def runs_of(events: Iterable[Event]) -> list[list[Event]]:
    """Neighbours that share the millisecond, the type and the source, as the events of one call mostly do."""
    runs: list[list[Event]] = []
    millisecond, type, source = "-", "", ""
    for event in events:
        if not (event.id.startswith(millisecond) and event.type == type and event.source == source):
            millisecond, type, source = event.id[:10], event.type, event.source
            runs.append(run := [])
        run.append(event)
    return runs


def envelopes(run: list[Event], workspace: str, organization: str) -> list[bytes]:
    """Of one of `runs_of`, whose events share the fields between the id and the idempotency key."""
    first = envelope(run[0], workspace, organization)
    if len(run) == 1:
        return [first]
    shared = first[_ID_END : first.index(_KEY_FIELD) + len(_KEY_FIELD)]
    return [
        envelope(event, workspace, organization)
        if event.seat or event.ordering_key or event.deliver_at or event.customer or event.erased
        else b"".join(
            (
                b'{"event_id":"evt_',
                event.id.encode(),
                shared,
                b"null" if event.idempotency_key is None else _encode(event.idempotency_key),
                b',"data":',
                event.data,
                b"}",
            )
        )
        for event in run
    ]


def matches(patterns: Iterable[str], type: str) -> bool:
    return any(
        type.startswith(pattern[:-1]) if pattern[-1] == "*" else type == pattern for pattern in patterns
    )
