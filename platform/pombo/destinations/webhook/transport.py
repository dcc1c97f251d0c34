"""An httpx transport for webhooks: HTTP/1.1 on kept-alive connections, parsed by llhttp.

It does only what a webhook needs, and so cannot follow a redirect, keep a cookie or obey a proxy variable.
"""

import asyncio
import ssl
import time
from typing import cast

import httptools
import httpx

from pombo.destinations.webhook.guard import Guard

MAX_REPLY_BYTES = 4096
_MAX_HEAD_BYTES = 64 * 1024
_TIMER_SECONDS = 0.001  # the event loop rounds to this
_MAX_IDLE_SECONDS = 4  # common servers close an idle connection after 5


class _StaleError(ConnectionError):
    """The receiver closed the connection without a byte of answer."""


class _Connection(asyncio.Protocol):
    """One exchange at a time. The `on_*` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # as RFC 9112 allows
        self._answer: asyncio.Future[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self.reusable = False
        self.idle_since = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)

    def send(self, request: bytes, deadline: float) -> asyncio.Future[None]:
        """The future ends with the answer, or with as much of it as will be read. Deadlines must not go back."""
        self.status, self.body, self._received, self.reusable = 0, b"", 0, False
        self.headers: list[tuple[bytes, bytes]] = []
        self._answer, self._deadline = self._loop.create_future(), deadline
        if self._timer is None:
            self._check_deadline()
        # Put off, so that all the requests of this turn of the loop are signed in a row, and then sent in a row.
        self._loop.call_soon(self._write, request)
        return self._answer

    def _write(self, request: bytes) -> None:
        if self._socket.is_closing():
            self.close(_StaleError())
        else:
            self._socket.write(request)

    def _check_deadline(self) -> None:
        """One timer serves all the exchanges that end before it does."""
        self._timer = None
        if self._answer and not self._answer.done():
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
        if self._answer and not self._answer.done():
            if error and not self.status:
                self._answer.set_exception(error)
            else:
                self._answer.set_result(None)

    def connection_lost(self, error: Exception | None) -> None:
        if self._answer:
            self.close(
                error
                if isinstance(error, ssl.SSLError)
                else ConnectionError()
                if self._received
                else _StaleError()
            )

    def data_received(self, data: bytes) -> None:
        if not self._answer or self._answer.done():
            return self.close()
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self.close(ConnectionError("the answer is not HTTP"))
        if not self._answer.done() and (
            len(self.body) >= MAX_REPLY_BYTES or self._received > _MAX_HEAD_BYTES
        ):
            self.close(ConnectionError("the answer's head is too long"))
        return None

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if not self.status and (status := self._parser.get_status_code()) >= 200:
            self.status = status

    def on_body(self, body: bytes) -> None:
        self.body += body[: MAX_REPLY_BYTES - len(self.body)]

    def on_message_complete(self) -> None:
        if self.status and self._answer and not self._answer.done():
            self.reusable = self._parser.should_keep_alive()
            self._answer.set_result(None)


class WebhookTransport(httpx.AsyncBaseTransport):
    """Sends to one origin. Requests carry the extensions `target` and `deadline`, the latter in monotonic time.

    Raises `BlockedError`, `ssl.SSLError`, `TimeoutError` or another `OSError`.
    """

    def __init__(self, guard: Guard, tls: ssl.SSLContext) -> None:
        self._guard = guard
        self._tls = tls
        self._idle: list[_Connection] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        head = b"\r\n".join(map(b": ".join, request.headers.raw))
        body = b"".join(cast(httpx.ByteStream, request.stream))
        message = b"%b %b HTTP/1.1\r\n%b\r\n\r\n%b" % (
            request.method.encode(),
            request.extensions["target"],
            head,
            body,
        )
        deadline = request.extensions["deadline"]
        while self._idle:
            connection = self._idle.pop()
            if connection.reusable:
                try:
                    return await self._exchange(connection, message, deadline)
                except _StaleError:
                    break  # closed while the request was on its way: not the receiver's verdict
        async with asyncio.timeout(deadline - time.monotonic()):
            connection = await self._connect(request.url)
        return await self._exchange(connection, message, deadline)

    async def _connect(self, url: httpx.URL) -> _Connection:
        secure = url.scheme == "https"
        *others, last = await self._guard.addresses(url)

        async def reach(address: object) -> _Connection:
            _, connection = await asyncio.get_running_loop().create_connection(
                _Connection,
                str(address),
                url.port or (443 if secure else 80),
                ssl=self._tls if secure else None,
                server_hostname=url.raw_host.decode() if secure else None,
            )
            return connection

        for address in others:
            try:
                return await asyncio.wait_for(reach(address), 3)
            except OSError as error:
                if isinstance(error, ssl.SSLError):
                    raise
        return await reach(last)

    async def _exchange(self, connection: _Connection, message: bytes, deadline: float) -> httpx.Response:
        try:
            await connection.send(message, deadline)
        finally:
            if connection.reusable:
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
            else:
                connection.close()
        return httpx.Response(
            connection.status, headers=connection.headers or None, stream=httpx.ByteStream(connection.body)
        )

    def close_idle(self, seconds: float = _MAX_IDLE_SECONDS) -> None:
        """Close the connections that have been unused for this long."""
        while self._idle and self._idle[0].idle_since <= time.monotonic() - seconds:
            self._idle.pop(0).close()
