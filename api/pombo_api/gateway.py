"""`pombo gateway`: providers' webhooks, checked and written to Kafka.

It never opens a database connection: a slow database must not make a provider give up on us.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from pombo.errors import PomboError, UnavailableError
from pombo.kafka import topics
from pombo.kafka.producer import Producer, open_producer
from pombo.runtime import http
from pombo.runtime.failures import warn_throttled
from pombo.runtime.probes import health, may_scrape
from pombo.runtime.process import prepare_process
from pombo.settings import Settings
from pombo.sources import ingest, providers
from pombo.sources.providers.interface import GreetingProvider, Provider, Secrets
from pombo_api.http import wire

log = logging.getLogger(__name__)

Handler = Callable[[Request], Awaitable[Response]]


async def _receive(producer: Producer, provider: Provider, secrets: Secrets, request: Request) -> Response:
    body = await wire.read_body(request)
    if not provider.check(secrets, request.headers, body):
        return PlainTextResponse("the signature or token is wrong or missing\n", 401)
    try:
        await ingest.accept(producer, provider, request.headers, body)
    except UnavailableError as error:
        warn_throttled(error)
        raise
    except PomboError as error:
        log.warning("refused an authentic request of %s: %s", provider.name, error.message)
        raise
    return PlainTextResponse("ok\n")


async def _greet(provider: GreetingProvider, secrets: Secrets, request: Request) -> Response:
    answer = provider.greet(secrets, request.query_params)
    if answer is None:
        return PlainTextResponse("the token is wrong or missing\n", 403)
    return PlainTextResponse(answer, headers={"x-content-type-options": "nosniff"})


async def _health(producer: Producer, request: Request) -> Response:
    status, states = health(kafka=await producer.is_up())
    return wire.json_response(states, status, None if status == 200 else {"retry-after": "1"})


async def _metrics(settings: Settings, request: Request) -> Response:
    if not may_scrape(settings, request.headers.get("authorization", "")):
        return PlainTextResponse("send POMBO_METRICS_TOKEN as a bearer token\n", 401)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


async def _answer(path: str, handlers: Mapping[str, Handler], request: Request) -> Response:
    began = time.perf_counter()
    method = "GET" if request.method == "HEAD" else request.method
    try:
        response = await handlers[method](request)
    except PomboError as error:
        headers = {"retry-after": "1"} if error.status == 503 else None
        response = PlainTextResponse(error.message + "\n", error.status, headers)
    wire.timer(path, method, response.status_code).observe(time.perf_counter() - began)
    return response


async def _unrouted(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    wire.timer("unknown", "other", error.status_code).observe(0)
    return PlainTextResponse(error.detail.lower() + "\n", error.status_code, error.headers)


def create_app(settings: Settings, producer: Producer, served: Mapping[Provider, Secrets]) -> FastAPI:
    routes: dict[str, dict[str, Handler]] = {}
    for provider, secrets in served.items():
        routes[provider.path] = {"POST": partial(_receive, producer, provider, secrets)}
        if isinstance(provider, GreetingProvider):
            routes[provider.path]["GET"] = partial(_greet, provider, secrets)
    routes["/health"] = {"GET": partial(_health, producer)}
    routes["/metrics"] = {"GET": partial(_metrics, settings)}

    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_exception_handler(HTTPException, _unrouted)
    for path, handlers in routes.items():
        app.add_route(path, partial(_answer, path, handlers), list(handlers), name=path)
    return app


async def serve_gateway(settings: Settings, host: str, port: int) -> None:
    """Serve until SIGTERM or SIGINT. Raises `SetupError`."""
    served = providers.served(settings)
    stop = prepare_process()
    listener = http.listen(host, port)
    await topics.check(settings)
    async with open_producer(settings) as producer:
        names = ", ".join(provider.name for provider in served)
        log.info("the gateway listens on %s:%d for %s", host, port, names)
        await http.serve(create_app(settings, producer, served), listener, stop, http.text_error)
