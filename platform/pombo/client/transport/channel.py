"""One connection: opening it, and h11's events over it."""

import asyncio
import functools
import os
import selectors
import socket
import ssl
import time
from collections.abc import Mapping
from typing import cast

import aiohappyeyeballs
import h11

from ..compat import timeout
from .origin import Origin

_MAX_UNREAD_BYTES = 256 * 1024
_MAX_HEAD_BYTES = 100 * 1024
_KEEP_ALIVE_SECONDS = 5
_JUST_USED_SECONDS = 0.05
_NEXT_ADDRESS_SECONDS = 0.25


@functools.lru_cache(maxsize=4)
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    import certifi  # slow to load

    return ssl.create_default_context(cafile=file or (None if folder else certifi.where()), capath=folder)


def _tls() -> ssl.SSLContext:
    return _trusting(os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None)


async def _connect(server: Origin) -> socket.socket:
    place, kind = (server.host, server.port), socket.SOCK_STREAM
    try:
        addresses = socket.getaddrinfo(*place, type=kind, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        addresses = await asyncio.get_running_loop().getaddrinfo(*place, type=kind)
    return await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)


class Channel(asyncio.Protocol):
    """Its methods raise `OSError`, `asyncio.TimeoutError` or `h11.ProtocolError`."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self._http = h11.Connection(h11.CLIENT, _MAX_HEAD_BYTES)
        self._has_news = asyncio.Event()
        self._unread_bytes = 0
        self._has_ended = False
        self._failure: Exception | None = None
        self._idle_since = 0.0

    @classmethod
    async def open(cls, origin: Origin, proxy: Origin | None) -> "Channel":
        server = proxy or origin
        tls = _tls() if server.scheme == "https" else None
        transport, channel = await asyncio.get_running_loop().create_connection(
            cls, sock=await _connect(server), ssl=tls, server_hostname=server.host if tls else None
        )
        channel._transport = transport
        if proxy and origin.scheme == "https":
            try:
                await channel._tunnel(origin, proxy)
            except BaseException:
                channel.close()
                raise
        return channel

    async def _tunnel(self, origin: Origin, proxy: Origin) -> None:
        self.send("CONNECT", origin.authority, {"host": origin.authority, **proxy.proxy_headers()}, b"")
        if not 200 <= (status := (await self.read_head(None)).status_code) < 300:
            raise ConnectionError(f"the proxy {proxy.netloc} answered {status}")
        self._http = h11.Connection(h11.CLIENT, _MAX_HEAD_BYTES)
        loop = asyncio.get_running_loop()
        secured = await loop.start_tls(self._transport, self, _tls(), server_hostname=origin.host)
        self._transport = cast(asyncio.Transport, secured)

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data)
        self._has_news.set()
        self._unread_bytes += len(data)
        if self._unread_bytes > _MAX_UNREAD_BYTES:
            self._transport.pause_reading()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self._has_ended:
            self._has_ended, self._failure = True, exc
            self._has_news.set()

    def send(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> None:
        head = h11.Request(method=method, target=target, headers=list(headers.items()))
        events = (head, h11.Data(body), h11.EndOfMessage())
        if not self._transport.is_closing():  # else the read says why
            self._transport.write(b"".join([self._http.send(event) or b"" for event in events]))

    async def _next_event(self, timeout_seconds: float | None) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            if self._has_ended:
                if self._failure or self._http.their_state is not h11.SEND_BODY:
                    raise ConnectionError(self._failure or "the connection was closed")
                self._http.receive_data(b"")  # h11 knows whether a body may end so
                continue
            if self._unread_bytes > _MAX_UNREAD_BYTES:
                self._transport.resume_reading()
            self._unread_bytes = 0
            self._has_news.clear()
            async with timeout(timeout_seconds):
                await self._has_news.wait()
        return event

    async def read_head(self, timeout_seconds: float | None) -> h11.Response:
        while isinstance(event := await self._next_event(timeout_seconds), h11.InformationalResponse):
            pass
        return cast(h11.Response, event)

    async def read_some(self, timeout_seconds: float) -> bytes:
        """Empty at the body's end."""
        event = await self._next_event(timeout_seconds)
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    def finish(self) -> bool:
        """Whether it can carry another request. A server may answer before it has read the last."""
        is_done = self._http.our_state is self._http.their_state is h11.DONE
        if not is_done or self._has_ended or self._transport.get_write_buffer_size():
            return False
        if self._unread_bytes > _MAX_UNREAD_BYTES:
            self._transport.resume_reading()
        self._http.start_next_cycle()
        self._unread_bytes, self._idle_since = 0, time.monotonic()
        return not self._http.trailing_data[0]

    def is_fresh(self) -> bool:
        """Whether the server, as far as can be told, still waits for a request."""
        idle_seconds = time.monotonic() - self._idle_since
        if self._transport.is_closing() or self._unread_bytes or idle_seconds > _KEEP_ALIVE_SECONDS:
            return False
        if idle_seconds < _JUST_USED_SECONDS:
            return True
        with selectors.DefaultSelector() as selector:  # a loop that was blocked has not seen the server leave
            selector.register(self._transport.get_extra_info("socket").fileno(), selectors.EVENT_READ)
            return not selector.select(0)

    def close(self) -> None:
        self._transport.abort()
