"""The HTTP server of every role. The only module that touches uvicorn's internals."""

import asyncio
import contextlib
import socket
from collections.abc import Iterator
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pombo.errors import SetupError

_GRACE_SECONDS = 3
_MAX_SOCKET_FRAME_BYTES = 49_152
_STALLED_PEER_MS = 20_000


def listen(host: str, port: int) -> socket.socket:
    """Raises `SetupError`."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        raise SetupError(f"cannot listen on {host}:{port}: {error}") from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Closing a connection waits for its unsent data; this ends one whose peer has stopped reading.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALLED_PEER_MS)
    return listener


class _Outgoing:
    """Stands for a transport, and holds writes to the loop's next turn.

    Each write wakes the client, so an answer's head and body go as one, and many answers go in a row.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._held: list[bytes] = []
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._held:
            self._loop.call_soon(self.flush)
        self._held.append(data)

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.write(b"".join(held))

    def close(self) -> None:
        self.flush()
        self._transport.close()


class _Protocol(HttpToolsProtocol):
    """Only answers to a POST are held: streams watch their own transport."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._outgoing = _Outgoing(transport, self.loop)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if self.scope["method"] == "POST" and self.cycle:
            self.cycle.transport = cast(asyncio.Transport, self._outgoing)

    def shutdown(self) -> None:
        self._outgoing.flush()
        super().shutdown()


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """Wait without uvicorn's ten ticks a second."""
        await self.stop.wait()

    stop: asyncio.Event


async def serve(app: Any, listener: socket.socket, stop: asyncio.Event) -> None:
    """Serve an ASGI app until `stop`, then give the calls under way a moment to end."""
    server = _Server(
        uvicorn.Config(
            app,
            http=_Protocol,
            ws="websockets-sansio",
            ws_max_size=_MAX_SOCKET_FRAME_BYTES,
            ws_per_message_deflate=False,
            lifespan="off",
            log_config=None,
            access_log=False,  # it would show query strings, and so tickets
            proxy_headers=False,
            server_header=False,
            backlog=4096,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
    )
    server.stop = stop
    await server.serve([listener])
