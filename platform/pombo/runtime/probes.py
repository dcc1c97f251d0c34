"""What `/live`, `/health` and `/metrics` have in common in every role."""

import hmac
import json
from collections.abc import Awaitable, Callable
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from pombo.settings import Settings

App = Callable[[Any, Any, Any], Awaitable[None]]  # ASGI
Health = tuple[int, dict[str, str]]  # a status and a body
ReadMetrics = Callable[[], Awaitable[bytes]]

LIVE = {"status": "ok"}


def may_scrape(settings: Settings, authorization: str) -> bool:
    token = settings.metrics_token
    return token is None or hmac.compare_digest(
        authorization.encode(), f"Bearer {token.get_secret_value()}".encode()
    )


def health(**parts_up: bool) -> Health:
    healthy = all(parts_up.values())
    states = {part: "up" if is_up else "down" for part, is_up in parts_up.items()}
    return 200 if healthy else 503, {"status": "ok" if healthy else "unavailable", **states}


async def own_metrics() -> bytes:
    return generate_latest()


async def respond(send: Any, status: int, content_type: str, body: bytes) -> None:
    headers = [(b"content-type", content_type.encode())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def asgi_app(
    settings: Settings,
    read_health: Callable[[], Awaitable[Health]] | None = None,
    read_metrics: ReadMetrics | None = None,
) -> App:
    """For a port that serves nothing else: `/live`, and those of the other two that are given."""
    served = {"/live": True, "/health": read_health, "/metrics": read_metrics}
    paths = ", ".join(filter(served.get, served))

    async def answer(path: str, authorization: str) -> tuple[int, str, bytes]:
        if path == "/live":
            return 200, "application/json", json.dumps(LIVE).encode()
        if path == "/health" and read_health:
            status, states = await read_health()
            return status, "application/json", json.dumps(states).encode()
        if path != "/metrics" or not read_metrics:
            return 404, "text/plain", f"this port serves only {paths}\n".encode()
        if not may_scrape(settings, authorization):
            return 401, "text/plain", b"send POMBO_METRICS_TOKEN as a bearer token\n"
        return 200, CONTENT_TYPE_LATEST, await read_metrics()

    async def app(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            authorization = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
            await respond(send, *await answer(scope["path"], authorization))
        else:
            await send({"type": "websocket.close"})

    return app
