"""CloudEvents 1.0 in its Kafka binding, as the events that `POST /events` takes. Functions raise `PomboError`."""

import base64
import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Raw

from pombo.errors import PomboError
from pombo.model.validation import utf8, without_lone_surrogates
from pombo.publish import jsontext
from pombo.publish.validation import MAX_DEPTH, NewEvent, Tier

_MAX_KEY_BYTES = 256
_NULL = b"null"

_Text = Annotated[str, msgspec.Meta(min_length=1)]


class _CloudEvent(msgspec.Struct, gc=False):
    """The attributes that an event has a place for. The fields from `partitionkey` on are extensions."""

    specversion: Literal["1.0", "0.3"]
    id: _Text
    source: _Text
    type: str
    datacontenttype: str | None = None
    data: Raw = Raw(_NULL)
    data_base64: str | None = None
    partitionkey: str | None = None
    customer: str | None = None
    seat: str | None = None
    tier: Tier | None = None
    deliverat: str | None = None


class _Data(msgspec.Struct):
    data: Raw = Raw(_NULL)


_HEADERS = {f"ce_{name}": name for name in _CloudEvent.__struct_fields__ if not name.startswith("data")}
_decode = msgspec.json.Decoder(_CloudEvent).decode
_decode_raw = msgspec.json.Decoder(Raw).decode


def _invalid(cause: object) -> PomboError:
    return PomboError("invalid_event", f"the CloudEvent is not valid: {str(cause)[:200]}")


def _check_json(text: bytes) -> None:
    try:
        _decode_raw(text)
    except msgspec.DecodeError:
        masked = jsontext.mask_surrogates(text)
        _decode_raw(masked)
        jsontext.check_masked(masked)


def _as_json(data: bytes, content_type: str | None) -> bytes:
    """JSON stays as it is, and other text becomes a string. Without a content type, what reads as JSON is JSON."""
    try:
        data = utf8(data)
    except PomboError:
        raise _invalid("its data must be JSON or text, in UTF-8") from None
    if not data:
        return _NULL
    media_type = (content_type or "").partition(";")[0].strip().lower()
    if not media_type or media_type.endswith(("/json", "+json")):
        try:
            _check_json(data)
            return data.strip()
        except RecursionError:
            raise _invalid(f"its data must be nested at most {MAX_DEPTH} deep") from None
        except msgspec.DecodeError as error:
            if media_type:
                raise _invalid(f"its content type is JSON, and its data is not ({error})") from None
    return msgspec.json.encode(data.decode())


def _event(cloud_event: _CloudEvent, data: Raw, source: str) -> NewEvent:
    """`source` and `id` name a CloudEvent, and so drop a repeat: within one of Pombo's sources."""
    key = f"{source} {cloud_event.source} {cloud_event.id}"
    if len(key.encode()) > _MAX_KEY_BYTES or not key.isprintable():
        key = f"{source} {hashlib.sha256(key.encode()).hexdigest()}"
    return NewEvent(
        cloud_event.type,
        data,
        key,
        cloud_event.tier,
        cloud_event.seat,
        cloud_event.partitionkey or None,
        cloud_event.deliverat,
        cloud_event.customer,
    )


def of_binary(headers: dict[str, bytes], value: bytes, source: str) -> NewEvent:
    """The headers' names are in lower case."""
    try:
        attributes = {_HEADERS[name]: text.decode() for name, text in headers.items() if name in _HEADERS}
        cloud_event = msgspec.convert(attributes, _CloudEvent)
    except UnicodeDecodeError:
        raise _invalid("its ce_ headers must be UTF-8") from None
    except msgspec.ValidationError as error:
        raise _invalid(f"in its ce_ headers, {error}") from None
    return _event(
        cloud_event, Raw(_as_json(value, headers.get("content-type", b"").decode("latin-1"))), source
    )


def _read(value: bytes) -> _CloudEvent:
    try:
        return _decode(value)
    except msgspec.DecodeError:  # perhaps for half of a surrogate pair, which data may hold
        cloud_event = _decode(without_lone_surrogates(value))
        masked = msgspec.json.decode(jsontext.mask_surrogates(value), type=_Data).data
        cloud_event.data = Raw(jsontext.unmask(bytes(masked)))
        return cloud_event


def of_structured(value: bytes, source: str) -> NewEvent:
    """The value is UTF-8."""
    try:
        cloud_event = _read(value)
    except RecursionError:
        raise _invalid(f"its data must be nested at most {MAX_DEPTH} deep") from None
    except msgspec.DecodeError as error:
        raise _invalid(error) from None
    if cloud_event.data_base64 is None:
        return _event(cloud_event, cloud_event.data, source)
    try:
        data = base64.b64decode(cloud_event.data_base64, validate=True)
    except ValueError:
        raise _invalid("data_base64 must be base64") from None
    return _event(cloud_event, Raw(_as_json(data, cloud_event.datacontenttype)), source)
