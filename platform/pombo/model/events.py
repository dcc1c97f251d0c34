"""An accepted event, its envelope, and the patterns that select events by type."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

import msgspec

from pombo.model.ids import time_of
from pombo.model.times import format_time

TYPE_PATTERN = r"[a-z0-9_-]+(\.[a-z0-9_-]+)*"
SELECTOR_PATTERN = rf"(\*|{TYPE_PATTERN}(\.\*)?)"
SEAT_PATTERN = r"[A-Za-z0-9_.:-]{1,128}"

_ID_END = len('{"event_id":"evt_') + 26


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
            data=msgspec.Raw(event.data),
        )
    )


def alike(event: Event) -> tuple[str, str, str]:
    """What the events of one call mostly share: the millisecond, the type and the source."""
    return event.id[:10], event.type, event.source


def envelope_prefixes(events: Iterable[Event], workspace: str, organization: str) -> list[bytes]:
    """Of each event's envelope, all that stands before the data."""
    found = []
    for _, group in groupby(events, alike):
        shared = b""  # all after the id, of those without an optional field
        for event in group:
            plain = not (event.idempotency_key or event.seat or event.ordering_key or event.deliver_at)
            if plain and shared:
                found.append(b'{"event_id":"evt_%b%b' % (event.id.encode(), shared))
            else:
                found.append(envelope(event, workspace, organization)[: -len(event.data) - 1])
                shared = found[-1][_ID_END:] if plain else shared
    return found


def matches(patterns: Iterable[str], type: str) -> bool:
    return any(
        type.startswith(pattern[:-1]) if pattern[-1] == "*" else type == pattern for pattern in patterns
    )
