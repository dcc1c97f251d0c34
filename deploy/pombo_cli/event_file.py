"""A file of events, one as JSON a line, read as it arrives and in bounded memory."""

import codecs
from collections.abc import Iterator
from io import BufferedIOBase
from typing import NamedTuple

from pombo.client import jsontext
from pombo.errors import PomboError

_CHUNK_BYTES = 256 * 1024
_MAX_RECORD_BYTES = 5 * 1024 * 1024


class Entry(NamedTuple):
    line: int
    event: dict[str, bytes] | PomboError  # each field's JSON text, or what is wrong


def _entries(line: int, text: bytes) -> list[Entry]:
    """An array of objects counts as that many events."""
    if len(text) > _MAX_RECORD_BYTES:
        return [Entry(line, PomboError("payload_too_large", "the line is longer than 5 MiB"))]
    try:
        text.decode()
        objects = (text.lstrip().startswith(b"[") and jsontext.items(text)) or [text]
        return [Entry(line, jsontext.members(each)) for each in objects]
    except UnicodeDecodeError:
        return [Entry(line, PomboError("invalid_event", "the line is not UTF-8: save the file as UTF-8"))]
    except ValueError as error:
        return [Entry(line, PomboError("invalid_event", f"the line must be a JSON object: {error}"))]


class _Records:
    """Puts a pretty-printed value together: a lone bracket, indented lines, and a lone closing bracket."""

    def __init__(self) -> None:
        self._number = 0
        self._open: list[tuple[int, bytes]] = []
        self._open_bytes = 0

    def add(self, line: bytes) -> Iterator[Entry]:
        self._number += 1
        line = line.removeprefix(codecs.BOM_UTF8)
        if not line.strip():
            return
        if self._open and line.rstrip() in (b"}", b"]"):
            self._open.append((self._number, line))
            whole = _entries(self._open[0][0], b"".join(text.strip() + b"\n" for _, text in self._open))
            yield from self.flush() if isinstance(whole[0].event, PomboError) else whole
            self._open, self._open_bytes = [], 0
            return
        if not line[:1].isspace() or self._open_bytes > _MAX_RECORD_BYTES:
            yield from self.flush()
        if self._open or line.rstrip() in (b"{", b"["):
            self._open.append((self._number, line))
            self._open_bytes += len(line)
        else:
            yield from _entries(self._number, line)

    def flush(self) -> Iterator[Entry]:
        """Lines that made no whole are each taken alone."""
        for number, line in self._open:
            yield from _entries(number, line)
        self._open, self._open_bytes = [], 0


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
