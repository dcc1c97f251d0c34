"""A file of events, one as JSON a line, read as it arrives and in bounded memory."""

import codecs
import contextlib
import json
from collections.abc import Iterator
from io import BufferedIOBase
from typing import NamedTuple

from pombo.client import jsontext
from pombo.errors import PomboError

_CHUNK_BYTES = 256 * 1024
_MAX_RECORD_BYTES = 5 * 1024 * 1024
_OPENERS, _CLOSERS = (b"{", b"["), (b"}", b"]")
_UNFINISHED = (*_OPENERS, b",")


class Entry(NamedTuple):
    line: int
    event: dict[str, bytes] | PomboError  # each field's JSON text, or what is wrong


def _entries(line: int, text: bytes, what: str = "the line") -> list[Entry]:
    """An array of objects counts as that many events."""
    if len(text) > _MAX_RECORD_BYTES:
        advice = "is longer than 5 MiB: put each event on a line of its own"
        return [Entry(line, PomboError("payload_too_large", f"{what} {advice}"))]
    try:
        text.decode()
        objects = (text.lstrip().startswith(b"[") and jsontext.items(text)) or [text]
        return [Entry(line, jsontext.members(each)) for each in objects]
    except UnicodeDecodeError:
        return [Entry(line, PomboError("invalid_event", f"{what} is not UTF-8: save the file as UTF-8"))]
    except ValueError as error:
        return [Entry(line, PomboError("invalid_event", f"{what} must be a JSON object: {error}"))]


class _Value:
    """JSON over several lines. It is taken or refused whole, since a line of it may be a part of an event's data."""

    def __init__(self, number: int, line: bytes) -> None:
        self._numbers: list[int] = []
        self._text = bytearray()
        self._closer = b"]" if line.startswith(b"[") else b"}"
        self.add(number, line)

    def add(self, number: int, line: bytes) -> None:
        self._last_number, self._last = number, line.strip()
        if len(self._text) <= _MAX_RECORD_BYTES:
            self._numbers.append(number)
            self._text += self._last + b"\n"

    def goes_on_with(self, line: bytes) -> bool:
        if line[:1].isspace() or line.startswith(_CLOSERS):
            return True
        # An array's items may have no indent, and only their commas tell them from lines that stand alone.
        return self._closer == b"]" and (self._last.endswith(b",") or line.rstrip().endswith(_UNFINISHED))

    def ends_with(self, line: bytes) -> bool:
        return line.startswith(_CLOSERS) and line.rstrip().endswith(self._closer)

    def entries(self) -> list[Entry]:
        first, text = self._numbers[0], bytes(self._text)
        if first == self._last_number:
            return _entries(first, text)
        what = f"the JSON of lines {first} to {self._last_number}"
        entries = _entries(first, text, what)
        if isinstance(entries[0].event, PomboError) and entries[0].event.code == "invalid_event":
            with contextlib.suppress(UnicodeDecodeError, RecursionError):
                try:
                    jsontext.decode(text.rstrip())
                except json.JSONDecodeError as error:  # unlike msgspec's, it knows its line
                    cause = f"{what} is malformed at line {self._numbers[error.lineno - 1]}: {error.msg}"
                    return [Entry(first, PomboError("invalid_event", cause))]
        return entries


class _Records:
    """Tells a line that stands alone from the start of a value that goes on."""

    def __init__(self) -> None:
        self._number = 0
        self._open: _Value | None = None

    def add(self, line: bytes) -> Iterator[Entry]:
        self._number += 1
        line = line.removeprefix(codecs.BOM_UTF8)
        if not line.strip():
            return
        if self._open and self._open.goes_on_with(line):
            self._open.add(self._number, line)
            if self._open.ends_with(line):
                yield from self.flush()
            return
        yield from self.flush()
        if line.startswith(_OPENERS) and line.rstrip().endswith(_UNFINISHED):
            self._open = _Value(self._number, line)
        else:
            yield from _entries(self._number, line)

    def flush(self) -> Iterator[Entry]:
        if self._open:
            yield from self._open.entries()
        self._open = None


def read(file: BufferedIOBase) -> Iterator[tuple[list[Entry], int]]:
    """The entries that each read completes, and its size. A slow pipe's lines come without waiting for more."""
    records, rest = _Records(), b""
    while chunk := file.read1(_CHUNK_BYTES):
        lines = (rest + chunk).splitlines(keepends=True)
        rest = b"" if lines[-1].endswith(b"\n") else lines.pop()
        if len(rest) > _MAX_RECORD_BYTES:
            rest = rest[: _MAX_RECORD_BYTES + 4] + rest[-1:]  # still too long without a byte-order mark
        yield [entry for line in lines for entry in records.add(line)], len(chunk)
    yield [*records.add(rest), *records.flush()], 0
