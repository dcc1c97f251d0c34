"""Reading a provider's JSON, in which any field may be absent or of any type. What does not fit reads as None."""

import hashlib
import hmac
import re
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from pombo.errors import PomboError
from pombo.model.times import format_time
from pombo.model.validation import without_lone_surrogates
from pombo.sources.providers.interface import Document, Message, Translation

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_TYPE_BYTES = 128
_MAX_NUMBER_BYTES = 64
_TOO_LONG_INTEGER = 10**512  # writing out such a one takes quadratic time

# Fractions stay text, so that 100.10 is written back as 100.10.
_decode = msgspec.json.Decoder(dict[str, Any], float_hook=msgspec.Raw).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_is_identifier = re.compile(r"[^\x00-\x1f\x7f-\x9f\ufffd]{1,512}").fullmatch


def parse(body: bytes) -> Document:
    """Raises `invalid_body`, without quoting the body.

    What is not Unicode becomes U+FFFD: a text cut in the middle of an emoji must not cost its message.
    """
    try:
        return _decode(without_lone_surrogates(body).decode("utf-8-sig", "replace"))
    except msgspec.DecodeError as error:
        raise PomboError("invalid_body", f"the body must be a JSON object: {error}") from None
    except RecursionError:
        raise PomboError("invalid_body", "the body is nested too deep") from None


def digest(value: object) -> bytes:
    """Equal for equal JSON, however it was laid out."""
    return hashlib.sha256(_encode_sorted(value)).digest()


def is_signed(signature: str, key: bytes, body: bytes, algorithm: str, prefix: str = "") -> bool:
    """Whether the signature is the prefix and the body's HMAC in hex, of either case."""
    expected = prefix + hmac.digest(key, body, algorithm).hex()
    return hmac.compare_digest(signature.lower().encode(), expected.encode())


def at(value: object, *path: str) -> object:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _is_short_integer(value: object) -> bool:
    return type(value) is int and abs(value) < _TOO_LONG_INTEGER


def identifier(*candidates: object) -> str | None:
    """The first that is an integer, or 1 to 512 characters none of which is a control character or broken."""
    for value in candidates:
        if (type(value) is str or _is_short_integer(value)) and _is_identifier(str(value)):
            return str(value)
    return None


def number(value: object) -> msgspec.Raw | None:
    """A JSON number, with the digits that were sent."""
    text = msgspec.json.encode(value) if type(value) is msgspec.Raw or _is_short_integer(value) else b""
    return msgspec.Raw(text) if 0 < len(text) <= _MAX_NUMBER_BYTES else None


def time(seconds: object) -> str | None:
    """Unix seconds, as a number or as text, in RFC 3339."""
    try:
        since = timedelta(
            seconds=float(seconds if isinstance(seconds, str) else bytes(number(seconds) or b""))
        )
        return format_time(_EPOCH + since)
    except (ValueError, OverflowError):
        return None


def event_type(family: str, name: object) -> str:
    """A valid type, whatever the provider calls the event."""
    words = re.findall(r"[^.]+", name[:_MAX_TYPE_BYTES].lower()) if isinstance(name, str) else []
    type = re.sub(r"[^a-z0-9_.-]", "_", ".".join([family, *(words or ["unknown"])]))
    return type[:_MAX_TYPE_BYTES].rstrip(".")


def message_fields(
    message_id: str | None, chat_id: str | None, kind: str | None, seconds: object
) -> Document:
    """The payload of every `message.*` event."""
    return {"message_id": message_id, "chat_id": chat_id, "kind": kind, "timestamp": time(seconds)}


def message(fields: Document, content: object, *, is_ours: bool, key_without_id: object) -> Translation:
    """A message is one event under whatever names it arrives."""
    direction = "sent" if is_ours else "received"
    key = ("message", fields["message_id"]) if fields["message_id"] else key_without_id
    return Translation(f"message.{direction}", fields, key, Message(direction, content))
