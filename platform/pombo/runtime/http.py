"""What every role's process does alike: stop on a signal, run loops beside its work, and serve HTTP."""

import asyncio
import contextlib
import gc
import hmac
import resource
import signal
import socket
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pombo.errors import SetupError
from pombo.settings import Settings

_GRACE_SECONDS = 3
_MAX_SOCKET_FRAME_BYTES = 49_152
_STALLED_PEER_MS = 20_000


def prepare_process() -> asyncio.Event:
    """Returns an event that SIGTERM and SIGINT set."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A batch is thousands of short-lived objects; at the default threshold each would set off collections.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def wait(event: asyncio.Event, seconds: float | None) -> None:
    """Until the event is set, or the time is up."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


@contextlib.asynccontextmanager
async def beside(*loops: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run loops for as long as the block does. If one raises, the block is cancelled and raises that error."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(loop) for loop in loops]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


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


def may_scrape(settings: Settings, authorization: str) -> bool:
    token = settings.metrics_token
    return token is None or hmac.compare_digest(
        authorization.encode(), f"Bearer {token.get_secret_value()}".encode()
    )


def health(**parts_up: bool) -> tuple[int, dict[str, str]]:
    """The status and body of `/health`."""
    healthy = all(parts_up.values())
    states = {part: "up" if is_up else "down" for part, is_up in parts_up.items()}
    return 200 if healthy else 503, {"status": "ok" if healthy else "unavailable", **states}
