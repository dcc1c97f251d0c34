"""Reading a receiver's answer. Its status line decides the attempt, however odd the rest of it is.

llhttp, which is strict, only reads the body and says whether the connection can carry another request.
"""

import re
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

import httptools

MAX_REPLY_BYTES = 4096
_MAX_READ_BYTES = 256 * 1024  # of heads, interim ones too, and of the framing around the body

_HEAD_END = re.compile(rb"\n\r?\n")
# Empty lines, then a status line, and any lines up to an empty one.
_HEAD = re.compile(rb"[\r\n]*+((?i:HTTP)/(\d(?:\.\d)?)[ \t]++([1-9]\d\d)(?=\s)(?:.*+\n)+?\r?\n)")
_FRAMING = re.compile(rb"\n((?:content-length|transfer-encoding):[^\r\n]*)", re.IGNORECASE)
_PROMISES_BODY = re.compile(rb"\n(?:content-length:[ \t0]*[1-9]|transfer-encoding:)", re.IGNORECASE)
_CHUNKED = re.compile(rb"\ntransfer-encoding:", re.IGNORECASE)
_RETRY_AFTER = re.compile(rb"\nretry-after:(.*(?:\n[ \t].*)*)", re.IGNORECASE)


class AnswerReader:
    """Reads one connection's answers, each after a call of `begin`. The `on_*` methods are llhttp's callbacks."""

    def __init__(self, max_reply_bytes: int = MAX_REPLY_BYTES) -> None:
        self._max_reply_bytes = max_reply_bytes
        self._unfinished = bytearray()  # the start of a head that comes in pieces
        self._new_parser()
        self.begin()

    def _new_parser(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # as RFC 9112 allows

    def begin(self) -> None:
        self.status = 0  # until the final head is whole
        self.head = self.body = b""
        self.received = 0
        self.done = self.reusable = self._in_doubt = False

    def feed(self, data: bytes) -> None:
        """Raises `ConnectionError`, but never once there is a status."""
        self.received += len(data)
        if self.status:
            self._parse(data)
        else:
            self._read_head(data)
        if self.received > _MAX_READ_BYTES or len(self.body) >= self._max_reply_bytes:
            if not self.status:
                raise ConnectionError("the answer's head is too long")
            self.done = True

    def _read_head(self, data: bytes) -> None:
        if self._unfinished:
            self._unfinished += data
            if not _HEAD_END.search(self._unfinished[-len(data) - 2 :]):
                return self._check_start()
            data, self._unfinished = bytes(self._unfinished), bytearray()
        start = 0
        while found := _HEAD.match(data, start):
            (head, version, digits), start = found.groups(), found.end()
            if (status := int(digits)) >= 200 or status == 101:
                self.status, self.head = status, head
                return self._begin_body(version, data[start:])
        self._unfinished += data[start:].lstrip(b"\r\n")
        if _HEAD_END.search(self._unfinished):
            raise ConnectionError("the answer is not HTTP")
        return self._check_start()

    def _check_start(self) -> None:
        if not b"HTTP/".startswith(self._unfinished[:5].upper()):
            raise ConnectionError("the answer is not HTTP")

    def _begin_body(self, version: bytes, data: bytes) -> None:
        if self.status in (101, 204, 304):  # these have no body, but one that is promised may still come
            self._in_doubt = self.status == 101 or bool(_PROMISES_BODY.search(self.head))
        elif version != b"1.1":
            self._in_doubt = bool(_CHUNKED.search(self.head))
        if not (self._parse(self.head) or self._parse_framing_alone()):
            self.body = data[: self._max_reply_bytes]
        elif data:
            self._parse(data)

    def _parse_framing_alone(self) -> bool:
        """Read the body behind a head that llhttp refuses, if that head gives its length in just one way."""
        if len(framing := set(_FRAMING.findall(self.head))) != 1:
            return False
        self._new_parser()
        self.done = False
        return self._parse(b"HTTP/1.1 %d\r\n%b\r\n\r\n" % (self.status, framing.pop()))

    def _parse(self, data: bytes) -> bool:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.done, self.reusable, self._in_doubt = True, False, True
            return False
        return True

    def on_message_begin(self) -> None:
        if self.done:
            self.reusable, self._in_doubt = False, True

    def on_body(self, body: bytes) -> None:
        if not self.done:
            self.body += body[: self._max_reply_bytes - len(self.body)]

    def on_message_complete(self) -> None:
        self.done, self.reusable = True, not self._in_doubt and self._parser.should_keep_alive()


def retry_after_seconds(head: bytes) -> float:
    """What a head's `Retry-After` asks for, or 0."""
    if found := _RETRY_AFTER.search(head):
        if (value := found[1].strip()).isdigit():
            return float(value)
        with suppress(ValueError, OverflowError):
            moment = parsedate_to_datetime(value.decode("ascii"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
    return 0
