"""A role's main port and its port for metrics, which answer `/live` while the role is still connecting."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from pombo.errors import SetupError
from pombo.runtime import http, probes
from pombo.settings import Settings

log = logging.getLogger(__name__)


class Address(NamedTuple):
    host: str
    port: int | None
    metrics_port: int | None = None  # if there is one, `port` does not serve `/metrics`


class _Port:
    """Until it has its app, every request but `/live` waits."""

    def __init__(self, settings: Settings, listener: socket.socket, error_format: http.ErrorFormat) -> None:
        self._live = probes.asgi_app(settings)
        self._app: probes.App | None = None
        self._is_decided, self._stop = asyncio.Event(), asyncio.Event()
        self._server = asyncio.create_task(http.serve(self._answer, listener, self._stop, error_format))

    async def _answer(self, scope: Any, receive: Any, send: Any) -> None:
        if self._app is None:
            if scope["path"] == "/live":
                return await self._live(scope, receive, send)
            await self._is_decided.wait()
        if self._app is not None:
            return await self._app(scope, receive, send)
        if scope.get("method") == "GET" and scope["path"] != "/health":
            return http.hang_up(send)
        if scope["type"] == "http":
            return await probes.respond(send, 503, "text/plain", b"this process could not start\n")
        await send({"type": "websocket.close"})
        return None

    def open(self, app: probes.App) -> None:
        self._app = app
        self._is_decided.set()

    async def close(self) -> None:
        self._is_decided.set()
        self._stop.set()
        await self._server


class Ports:
    """Listens from its creation. Raises `SetupError`."""

    def __init__(
        self, settings: Settings, address: Address, error_format: http.ErrorFormat = http.json_error
    ) -> None:
        numbers = address.port, address.metrics_port
        if address.port is not None and address.port == address.metrics_port:
            raise SetupError("--metrics-port must differ from --port")
        main, metrics = (None if number is None else http.listen(address.host, number) for number in numbers)
        self._settings = settings
        self._metrics_listener = metrics or main
        self._main = main and _Port(settings, main, error_format)
        self._metrics = metrics and _Port(settings, metrics, http.text_error)
        self.main_has_metrics = metrics is None

    def _warn_if_open(self) -> None:
        if self._metrics_listener and self._settings.metrics_token is None:
            host, port, *_ = self._metrics_listener.getsockname()
            if not ipaddress.ip_address(host).is_loopback:
                log.warning(
                    "anyone who reaches %s:%d can read /metrics, whose labels may name workspaces; "
                    "set POMBO_METRICS_TOKEN%s",
                    host,
                    port,
                    ", and give them a port of their own with --metrics-port"
                    if self.main_has_metrics
                    else "",
                )

    @asynccontextmanager
    async def serving(self, app: probes.App, read_metrics: probes.ReadMetrics) -> AsyncIterator[None]:
        """Serve `app` on the main port for as long as the block runs, and then close both."""
        self._warn_if_open()
        if self._main:
            self._main.open(app)
        if self._metrics:
            self._metrics.open(probes.asgi_app(self._settings, read_metrics=read_metrics))
        try:
            yield
        finally:
            await self.aclose()

    async def aclose(self) -> None:
        """Gives the calls under way a moment to end."""
        await asyncio.gather(*(port.close() for port in (self._main, self._metrics) if port))
