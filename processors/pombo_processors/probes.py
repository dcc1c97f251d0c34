"""A processor's `/health` and `/metrics`."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from pombo.runtime.probes import health, may_scrape
from pombo_processors.consumer.stage import Services

_JSON = "application/json"


def asgi_app(services: Services, is_ready: Callable[[], bool]) -> Any:
    async def answer(path: str, authorization: str) -> tuple[int, str, bytes]:
        if path == "/health":
            kafka, postgres = await asyncio.gather(services.producer.is_up(), services.db.is_up())
            status, states = health(kafka=kafka, postgres=postgres, stages=is_ready())
            return status, _JSON, json.dumps(states).encode()
        if path != "/metrics":
            return 404, "text/plain", b"a processor serves only /health and /metrics\n"
        if not may_scrape(services.settings, authorization):
            return 401, "text/plain", b"send POMBO_METRICS_TOKEN as a bearer token\n"
        return 200, CONTENT_TYPE_LATEST, generate_latest()

    async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            authorization = dict(scope["headers"]).get(b"authorization", b"").decode("latin-1")
            status, content_type, body = await answer(scope["path"], authorization)
            headers = [(b"content-type", content_type.encode())]
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})

    return app
