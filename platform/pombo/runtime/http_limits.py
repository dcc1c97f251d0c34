"""How much a server's connections may send, and how slowly. It does no I/O, and does not know uvicorn."""

import enum
import math
import re
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass

from pombo.errors import PomboError

_SMALL_BYTES = 8 * 1024  # a connection that holds no more is not counted, and so is never refused for room
_CHUNKED_PIECE_BYTES = 16 * 1024
_HANDLING_SECONDS = 5  # a call that lasts longer is a long poll or a stream, which is done with its body
_CONTENT_LENGTH = re.compile(rb"\n[Cc]ontent-[Ll]ength: ([1-9][0-9]{0,3})\r")
_LINE_ENDS = re.compile(rb"[\r\n]+")


@dataclass(frozen=True)
class Limits:
    head_bytes: int = 64 * 1024
    header_fields: int = 200
    head_seconds: float = 10
    body_seconds: float = 30  # each byte earns time back, at the next rate, up to this much
    body_bytes_per_second: float = 500
    idle_seconds: float = 75
    linger_seconds: float = 5
    buffered_bytes: int = 64 * 1024 * 1024
    waiting_connections: int = 10_000
    check_seconds: float = 1  # how late a time limit may be noticed


class Phase(enum.Enum):
    IDLE = enum.auto()
    HEAD = enum.auto()
    BODY = enum.auto()
    ANSWERING = enum.auto()  # the request is whole
    CLOSING = enum.auto()  # whatever still comes is dropped


IDLE, HEAD, BODY, ANSWERING, CLOSING = Phase


class Inflow:
    """What one connection has sent. It hands that to a parser, in pieces that never span two requests.

    `end` is called with the reason to refuse the request that is being read, or with None to close the connection.
    """

    def __init__(self, pool: "Inflows", end: Callable[[PomboError | None], None]) -> None:
        self._pool, self._limits, self.end = pool, pool.limits, end
        self.unparsed = bytearray()
        self.counted_bytes = 0
        self._await_request(self._limits.head_seconds)
        pool.add(self)

    def _await_request(self, seconds: float) -> None:
        self.phase = IDLE
        self.answered = self.chunked = False
        self.grew_at = time.monotonic()
        self.deadline = self.grew_at + seconds
        self._request_bytes = self._head_bytes = self._head_lines = self._body_bytes_left = (
            self._grown_bytes
        ) = 0

    def may_skip(self, data: bytes) -> bool:
        """Whether a read is just one small request with its body, which no limit can touch: the usual call."""
        if self.phase is not IDLE or self.unparsed or len(data) > _SMALL_BYTES:
            return False
        end = data.find(b"\r\n\r\n")
        length = _CONTENT_LENGTH.search(data, 0, end + 1)
        return (
            length is not None
            and end + 4 + int(length[1]) == len(data)
            and data.count(b"\n", 0, end) <= self._limits.header_fields
        )

    def receive(self, data: bytes) -> None:
        if self.phase is CLOSING:
            return
        self.unparsed += data
        limits, now = self._limits, time.monotonic()
        if self.phase is BODY and not self.answered:
            earned_seconds = len(data) / limits.body_bytes_per_second
            self.deadline = min(self.deadline + earned_seconds, now + limits.body_seconds)
        # Growth is measured against what is held, so that a byte now and then does not pass for progress.
        if (held_bytes := self._request_bytes + len(self.unparsed)) > self._grown_bytes * 17 // 16:
            self.grew_at, self._grown_bytes = now, held_bytes
        if held_bytes > _SMALL_BYTES:
            self._recount()
            self._pool.make_room()

    def _recount(self) -> None:
        held_bytes = self._request_bytes + len(self.unparsed)
        counted_bytes = held_bytes if held_bytes > _SMALL_BYTES else 0
        self._pool.buffered_bytes += counted_bytes - self.counted_bytes
        self.counted_bytes = counted_bytes

    def next_piece(self) -> bytearray:
        """Call only while something is unparsed, and the phase is not `ANSWERING`. Raises `headers_too_large`."""
        unparsed = self.unparsed
        size = self._body_bytes_left or self._bytes_to_empty_line()
        piece = unparsed[:size]
        del unparsed[:size]
        if not self._body_bytes_left:
            self._check_head(piece)
        if self.answered:
            self._recount()
        else:
            self._request_bytes += len(piece)
        return piece

    def _bytes_to_empty_line(self) -> int:
        """A head and a chunked body both end with one. Its last bytes may have come apart from its first."""
        if self.unparsed[0] <= 0x0D and (line_ends := _LINE_ENDS.match(self.unparsed)):
            return line_ends.end()
        if self.phase is IDLE:
            self.phase, self.deadline = HEAD, time.monotonic() + self._limits.head_seconds
        most = _CHUNKED_PIECE_BYTES if self.chunked else len(self.unparsed)
        found = self.unparsed.find(b"\r\n\r\n", 0, most)
        return most if found < 0 else found + 4

    def _check_head(self, piece: bytearray) -> None:
        """What follows the last data of a chunked body, such as trailers, is held to the size of a head too."""
        limits = self._limits
        self._head_bytes += len(piece)
        if not self.chunked:
            self._head_lines += piece.count(b"\n")
        if self._head_bytes > limits.head_bytes or self._head_lines > limits.header_fields + 2:
            raise PomboError(
                "headers_too_large",
                f"a request may have at most {limits.header_fields} headers, "
                f"and {limits.head_bytes} bytes in them and its first line",
            )

    def head_ended(self, body_bytes: int, chunked: bool) -> None:
        self.phase, self.deadline = BODY, time.monotonic() + self._limits.body_seconds
        self._body_bytes_left, self.chunked, self._head_bytes = body_bytes, chunked, 0

    def body_parsed(self, size: int) -> None:
        if self.chunked:
            self._head_bytes = 0
        else:
            self._body_bytes_left -= size

    def request_ended(self) -> None:
        if self.answered:
            self._await_request(self._limits.idle_seconds)
        else:
            self.phase, self.deadline = ANSWERING, time.monotonic() + _HANDLING_SECONDS

    def answer_ended(self) -> None:
        """If the body is still coming, the rest of it is dropped, and earns no more time."""
        if self.phase is ANSWERING:
            self._await_request(self._limits.idle_seconds)
        else:
            self.answered, self._request_bytes = True, 0
        if self.counted_bytes:
            self._recount()

    def stop(self, seconds: float) -> None:
        """Take no further request, and end the connection after this long."""
        self.phase, self.deadline = CLOSING, time.monotonic() + seconds
        self.unparsed.clear()
        self._request_bytes = 0
        self._recount()

    def close(self) -> None:
        self.stop(math.inf)
        self._pool.discard(self)
        self.end = lambda error: None  # lets go of the connection without waiting for the garbage collector

    def expire(self) -> None:
        limits = self._limits
        if self.phase is ANSWERING:
            self.deadline, self._request_bytes = math.inf, 0
            self._recount()
        elif self.phase is HEAD:
            self.end(
                PomboError("request_timeout", f"send a request's headers within {limits.head_seconds} s")
            )
        elif self.phase is BODY:
            pace = f"{limits.body_bytes_per_second} bytes a second, with no pause of {limits.body_seconds} s"
            self.end(PomboError("request_timeout", f"send a request's body at no less than {pace}"))
        else:
            self.end(None)

    @property
    def can_yield_room(self) -> bool:
        """A request that is whole is not refused, because its work may already be done."""
        return len(self.unparsed) > _SMALL_BYTES if self.phase is ANSWERING else self.counted_bytes > 0


class Inflows:
    """All of a server's connections. When they hold too much, the slowest gives way, and not the newest."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.buffered_bytes = 0
        self._all: set[Inflow] = set()
        most_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._max_waiting = min(limits.waiting_connections, most_files // 2 if most_files > 0 else 2**31)
        self._added = 0

    def add(self, inflow: Inflow) -> None:
        self._all.add(inflow)
        self._added += 1
        # Looking for the oldest takes a pass over all, so it is done for a batch of them at a time.
        if len(self._all) > self._max_waiting and self._added > self._max_waiting // 8:
            self._added = 0
            waiting = [each for each in self._all if each.phase is not ANSWERING]
            for each in sorted(waiting, key=lambda each: each.grew_at)[: -self._max_waiting]:
                each.end(None)

    def discard(self, inflow: Inflow) -> None:
        self._all.discard(inflow)

    def make_room(self) -> None:
        if self.buffered_bytes <= self.limits.buffered_bytes:
            return
        holders = [each for each in self._all if each.can_yield_room]
        modest_bytes = sum(each.counted_bytes for each in holders) / (2 * len(holders) or 1)
        for each in sorted(holders, key=lambda each: (each.counted_bytes < modest_bytes, each.grew_at)):
            each.end(PomboError("service_unavailable", "too many bodies are arriving at once; try again"))
            if self.buffered_bytes <= self.limits.buffered_bytes * 15 // 16:
                break

    def expire(self) -> None:
        now = time.monotonic()
        for each in [each for each in self._all if each.deadline <= now]:
            each.expire()
