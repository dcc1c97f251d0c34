"""What a publisher sends, checked event by event. `data` stays the bytes that it came as."""

import re
import secrets
from datetime import timedelta
from functools import lru_cache
from itertools import accumulate
from typing import Literal

import msgspec
from msgspec import Raw

from pombo.errors import PomboError
from pombo.model import times
from pombo.model.events import SEAT_PATTERN, TYPE_PATTERN, Event
from pombo.model.validation import PRINTABLE, SURROGATE_ESCAPE, utf8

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
}


class NewEvent(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    type: str
    data: Raw
    idempotency_key: str | None = None
    tier: Tier | None = None
    seat: str | None = None
    ordering_key: str | None = None
    deliver_at: str | None = None


class PublishRequest(msgspec.Struct, forbid_unknown_fields=True):
    event: NewEvent | None = None
    events: list[NewEvent] | None = None
    tier: Tier | None = None


class _Unchecked(msgspec.Struct, forbid_unknown_fields=True):
    event: Raw = Raw(b"null")
    events: list[Raw] | None = None
    tier: Tier | None = None


_decode_request = msgspec.json.Decoder(PublishRequest).decode
_is_type = lru_cache(maxsize=4096)(re.compile(TYPE_PATTERN).fullmatch)
_is_seat = re.compile(SEAT_PATTERN).fullmatch
_is_printable = re.compile(PRINTABLE + "+").fullmatch
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_NOT_BRACKETS = re.compile(_STRING + rb'|[^][{}"]+')
_TOKENS = re.compile(_STRING + rb"?|[\[{]+|[\]}]+")
_MAX_TOKENS = 200_000

# Stands for the `\u` of a lone surrogate while msgspec, which refuses those, reads the body. Its NUL makes any
# text field that holds it invalid.
_MASK = b"\\u0000" + secrets.token_hex(8).encode()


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
        raise PomboError("invalid_body", f"events must hold 1 to {MAX_EVENTS} events, not {len(many)}")


def _parse_one_by_one(body: bytes) -> tuple[list[NewEvent | PomboError], Tier | None]:
    body = SURROGATE_ESCAPE.sub(lambda match: _MASK + match[1] if match[1] else match[0], body)
    try:
        try:
            call = msgspec.json.decode(body, type=_Unchecked)
            has_one = bytes(call.event) != b"null"
            _check_count(has_one, call.events)
            return [_parse_event(raw) for raw in call.events or [call.event]], call.tier
        except RecursionError:
            return _parse_one_by_one(_prune(body))
    except msgspec.DecodeError as error:
        shape = '{"event": {…}} or {"events": […]}'
        raise PomboError("invalid_body", f"the body must be JSON, {shape}: {str(error)[:200]}") from None


def _prune(body: bytes) -> bytes:
    """Cut out whatever lies far deeper than the limit. Its event stays too deep; the others become readable."""
    deepest = 2 * MAX_DEPTH
    pieces, depth, kept_from = [], 0, 0
    for count, token in enumerate(_TOKENS.finditer(body)):
        if count > _MAX_TOKENS:
            break
        first, size = body[token.start()], token.end() - token.start()
        if first in b"[{":
            if depth <= deepest < depth + size:
                pieces.append(body[kept_from : token.start() + deepest - depth] + b"0")
            depth += size
        elif first in b"]}":
            if depth - size <= deepest < depth:
                kept_from = token.start() + depth - deepest
            depth -= size
    else:
        if pieces and depth == 0:
            return b"".join(pieces) + body[kept_from:]
    raise PomboError("invalid_body", f"the body is nested too deep: data may go {MAX_DEPTH} levels")


def _parse_event(raw: Raw) -> NewEvent | PomboError:
    try:
        fields = msgspec.json.decode(raw, type=dict[str, Raw])
    except msgspec.ValidationError:
        return PomboError("invalid_event", "an event must be a JSON object")
    if "source" in fields or "tenant" in fields:
        raise PomboError("invalid_body", "leave out source and tenant: they come from the key")
    if unknown := [name for name in fields if name not in _RULES]:
        return PomboError("unknown_field", f"{unknown[0][:64]!a} is not a field; use {', '.join(_RULES)}")
    try:
        new = msgspec.json.decode(raw, type=NewEvent)
    except msgspec.ValidationError as error:
        # The message ends with the field's name: as a path, or as what is missing.
        return _broken(re.findall(r"\w+", str(error))[-1])
    new.data = Raw(bytes(new.data).replace(_MASK, b"\\u"))
    return new


def _broken(field: str) -> PomboError:
    return PomboError(*_RULES[field])


def _is_key(key: str) -> bool:
    return bool(_is_printable(key)) and len(key.encode()) <= 256


def _depth(data: bytes) -> int:
    return max(accumulate(1 if char in b"[{" else -1 for char in _NOT_BRACKETS.sub(b"", data)), default=0)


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
    return b"".join(line.strip() for line in data.splitlines())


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
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH and _depth(data) > MAX_DEPTH:
        raise PomboError("invalid_event", f"data must be nested at most {MAX_DEPTH} deep")
    if 0x0A in data or 0x0D in data:
        data = one_line(data)
    if new.idempotency_key is not None and not _is_key(new.idempotency_key):
        raise _broken("idempotency_key")
    if new.seat is not None and not _is_seat(new.seat):
        raise _broken("seat")
    if new.ordering_key is not None and not _is_key(new.ordering_key):
        raise _broken("ordering_key")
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
    )
