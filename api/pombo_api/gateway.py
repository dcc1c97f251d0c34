"""`pombo gateway`: the webhooks of providers and sources, checked and written to Kafka.

It never opens a database connection: a slow database must not make a provider give up on us.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from pombo.errors import PomboError, UnavailableError
from pombo.kafka import topics
from pombo.kafka.producer import Producer, open_producer
from pombo.runtime import http
from pombo.runtime.failures import warn_throttled
from pombo.runtime.ports import Address, Ports
from pombo.runtime.probes import LIVE, health, may_scrape, own_metrics
from pombo.runtime.process import prepare_process
from pombo.runtime.tasks import background, wait_until_set
from pombo.settings import Settings
from pombo.sources import ingest, providers, registry
from pombo.sources.providers.interface import GreetingProvider, Provider, Secrets
from pombo.sources.receiver import Receiver
from pombo_api.http import wire

log = logging.getLogger(__name__)

Handler = Callable[[Request], Awaitable[Response]]

_SOURCE_ROUTE = registry.PATH + "{token}"
_DIRECTORY_SECONDS = 5  # past this wait for the sources, the providers are served without them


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


async def _receive_for_source(receiver: Receiver, request: Request) -> Response:
    scope, body = request.scope, await wire.read_body(request)
    token = scope["path"].removeprefix(registry.PATH)
    try:
        answer = await receiver.receive(token, dict(scope["headers"]), scope["query_string"], body)
    except UnavailableError as error:
        warn_throttled(error)
        raise
    return PlainTextResponse(answer)


async def _greet(provider: GreetingProvider, secrets: Secrets, request: Request) -> Response:
    answer = provider.greet(secrets, request.query_params)
    if answer is None:
        return PlainTextResponse("the token is wrong or missing\n", 403)
    return PlainTextResponse(answer, headers={"x-content-type-options": "nosniff"})


async def _live(request: Request) -> Response:
    return wire.json_response(LIVE)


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


class _App(FastAPI):
    """Takes sources' requests past FastAPI's middleware, which does nothing for them."""

    def __init__(self, source_handlers: Mapping[str, Handler]) -> None:
        super().__init__(openapi_url=None, redirect_slashes=False)
        self._source_handlers = source_handlers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and scope["path"].startswith(registry.PATH):
            response = await _answer(_SOURCE_ROUTE, self._source_handlers, Request(scope, receive))
            return await response(scope, receive, send)
        return await super().__call__(scope, receive, send)


def create_app(
    settings: Settings,
    producer: Producer,
    served: Mapping[Provider, Secrets],
    receiver: Receiver,
    has_metrics: bool,
) -> FastAPI:
    routes: dict[str, dict[str, Handler]] = {_SOURCE_ROUTE: {"POST": partial(_receive_for_source, receiver)}}
    for provider, secrets in served.items():
        routes[provider.path] = {"POST": partial(_receive, producer, provider, secrets)}
        if isinstance(provider, GreetingProvider):
            routes[provider.path]["GET"] = partial(_greet, provider, secrets)
    routes["/live"] = {"GET": _live}
    routes["/health"] = {"GET": partial(_health, producer)}
    if has_metrics:
        routes["/metrics"] = {"GET": partial(_metrics, settings)}

    app = _App(routes[_SOURCE_ROUTE])
    app.add_exception_handler(HTTPException, _unrouted)
    for path, handlers in routes.items():
        app.add_route(path, partial(_answer, path, handlers), list(handlers), name=path)
    return app


async def serve_gateway(settings: Settings, address: Address) -> None:
    """Serve until SIGTERM or SIGINT. Raises `SetupError`."""
    served = providers.served(settings)
    stop = prepare_process()
    async with contextlib.aclosing(Ports(settings, address, http.text_error)) as ports:
        await _serve(settings, served, address, ports, stop)


async def _serve(
    settings: Settings,
    served: Mapping[Provider, Secrets],
    address: Address,
    ports: Ports,
    stop: asyncio.Event,
) -> None:
    await topics.check(settings)
    async with open_producer(settings) as producer:
        receiver = Receiver(settings, producer)
        async with background(receiver.follow_directory(), receiver.writer.keep_reporting()):
            await wait_until_set(receiver.has_directory, _DIRECTORY_SECONDS)
            names = ", ".join([*(provider.name for provider in served), "sources"])
            app = create_app(settings, producer, served, receiver, ports.main_has_metrics)
            async with ports.serving(app, own_metrics):
                log.info("the gateway listens on %s:%d for %s", address.host, address.port, names)
                await stop.wait()
        await receiver.writer.report_refusals()
