"""`pombo gateway`. It never opens a database connection."""

import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from pombo import kafka, serving, topics
from pombo.settings import Settings
from pombo_api import wire

log = logging.getLogger(__name__)


async def _health(producer: kafka.Producer, request: Request) -> Response:
    status, states = serving.health(kafka=await producer.is_up())
    return wire.json_response(states, status)


async def _metrics(settings: Settings, request: Request) -> Response:
    if not serving.may_scrape(settings, request.headers.get("authorization", "")):
        return PlainTextResponse("send POMBO_METRICS_TOKEN as a bearer token\n", 401)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


async def _answer(path: str, handler: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
    began = time.perf_counter()
    response = await handler(request)
    wire.timer(path, "GET", response.status_code).observe(time.perf_counter() - began)
    return response


async def serve_gateway(settings: Settings, host: str, port: int) -> None:
    """Serve until SIGTERM or SIGINT. Raises `SetupError`."""
    stop = serving.prepare_process()
    listener = serving.listen(host, port)
    await topics.check(settings)
    async with kafka.producer(settings) as producer:
        app = FastAPI(openapi_url=None, redirect_slashes=False)
        app.add_route("/health", partial(_answer, "/health", partial(_health, producer)), name="health")
        app.add_route("/metrics", partial(_answer, "/metrics", partial(_metrics, settings)), name="metrics")
        log.info("the gateway listens on %s:%d", host, port)
        await serving.serve(app, listener, stop)
