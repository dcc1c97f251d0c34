"""What a publisher sends, checked event by event. `data` stays the bytes that it came as."""

import re
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Raw

from pombo.errors import PomboError
from pombo.model import times
from pombo.model.events import SEAT_PATTERN, TYPE_PATTERN, Event
from pombo.model.validation import PRINTABLE, utf8
from pombo.publish import jsontext

MAX_EVENTS = 100
MAX_DEPTH = 64
MAX_DATA_BYTES = {"basic": 16_384, "reliable": 16_384, "advanced": 32_768}
MAX_DELAY = timedelta(days=30)

Tier = Literal["basic", "reliable", "advanced"]

_RULES = {
    "type": (
        "invalid_type",
        "type must be words of a-z, 0-9, _ and - joined by single dots, at most 128 bytes",
    ),
    "data": ("data_required", "data is required; send null for none"),
    "idempotency_key": (
        "invalid_idempotency_key",
        "idempotency_key must be text of 1 to 256 bytes, without control characters or lone surrogates",
    ),
    "tier": ("invalid_event", "tier must be basic, reliable or advanced"),
    "seat": ("invalid_event", "seat must be 1 to 128 of A-Z, a-z, 0-9, _, ., : and -"),
    "ordering_key": (
        "invalid_event",
        "ordering_key must be text of 1 to 256 bytes, without control characters or lone surrogates",
    ),
    "deliver_at": ("invalid_event", f"deliver_at must be {times.RULE}, at most 30 days ahead"),
    "customer": ("invalid_event", "customer must be 1 to 128 of A-Z, a-z, 0-9, _, ., : and -"),
}


class NewEvent(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    type: str
    data: Raw
    idempotency_key: str | None = None
    tier: Tier | None = None
    seat: str | None = None
    ordering_key: str | None = None
    deliver_at: str | None = None
    customer: str | None = None


class PublishRequest(msgspec.Struct, forbid_unknown_fields=True):
    event: NewEvent | None = None
    events: list[NewEvent] | None = None
    tier: Tier | None = None


# What follows reads a body in which something is wrong. It builds nothing for a field or an event too many.
_FIELDS = msgspec.structs.fields(NewEvent)
_RawEvent = msgspec.defstruct(
    "_RawEvent", [(each.name, Raw, Raw()) for each in _FIELDS], forbid_unknown_fields=True
)
_RawEvents = msgspec.defstruct(
    "_RawEvents", [(f"_{n}", Raw, Raw()) for n in range(MAX_EVENTS + 1)], array_like=True
)


class _RawRequest(msgspec.Struct, forbid_unknown_fields=True):
    event: Raw = Raw(b"null")
    events: _RawEvents | None = None  # type: ignore[valid-type]
    tier: Tier | None = None


class _Reserved(msgspec.Struct):
    source: Raw = Raw()
    tenant: Raw = Raw()


_decode_request = msgspec.json.Decoder(PublishRequest).decode
_is_type = lru_cache(maxsize=4096)(re.compile(TYPE_PATTERN).fullmatch)
_is_seat = _is_customer = re.compile(SEAT_PATTERN).fullmatch
_is_printable = re.compile(PRINTABLE + "{1,256}").fullmatch


def parse_request(body: bytes) -> tuple[list[NewEvent | PomboError], Tier | None]:
    """Each event of a call, or why it is rejected, and the call's tier. Raises `invalid_body` for the whole."""
    body = utf8(body)
    try:
        call = _decode_request(body)
    except (msgspec.DecodeError, RecursionError):
        return _parse_one_by_one(body)
    _check_count(call.event is not None, call.events)
    return list(call.events or ()) if call.event is None else [call.event], call.tier


def _check_count(has_one: bool, many: list[NewEvent] | list[Raw] | None) -> None:
    if has_one == (many is not None):
        raise PomboError("invalid_body", "the body must have either event or events, and not both")
    if many is not None and not 1 <= len(many) <= MAX_EVENTS:
        raise PomboError(
            "invalid_body", f"events must hold 1 to {MAX_EVENTS} events, not {'more' if many else 0}"
        )


def _parse_one_by_one(body: bytes) -> tuple[list[NewEvent | PomboError], Tier | None]:
    masked = jsontext.mask_surrogates(body)
    try:
        with suppress(RecursionError):
            return _parse_masked(masked)
        # An event that is far too deep stays too deep when it is cut, and the others become readable.
        if pruned := jsontext.prune(masked, 2 * MAX_DEPTH):
            return _parse_masked(pruned)
        raise PomboError("invalid_body", f"the body is nested too deep: data may go {MAX_DEPTH} levels")
    except msgspec.DecodeError as error:
        shape = '{"event": {…}} or {"events": […]}'
        cause = str(error)[:200].replace(jsontext.MASKED_NAME_ERROR, "a field's name or the tier is unknown")
        raise PomboError("invalid_body", f"the body must be JSON, {shape}: {cause}") from None


def _parse_masked(masked: bytes) -> tuple[list[NewEvent | PomboError], Tier | None]:
    call = msgspec.json.decode(masked, type=_RawRequest)
    jsontext.check_masked(masked)
    many = None if call.events is None else list(filter(len, msgspec.structs.astuple(call.events)))
    _check_count(call.event != Raw(b"null"), many)
    return [_parse_event(raw) for raw in many or [call.event]], call.tier


def _parse_event(raw: Raw) -> NewEvent | PomboError:
    if memoryview(raw)[0] != ord("{"):
        return PomboError("invalid_event", "an event must be a JSON object")
    try:
        texts = msgspec.json.decode(raw, type=_RawEvent)
    except msgspec.DecodeError as error:
        if msgspec.json.decode(raw, type=_Reserved) != _Reserved():
            raise PomboError("invalid_body", "leave out source and tenant: they come from the key") from None
        name = str(error).partition("`")[2][:-1]  # there is none in the error for a name that holds a mask
        shown = ascii(name[:64]) if isinstance(error, msgspec.ValidationError) else "a name with a surrogate"
        return PomboError("unknown_field", f"{shown} is not a field; use {', '.join(_RULES)}")
    fields: dict[str, Any] = {}
    for field in _FIELDS:
        if text := bytes(getattr(texts, field.name)):
            if len(text) <= max(MAX_DATA_BYTES.values()):  # a longer one is rejected, masked or not
                text = jsontext.unmask(text)
            try:
                fields[field.name] = (
                    Raw(text) if field.type is Raw else msgspec.json.decode(text, type=field.type)
                )
            except msgspec.DecodeError:
                return _broken(field.name)
        elif field.required:
            return _broken(field.name)
    return NewEvent(**fields)


def _broken(field: str) -> PomboError:
    return PomboError(*_RULES[field])


def _is_key(key: str) -> bool:
    return bool(_is_printable(key)) and (key.isascii() or len(key.encode()) <= 256)


def _normal_deliver_at(text: str) -> str:
    try:
        moment = times.parse_time(text)
    except ValueError:
        raise _broken("deliver_at") from None
    if moment > times.now() + MAX_DELAY:
        raise _broken("deliver_at")
    return times.format_time(moment, "microseconds" if moment.microsecond % 1000 else "milliseconds")


def one_line(data: bytes) -> bytes:
    """JSON text without its line breaks and indents; a string cannot hold a raw break, so none is touched."""
    lines = (
        data.decode("latin-1").replace("\r", "\n").split("\n")
    )  # as text, which joins several times faster
    return "".join(map(str.strip, filter(None, lines))).encode("latin-1")


def validate(new: NewEvent, tier: Tier | None, ulid: str, source: str, accepted_us: int) -> Event:
    """Raises the `PomboError` that rejects the event."""
    if len(new.type) > 128 or not _is_type(new.type):
        raise _broken("type")
    data = bytes(new.data)
    tier = new.tier or tier or "basic"
    if len(data) > MAX_DATA_BYTES[tier]:
        raise PomboError(
            "payload_too_large", f"data is {len(data)} bytes, and tier {tier} takes {MAX_DATA_BYTES[tier]}"
        )
    if jsontext.is_deeper(data, MAX_DEPTH):
        raise PomboError("invalid_event", f"data must be nested at most {MAX_DEPTH} deep")
    if 0x0A in data or 0x0D in data:
        data = one_line(data)
    if new.idempotency_key is not None and not _is_key(new.idempotency_key):
        raise _broken("idempotency_key")
    if new.seat is not None and not _is_seat(new.seat):
        raise _broken("seat")
    if new.ordering_key is not None and not _is_key(new.ordering_key):
        raise _broken("ordering_key")
    if new.customer is not None and not _is_customer(new.customer):
        raise _broken("customer")
    deliver_at = None if new.deliver_at is None else _normal_deliver_at(new.deliver_at)
    return Event(
        ulid,
        new.type,
        source,
        data,
        accepted_us,
        new.idempotency_key,
        new.seat,
        new.ordering_key,
        deliver_at,
        new.customer,
    )
