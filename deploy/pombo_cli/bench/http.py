"""Both ends of HTTP/1.1, cut down to what a run needs: a general client would cost more than the server."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

import httptools

from pombo.client.connection import refusal
from pombo.errors import PomboError
from pombo_cli.bench.tally import Tally

_TIMEOUT_SECONDS = 30
_OK = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"


class _Answers(asyncio.Protocol):
    def __init__(self) -> None:
        self.waiting: asyncio.Future[tuple[int, bytes]] | None = None
        self.reusable = True
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append
        self._parser = httptools.HttpResponseParser(self)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self.reusable = self._parser.should_keep_alive()
        if self.waiting and not self.waiting.done():
            self.waiting.set_result((self._parser.get_status_code(), b"".join(self._chunks)))
        self._chunks.clear()

    def connection_lost(self, error: Exception | None) -> None:
        self.reusable = False
        if self.waiting and not self.waiting.done():
            self.waiting.set_exception(ConnectionError("the connection closed or timed out"))


class Line:
    """One kept-alive connection, for one POST at a time to paths under a URL."""

    def __init__(self, url: str, key: str) -> None:
        self._url = urlsplit(url)
        headers = f"host: {self._url.netloc}\r\nauthorization: Bearer {key}\r\ncontent-type: application/json"
        self._base, self._headers = self._url.path.encode(), headers.encode()
        self._transport: asyncio.Transport | None = None

    async def open(self) -> None:
        self.close()
        secure = self._url.scheme == "https"
        self._loop = asyncio.get_running_loop()
        self._transport, self._answers = await self._loop.create_connection(
            _Answers, self._url.hostname or "", self._url.port or (443 if secure else 80), ssl=secure or None
        )

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    async def post(self, path: bytes, body: bytes) -> bytes:
        """The body of a 2xx answer. Raises `PomboError`."""
        try:
            if self._transport is None or not self._answers.reusable:
                await self.open()
            assert self._transport
            waiting: asyncio.Future[tuple[int, bytes]] = self._loop.create_future()
            self._answers.waiting = waiting
            self._transport.write(
                b"POST %b%b HTTP/1.1\r\n%b\r\ncontent-length: %d\r\n\r\n%b"
                % (self._base, path, self._headers, len(body), body)
            )
            timer = self._loop.call_later(_TIMEOUT_SECONDS, self.close)
            try:
                status, answer = await waiting
            finally:
                timer.cancel()
        except OSError as error:
            raise PomboError(
                "connection_failed", f"no answer from {self._url.netloc}: {error}", status=503
            ) from None
        if not 200 <= status < 300:
            raise refusal(status, answer)
        return answer


@contextlib.asynccontextmanager
async def lines(url: str, key: str, count: int) -> AsyncIterator[list[Line]]:
    """Connected beforehand, so that no handshake is timed."""
    made = [Line(url, key) for _ in range(count)]
    try:
        for line in made:
            await line.open()
        yield made
    finally:
        for line in made:
            line.close()


class _Requests(asyncio.Protocol):
    def __init__(
        self, tally: Tally, subscribers: dict[bytes, int], transports: set[asyncio.Transport]
    ) -> None:
        self._tally, self._subscribers, self._transports = tally, subscribers, transports
        self._path: list[bytes] = []
        self._body: list[bytes] = []
        self.on_url, self.on_body = self._path.append, self._body.append
        self._parser = httptools.HttpRequestParser(self)

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._transports.add(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._transports.discard(self._transport)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            self._transport.abort()

    def on_message_complete(self) -> None:
        self._transport.write(_OK)
        if (subscriber := self._subscribers.get(b"".join(self._path))) is not None:
            self._tally.note_delivered(b"".join(self._body), subscriber)
        self._path.clear()
        self._body.clear()


@contextlib.asynccontextmanager
async def sink(tally: Tally, fanout: int) -> AsyncIterator[list[str]]:
    """Receives webhooks on loopback. Gives a URL for each subscriber."""
    subscribers = {b"/%d" % number: number for number in range(fanout)}
    transports: set[asyncio.Transport] = set()
    server = await asyncio.get_running_loop().create_server(
        lambda: _Requests(tally, subscribers, transports), "127.0.0.1", 0, backlog=4096
    )
    try:
        yield [
            f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}{path.decode()}" for path in subscribers
        ]
    finally:
        server.close()
        for transport in list(transports):
            transport.abort()
