"""A producer's record becomes an event, through the checks of `POST /events`."""

import hashlib
from typing import NamedTuple

import msgspec
from msgspec import Raw

from pombo.errors import PomboError
from pombo.kafka.batches import Record
from pombo.model.events import Event
from pombo.model.validation import utf8
from pombo.publish import jsontext
from pombo.publish.validation import MAX_DATA_BYTES, MAX_DEPTH, NewEvent, parse_request, validate
from pombo.sources.kafka import cloudevents

# Room for the largest data in base64 or with a CloudEvent's attributes, and little enough to read in a moment.
_MAX_VALUE_BYTES = 4 * max(MAX_DATA_BYTES.values())
_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_PAIRS = [first + second for first in _ALPHABET for second in _ALPHABET]
_SHAPE = 'one event, such as {"type": "order.paid", "data": 7}, or a CloudEvent'


class Source(NamedTuple):
    id: str
    name: str
    type_prefix: str | None
    customer: str | None


class _Outline(msgspec.Struct):
    specversion: Raw = Raw()
    event: Raw = Raw()
    events: Raw = Raw()


_decode_event = msgspec.json.Decoder(NewEvent).decode
_decode_outline = msgspec.json.Decoder(_Outline).decode


def _base_32(number: int, pairs: int) -> str:
    return "".join([_PAIRS[number >> shift & 1023] for shift in range(10 * pairs - 10, -1, -10)])


class Ids:
    """The ids of one partition's events: a time, 40 bits for the partition, and 40 of the offset.

    A record that is read again gets the same id, by which the store drops it.
    """

    def __init__(self, topic_id: bytes, partition: int) -> None:
        self._partition = _base_32(int.from_bytes(hashlib.sha256(topic_id).digest()[:5]) + partition, 4)
        self._at_ms = self._block = -1
        self._stem = ""

    def of(self, at_ms: int, offset: int) -> str:
        if at_ms != self._at_ms or offset >> 10 != self._block:
            self._at_ms, self._block = at_ms, offset >> 10
            self._stem = _base_32(at_ms, 5) + self._partition + _base_32(self._block, 3)
        return self._stem + _PAIRS[offset & 1023]


def _of_other_json(value: bytes, source: str) -> NewEvent:
    """A CloudEvent without its content type, a whole request's body, or the reason for a refusal."""
    try:
        outline = _decode_outline(jsontext.mask_surrogates(value))
    except RecursionError:
        raise PomboError("invalid_event", f"data must be nested at most {MAX_DEPTH} deep") from None
    except msgspec.DecodeError as error:
        raise PomboError("invalid_body", f"the value must be {_SHAPE}: {str(error)[:200]}") from None
    if outline.specversion:
        return cloudevents.of_structured(value, source)
    [new, *others], tier = parse_request(
        value if outline.event or outline.events else b'{"event":%b}' % value
    )
    if others:
        raise PomboError("invalid_body", f"the value must be {_SHAPE}; send a record for each event")
    if isinstance(new, PomboError):
        raise new
    new.tier = new.tier or tier
    return new


def _parse(record: Record, source: str) -> NewEvent:
    value = record.value or b""
    if len(value) > _MAX_VALUE_BYTES:
        most = max(MAX_DATA_BYTES.values())
        raise PomboError(
            "payload_too_large", f"the value is {len(value)} bytes, and data may be {most} at most"
        )
    if record.headers:
        headers = {name.lower(): text or b"" for name, text in record.headers}
        if headers.get("content-type", b"").lower().startswith(b"application/cloudevents"):
            return cloudevents.of_structured(utf8(value), source)
        if "ce_specversion" in headers or "ce_type" in headers:
            return cloudevents.of_binary(headers, value, source)
    if not value:
        raise PomboError("invalid_body", f"the value is empty, and must be {_SHAPE}")
    value = utf8(value)
    try:
        return _decode_event(value)
    except (msgspec.DecodeError, RecursionError):
        return _of_other_json(value, source)


def event_of(record: Record, source: Source, ulid: str, accepted_us: int) -> Event:
    """Raises the `PomboError` that refuses the record."""
    label = "source:" + source.name
    new = _parse(record, label)
    if source.type_prefix:
        new.type = f"{source.type_prefix}.{new.type}"
    if source.customer:
        if new.customer not in (None, source.customer):
            raise PomboError(
                "invalid_event", f"this source publishes only for the customer {source.customer}"
            )
        new.customer = source.customer
    if new.ordering_key is not None or not record.key:
        return validate(new, None, ulid, label, accepted_us)
    try:
        new.ordering_key = record.key.decode()
    except UnicodeDecodeError:
        new.ordering_key = ""  # which is refused in the same words as any other bad key
    try:
        return validate(new, None, ulid, label, accepted_us)
    except PomboError as error:
        raise PomboError(error.code, error.message.replace("ordering_key", "the record's key")) from None
