"""`/live`, `/health` and `/metrics`."""

import asyncio

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from pombo import metrics
from pombo.errors import PomboError
from pombo.runtime import probes
from pombo.runtime.probes import may_scrape
from pombo_api.http import wire
from pombo_api.operations import Call, Router
from pombo_api.services import Services

route = Router("probes")


@route("GET", "/live", "nothing", answer=dict[str, str])
async def live(call: Call) -> dict[str, str]:
    """200 for as long as the process runs, whatever is down."""
    return probes.LIVE


@route("GET", "/health", "nothing", answer=dict[str, str])
async def health(call: Call) -> Response:
    """The state of Kafka and Postgres: 200 if both are up, else 503."""
    kafka, postgres = await asyncio.gather(call.services.producer.is_up(), call.db.is_up())
    status, states = probes.health(kafka=kafka, postgres=postgres)
    return wire.json_response(states, status, None if status == 200 else {"retry-after": "1"})


async def read_metrics(services: Services) -> bytes:
    shared = await metrics.read(services.db, services.consumer_offsets, services.settings)
    # Thousands of subscriptions take a while to write out, and calls must not wait for that.
    text = await asyncio.to_thread(generate_latest, shared)
    return generate_latest() + text


@route("GET", "/metrics", "nothing", media_type="text/plain", errors="invalid_credentials")
async def scrape(call: Call) -> Response:
    """Prometheus metrics: this process's own, and those of the state that all processes share."""
    if not may_scrape(call.services.settings, call.request.headers.get("authorization", "")):
        raise PomboError("invalid_credentials", "send POMBO_METRICS_TOKEN as a bearer token")
    return Response(await read_metrics(call.services), media_type=CONTENT_TYPE_LATEST)
