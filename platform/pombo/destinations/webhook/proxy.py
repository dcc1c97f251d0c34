"""The operator's forward proxy. It is given an address that the guard has approved, and never a name to resolve."""

import asyncio
import base64
import socket
from contextlib import suppress
from urllib.parse import unquote_to_bytes, urlsplit

from pombo.destinations.guard import Address, connect, resolve
from pombo.destinations.webhook.answer import AnswerReader
from pombo.errors import SetupError
from pombo.settings import Settings

_CONNECT_SECONDS = 3  # to the proxy, and through it while another address is left to try
_READ_BYTES = 4096


class ProxyError(Exception):
    """The fault is the proxy's, and not the receiver's. Its argument is the attempt's error."""


class Proxy:
    def __init__(self, host: str, port: int, credentials: bytes | None) -> None:
        self._host = host
        self._port = port
        self._sign_in = b""
        if credentials:
            self._sign_in = b"proxy-authorization: Basic %b\r\n" % base64.b64encode(credentials)

    async def connect(self, addresses: list[Address], port: int) -> tuple[Address, socket.socket]:
        """A tunnel to the first of these addresses that the proxy reaches. Raises `ProxyError` or `OSError`."""
        *others, last = addresses
        for address in others:
            with suppress(OSError):
                return address, await self._tunnel(address, port, _CONNECT_SECONDS)
        return last, await self._tunnel(last, port, None)

    async def _tunnel(self, address: Address, port: int, timeout_seconds: float | None) -> socket.socket:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                _, connected = await connect(await resolve(self._host), self._port)
        except OSError:
            raise ProxyError("webhook_proxy_unreachable") from None
        try:
            async with asyncio.timeout(timeout_seconds):
                status = await self._ask(connected, address, port)
            if status in (401, 407):  # tinyproxy gives the first for a wrong password
                raise ProxyError("webhook_proxy_credentials_refused")
            if status >= 500:
                raise ConnectionError("the proxy could not connect")
            if not 200 <= status < 300:
                raise ProxyError("webhook_proxy_forbidden")
        except BaseException:
            connected.close()
            raise
        return connected

    async def _ask(self, connected: socket.socket, address: Address, port: int) -> int:
        """The status of its answer. Nothing of the receiver's is read with it, since a receiver never speaks first."""
        loop, answer = asyncio.get_running_loop(), AnswerReader()
        target = (f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}").encode()
        with suppress(OSError):
            await loop.sock_sendall(
                connected, b"CONNECT %b HTTP/1.1\r\nhost: %b\r\n%b\r\n" % (target, target, self._sign_in)
            )
            while data := await loop.sock_recv(connected, _READ_BYTES):
                answer.feed(data)
                if answer.status:
                    return answer.status
        raise ProxyError("webhook_proxy_unreachable")


def proxy_of(settings: Settings) -> Proxy | None:
    """Raises `SetupError`, which does not quote the URL."""
    if settings.webhook_proxy is None:
        return None
    with suppress(ValueError):
        url = urlsplit(settings.webhook_proxy.get_secret_value().strip())
        if (
            url.scheme == "http"
            and url.hostname
            and url.path in ("", "/")
            and not (url.query or url.fragment)
        ):
            credentials = unquote_to_bytes(f"{url.username}:{url.password or ''}") if url.username else None
            return Proxy(url.hostname.encode("idna").decode(), url.port or 80, credentials)
    raise SetupError(
        "POMBO_WEBHOOK_PROXY must be http://host:port or http://user:password@host:port; "
        "percent-encode any /, ?, # or % in the user and the password"
    )
