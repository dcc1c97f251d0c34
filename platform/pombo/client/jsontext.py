"""JSON text, taken apart and put together without touching the digits or escapes of what it holds."""

import json
import re
import secrets
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

# Stands for a backslash and a `u` while msgspec, which refuses lone surrogates, finds where values end.
_MASK = b"\\/" + secrets.token_hex(8).encode()
_NUMBER = secrets.token_hex(8)
_QUOTED_NUMBER = re.compile(f'"{_NUMBER}([^"]+)"')
_SURROGATE = re.compile(rb"\\u(?=[dD][0-9a-fA-F]{3})")


def _split(text: bytes, shape: Any) -> Any:
    try:
        return msgspec.json.decode(_SURROGATE.sub(lambda _: _MASK, text), type=shape)
    except RecursionError:
        raise ValueError("it is nested too deep") from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def members(text: bytes) -> dict[str, bytes]:
    """The text of each member of an object. Raises `ValueError`."""
    found = _split(text, dict[str, msgspec.Raw])
    return {name: bytes(value).replace(_MASK, b"\\u") for name, value in found.items()}


def items(text: bytes) -> list[bytes]:
    """The text of each item of an array. Raises `ValueError`."""
    return [bytes(value).replace(_MASK, b"\\u") for value in _split(text, list[msgspec.Raw])]


def checked(text: bytes) -> bytes:
    """Raises `ValueError` unless the text is one JSON value in UTF-8."""
    text.decode()
    _split(text, msgspec.Raw)
    return text


def join(members: Mapping[str, bytes]) -> bytes:
    return b"{%b}" % b",".join([b"%b:%b" % (encode(name), value) for name, value in members.items()])


def _integer(digits: str) -> int | Decimal:
    try:
        return int(digits)
    except ValueError:  # Python can neither read nor print so long an `int`
        return Decimal(digits)


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        if not value.is_finite():
            raise ValueError(f"JSON has no {value}")
        return f"{_NUMBER}{value}"
    return msgspec.to_builtins(value, builtin_types=[Decimal])


_decoder = json.JSONDecoder(parse_int=_integer)
_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def decode(text: bytes) -> Any:
    """Raises `ValueError`."""
    return _decoder.decode(text.decode())


def encode(value: object) -> bytes:
    """Also takes `Decimal`, as a number, and times, UUIDs and dataclasses. Raises `ValueError` or `TypeError`."""
    text = _encoder.encode(value)
    if _NUMBER in text:
        text = _QUOTED_NUMBER.sub(r"\1", text)
    # For a lone surrogate, Python's escape is also JSON's.
    return text.encode(errors="backslashreplace")


def text_of(value: object) -> bytes:
    """As `encode`, but `bytes` are JSON text already."""
    return checked(value) if isinstance(value, bytes) else encode(value)


def object_of(fields: dict[str, Any]) -> bytes:
    """An object of each field's `text_of`."""
    for value in fields.values():
        if isinstance(value, bytes):
            return join({name: text_of(value) for name, value in fields.items()})
    return encode(fields)
