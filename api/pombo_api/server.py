"""`pombo api`."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from functools import cache, partial

from fastapi import FastAPI, Request, Response, WebSocket
from starlette.exceptions import HTTPException
from starlette.routing import compile_path
from starlette.types import Receive, Scope, Send

from pombo.errors import PomboError
from pombo.kafka import topics
from pombo.kafka.offsets import ConsumerOffsets
from pombo.kafka.producer import open_producer
from pombo.model import ids
from pombo.postgres.pool import open_database
from pombo.runtime import tracing
from pombo.runtime.ports import Address, Ports
from pombo.runtime.process import prepare_process
from pombo.runtime.tasks import background
from pombo.settings import Settings
from pombo_api.http import cors, wire
from pombo_api.openapi.document import document
from pombo_api.operations import Operation, answer, error_response
from pombo_api.routes import (
    admin,
    channels,
    console,
    customers,
    dead_letters,
    endpoints,
    erasures,
    events,
    probes,
    pull,
    sources,
    sse,
    subscriptions,
    support,
    types,
    websocket,
    workspace_settings,
)
from pombo_api.services import Services

log = logging.getLogger(__name__)

_BUSIEST = (events.publish, pull.pull, pull.ack)
OPERATIONS = [
    operation
    for module in (
        events,
        pull,
        subscriptions,
        endpoints,
        support,
        websocket,
        dead_letters,
        sse,
        customers,
        erasures,
        workspace_settings,
        sources,
        types,
        channels,
        admin,
        probes,
    )
    for operation in module.route.operations
]
_FOR_CUSTOMERS = [
    (compile_path(each.path)[0].fullmatch, each.method) for each in OPERATIONS if each.for_customers
]


def _unrouted(status: int, allowed: str = "") -> Response:
    wire.timer("unknown", "other", status).observe(0)
    if status == 405:
        return error_response(
            PomboError("method_not_allowed", f"use {allowed}"), ids.new_id("req"), {"allow": allowed}
        )
    return error_response(PomboError("not_found", "no such route: /docs lists them"), ids.new_id("req"))


async def _dispatch(services: Services, by_method: dict[str, Operation], request: Request) -> Response:
    return await answer(services, by_method["GET" if request.method == "HEAD" else request.method], request)


async def _dispatch_page(services: Services, operation: Operation, request: Request) -> Response:
    request.scope["query_string"] = b""  # links gain parameters on their way, such as utm_source
    return await answer(services, operation, request)


async def _refuse_request(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    if error.status_code == 405 and request.method == "OPTIONS":
        methods = [method for match, method in _FOR_CUSTOMERS if match(request.scope["path"])]
        if request.headers.get("access-control-request-method") in methods:
            wire.timer("unknown", "other", 204).observe(0)
            return cors.preflight(methods, ids.new_id("req"))
    return _unrouted(error.status_code, (error.headers or {}).get("Allow", "GET"))


async def _refuse_socket(socket: WebSocket) -> None:
    await socket.send_denial_response(_unrouted(404))


class _App(FastAPI):
    """Takes the busiest routes past FastAPI's middleware, which does nothing for them that `answer` does not."""

    def __init__(self, services: Services) -> None:
        super().__init__(title="Pombo", docs_url=None, redoc_url=None, redirect_slashes=False)
        self._services = services
        self._busiest = [
            (compile_path(each.path)[0].fullmatch, each) for each in OPERATIONS if each.handler in _BUSIEST
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        for match, operation in self._busiest:
            if scope.get("method") == operation.method and (found := match(scope["path"])):
                scope["path_params"] = found.groupdict()
                response = await answer(self._services, operation, Request(scope, receive))
                return await response(scope, receive, send)
        return await super().__call__(scope, receive, send)


def create_app(services: Services, has_metrics: bool) -> FastAPI:
    served = [each for each in OPERATIONS if has_metrics or each.handler is not probes.scrape]
    app = _App(services)
    app.openapi = cache(lambda: document(served))  # type: ignore[method-assign]
    app.add_exception_handler(HTTPException, _refuse_request)
    paths: defaultdict[str, dict[str, Operation]] = defaultdict(dict)
    for operation in served:
        paths[operation.path][operation.method] = operation
    for path, by_method in paths.items():
        app.add_route(path, partial(_dispatch, services, by_method), list(by_method), name=path)
    for page in console.route.operations:
        app.add_route(page.path, partial(_dispatch_page, services, page), [page.method], name=page.path)
    app.router.add_websocket_route(
        websocket.route.operations[0].path, partial(websocket.serve, services), name="socket"
    )
    app.router.add_websocket_route("/{path:path}", _refuse_socket)
    return app


async def serve_api(settings: Settings, address: Address) -> None:
    """Serve until SIGTERM or SIGINT. Raises `SetupError`."""
    stop = prepare_process()
    async with contextlib.aclosing(Ports(settings, address)) as ports:
        await _serve(settings, address, ports, stop)


async def _serve(settings: Settings, address: Address, ports: Ports, stop: asyncio.Event) -> None:
    await topics.check(settings)
    async with (
        tracing.exporting(),
        open_database(settings) as db,
        open_producer(settings) as producer,
        contextlib.aclosing(ConsumerOffsets(settings)) as consumer_offsets,
    ):
        services = Services(settings, db, producer, consumer_offsets, stop)
        await services.keys.learn_newest()
        await services.catalog.keep_fresh()
        app, read_metrics = (
            create_app(services, ports.main_has_metrics),
            partial(probes.read_metrics, services),
        )
        async with background(*services.loops()), ports.serving(app, read_metrics):
            log.info("the API listens on %s:%d", address.host, address.port)
            await stop.wait()
        await services.activity.flush()
