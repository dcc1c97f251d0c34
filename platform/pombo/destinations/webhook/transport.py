"""An httpx transport for webhooks: HTTP/1.1 on kept-alive connections.

It does only what a webhook needs, and so cannot follow a redirect, keep a cookie or obey a proxy variable.
"""

import asyncio
import ssl
import time
from typing import cast

import httpx

from pombo.destinations.guard import Address, Guard, connect
from pombo.destinations.webhook.answer import MAX_REPLY_BYTES, AnswerReader
from pombo.destinations.webhook.proxy import Proxy

_TIMER_SECONDS = 0.001  # the event loop rounds to this
_MAX_IDLE_SECONDS = 4  # common servers close an idle connection after 5
_HANDSHAKE_SECONDS = 3  # while another address is left to try


def opening(target: bytes, headers: dict[bytes, bytes]) -> bytes:
    """The request line, and the headers that all of a sender's requests share."""
    return b"POST %b HTTP/1.1\r\n%b" % (target, b"".join(b"%b: %b\r\n" % each for each in headers.items()))


class _Connection(asyncio.Protocol):
    """One exchange at a time."""

    def __init__(self, max_reply_bytes: int = MAX_REPLY_BYTES) -> None:
        self.answer = AnswerReader(max_reply_bytes)
        self.reusable = False
        self.idle_since = 0.0
        self._ended: asyncio.Future[None] | None = None
        self._written = False
        self._deadline = 0.0
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)

    def send(self, request: bytes, deadline: float) -> asyncio.Future[None]:
        """The future ends with the answer, or with as much of it as will be read."""
        self.answer.begin()
        self.reusable = self._written = False
        if self._timer and deadline < self._deadline:
            self._timer.cancel()
            self._timer = None
        self._ended, self._deadline = self._loop.create_future(), deadline
        if self._timer is None:
            self._check_deadline()
        # Put off, so that all the requests of this turn of the loop are signed in a row, and then sent in a row.
        self._loop.call_soon(self._write, request)
        return self._ended

    def _write(self, request: bytes) -> None:
        if self._socket.is_closing():
            self.close()
        else:
            self._written = True
            self._socket.write(request)

    def _check_deadline(self) -> None:
        """One timer serves all the exchanges that end before it does."""
        self._timer = None
        if self._ended and not self._ended.done():
            if (left_seconds := self._deadline - time.monotonic()) > 0:
                self._timer = self._loop.call_later(left_seconds + _TIMER_SECONDS, self._check_deadline)
            else:
                self.close(TimeoutError())

    def close(self, error: Exception | None = None) -> None:
        """Once the status is known it stands, however the body ends."""
        self.reusable = False
        self._socket.abort()
        if self._timer:
            self._timer.cancel()
        if self._ended and not self._ended.done():
            if self.answer.status:
                self._ended.set_result(None)
            else:
                self._ended.set_exception(error or ConnectionError("the connection ended before an answer"))

    def connection_lost(self, error: Exception | None) -> None:
        if self._ended:
            self.close(error if isinstance(error, ssl.SSLError) else None)

    def data_received(self, data: bytes) -> None:
        if not self._written or not self._ended or self._ended.done():
            return self.close()  # it answers no request of ours
        try:
            self.answer.feed(data)
        except ConnectionError as error:
            return self.close(error)
        if self.answer.done:
            # A receiver that answered before it had the whole request would take the rest for the next one.
            self.reusable = (
                self.answer.reusable
                and self.answer.status != 408
                and not self._socket.get_write_buffer_size()
            )
            self._ended.set_result(None)
        return None


class WebhookTransport(httpx.AsyncBaseTransport):
    """Sends to one origin. Requests carry the extensions `opening` and `deadline`, the latter in monotonic time.

    A response has no parsed headers: the extension `head` holds them as they came.
    Raises `BlockedError`, `ProxyError`, `ssl.SSLError`, `TimeoutError` or another `OSError`.
    """

    def __init__(
        self,
        guard: Guard,
        tls: ssl.SSLContext,
        proxy: Proxy | None = None,
        *,
        max_reply_bytes: int = MAX_REPLY_BYTES,
    ) -> None:
        self._max_reply_bytes = max_reply_bytes
        self._guard = guard
        self._dial = proxy.connect if proxy else connect
        self._tls = tls
        self._idle: list[_Connection] = []
        self._closed = False
        self._stand_in: Address | None = None  # answered last time, when the resolver's first choice did not

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        head = b"\r\n".join(map(b": ".join, request.headers.raw))
        body = b"".join(cast(httpx.ByteStream, request.stream))
        message = b"%b%b\r\n\r\n%b" % (request.extensions["opening"], head, body)
        deadline = request.extensions["deadline"]
        while self._idle:
            connection = self._idle.pop()
            if connection.reusable:
                # A receiver may end a kept connection, in silence or with a 408, while a request is on its way.
                # That is no verdict on the request, which goes again on a new connection.
                try:
                    response = await self._exchange(connection, message, deadline)
                except OSError as error:
                    if connection.answer.received or isinstance(error, TimeoutError):
                        raise
                else:
                    if response.status_code != 408:
                        return response
                break
        async with asyncio.timeout(deadline - time.monotonic()):
            connection = await self._connect(request.url)
        return await self._exchange(connection, message, deadline)

    async def _connect(self, url: httpx.URL) -> _Connection:
        secure = url.scheme == "https"
        found = await self._guard.addresses(url)
        untried = sorted(found, key=lambda address: address != self._stand_in)
        while True:
            address, connected = await self._dial(untried, url.port or (443 if secure else 80))
            untried = [other for other in untried if other != address]
            try:
                async with asyncio.timeout(_HANDSHAKE_SECONDS if untried else None):
                    _, connection = await asyncio.get_running_loop().create_connection(
                        lambda: _Connection(self._max_reply_bytes),
                        sock=connected,
                        ssl=self._tls if secure else None,
                        # A trailing dot is for DNS alone: neither certificates nor SNI have it.
                        server_hostname=url.raw_host.decode().removesuffix(".") if secure else None,
                    )
            except OSError as error:
                if isinstance(error, ssl.SSLError) or not untried:
                    raise
            else:
                self._stand_in = None if address == found[0] else address
                return connection

    async def _exchange(self, connection: _Connection, message: bytes, deadline: float) -> httpx.Response:
        try:
            await connection.send(message, deadline)
        finally:
            if connection.reusable and not self._closed:
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
            else:
                connection.close()
        answer = connection.answer
        return httpx.Response(
            answer.status, stream=httpx.ByteStream(answer.body), extensions={"head": answer.head}
        )

    def close_idle(self, seconds: float = _MAX_IDLE_SECONDS) -> None:
        """Close the connections that have been unused for this long."""
        while self._idle and self._idle[0].idle_since <= time.monotonic() - seconds:
            self._idle.pop(0).close()

    def close(self) -> None:
        """Close the idle connections now, and each of the others when its exchange ends."""
        self._closed = True
        self.close_idle(0)
