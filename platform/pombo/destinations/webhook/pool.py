"""Connections that many subscriptions share, by origin."""

import ssl

import httpx

from pombo.destinations.guard import Guard
from pombo.destinations.webhook.proxy import Proxy
from pombo.destinations.webhook.transport import WebhookTransport

_MAX_ORIGINS = 1024


class TransportPool(httpx.AsyncBaseTransport):
    """A `WebhookTransport` for any origin. Only the origins that were used last keep their connections."""

    def __init__(self, guard: Guard, tls: ssl.SSLContext, proxy: Proxy | None = None) -> None:
        self._guard = guard
        self._tls = tls
        self._proxy = proxy
        self._transports: dict[tuple[str, str, int | None], WebhookTransport] = {}  # the last used comes last

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        origin = request.url.scheme, request.url.host, request.url.port
        transport = self._transports.pop(origin, None) or WebhookTransport(
            self._guard, self._tls, self._proxy
        )
        self._transports[origin] = transport
        if len(self._transports) > _MAX_ORIGINS:
            self._transports.pop(next(iter(self._transports))).close()
        return await transport.handle_async_request(request)

    def close_idle(self) -> None:
        for transport in self._transports.values():
            transport.close_idle()

    def close(self) -> None:
        while self._transports:
            self._transports.popitem()[1].close()
