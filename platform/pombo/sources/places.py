"""Reading a source's request: the places that a verifier names, and the body as an event's data."""

import binascii
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from urllib.parse import parse_qsl

import msgspec
from msgspec import Raw

from pombo.errors import PomboError
from pombo.model import validation
from pombo.publish import jsontext
from pombo.publish.validation import MAX_DEPTH, one_line

MAX_DATA_BYTES = 512 * 1024

_FORM_FIELD = b"payload="
_MAX_FORM_BYTES = len(_FORM_FIELD) + 3 * MAX_DATA_BYTES  # each byte may be an escape
_MAX_QUERY_FIELDS = 100
_SPACE = b" \t\r\n"

_decode_object = msgspec.json.Decoder(dict[str, Raw]).decode


@lru_cache(maxsize=4096)
def _parse(places: str) -> list[tuple[str, str, bytes]]:
    """Each place's area and name, and the name as headers are known."""
    return [
        (area, name, name.lower().encode())
        for area, _, name in (each.partition(".") for each in places.split("|"))
    ]


def _too_large() -> PomboError:
    return PomboError("payload_too_large", f"a source takes a body of at most {MAX_DATA_BYTES} bytes")


def _unquote(value: bytes) -> bytes:
    """As quoted-printable, which is read in C: urllib runs Python for each escape."""
    return binascii.a2b_qp(value.replace(b"+", b" ").replace(b"=", b"%3D").replace(b"%", b"="))


def _fields(text: bytes, may_be_array: bool) -> dict[str, Raw]:
    if may_be_array and text.startswith(b"["):
        msgspec.json.decode(text, type=Raw)
        return {}
    return _decode_object(text)


class Request:
    def __init__(self, headers: Mapping[bytes, bytes], query: bytes, body: bytes) -> None:
        """Headers go by their names in lower case. Raises `payload_too_large`."""
        self.headers = headers
        self.body = body
        self.signature_parts: list[bytes] = []
        self._query = query
        self._fields: dict[str, Raw] = {}
        if len(body) > (_MAX_FORM_BYTES if body.startswith(_FORM_FIELD) else MAX_DATA_BYTES):
            raise _too_large()

    def read_data(self, may_be_array: bool) -> bytes:
        """The JSON as it was sent, on one line; from now on `body.PATH` is found. No error quotes the body."""
        text = self.body
        if text.startswith(_FORM_FIELD):
            text = _unquote(text[len(_FORM_FIELD) :].partition(b"&")[0])
            if len(text) > MAX_DATA_BYTES:
                raise _too_large()
        text = validation.utf8(text).strip(_SPACE)
        try:
            try:
                self._fields = _fields(text, may_be_array)
            except msgspec.DecodeError:  # msgspec refuses half of a surrogate pair, which an event may hold
                self._fields = _fields(validation.without_lone_surrogates(text), may_be_array)
            is_too_deep = jsontext.is_deeper(text, MAX_DEPTH)
        except msgspec.DecodeError as error:  # it gives a position, and none of the body
            raise PomboError(
                "invalid_body",
                f"the body must be a JSON object, or a form with one in its field payload: {error}",
            ) from None
        except RecursionError:
            is_too_deep = True
        if is_too_deep:
            raise PomboError("invalid_body", f"the body must be nested at most {MAX_DEPTH} deep")
        return one_line(text) if b"\n" in text or b"\r" in text else text

    def find(self, places: str) -> bytes:
        """The text at the first of these places that has any."""
        for area, name, lowered in _parse(places):
            if area == "header":
                value = self.headers.get(lowered, b"").strip()
            elif area == "body":
                value = self._in_body(name.split("."))
            elif area == "signature":
                start = name.encode() + b"="
                value = next(
                    (part[len(start) :] for part in self.signature_parts if part.startswith(start)), b""
                )
            else:
                value = self._in_query(name)
            if value:
                return value
        return b""

    def _in_query(self, name: str) -> bytes:
        with suppress(ValueError):
            pairs = parse_qsl(self._query.decode("latin-1"), max_num_fields=_MAX_QUERY_FIELDS)
            return next((value.encode() for key, value in pairs if key == name), b"")
        return b""

    def _in_body(self, path: list[str]) -> bytes:
        """A string, or a number's digits."""
        value = self._fields.get(path[0])
        for name in path[1:]:
            value = _decode_object(value).get(name) if value and memoryview(value)[0] == ord("{") else None
        first = memoryview(value)[0] if value else 0
        if value and first == ord('"'):
            return msgspec.json.decode(value, type=str).encode()
        return bytes(value) if value and first in b"-0123456789" else b""
