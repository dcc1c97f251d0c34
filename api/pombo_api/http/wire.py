"""Bodies in, JSON out, and the time that it took: what the API and the gateway do alike."""

from collections.abc import Mapping
from functools import cache

import msgspec
from fastapi import Request, Response
from prometheus_client import Histogram
from starlette.requests import HTTPConnection

from pombo.errors import PomboError
from pombo.model.traces import parse_traceparent
from pombo.runtime import http

MAX_BODY_BYTES = 5 * 1024 * 1024

_DURATION = Histogram(
    "pombo_http_request_duration_seconds",
    "From a request's start to its answer's.",
    ["route", "method", "status"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 20),
)
_encode = msgspec.json.Encoder().encode


@cache
def timer(route: str, method: str, status: int) -> Histogram:
    """`route` and `method` must come from the route table, never from the request."""
    return _DURATION.labels(route, method, status)


def header(connection: HTTPConnection, name: bytes) -> str | None:
    """By its name in lower case. Starlette's `headers` takes several times as long, which shows in a small call."""
    for present, value in connection.scope["headers"]:
        if present == name:
            return str(value, "latin-1")
    return None


def traceparent(connection: HTTPConnection) -> str | None:
    """None if the header is missing, malformed or given twice."""
    values = [value for name, value in connection.scope["headers"] if name == b"traceparent"]
    return parse_traceparent(str(values[0], "latin-1")) if len(values) == 1 else None


def _too_large() -> PomboError:
    return PomboError(
        "payload_too_large", f"a body may have at most {MAX_BODY_BYTES} bytes: send less at once"
    )


async def read_body(request: Request) -> bytes:
    """Raises `payload_too_large` as soon as that is known, and `invalid_body` if the client goes away.

    Raises what the server refuses the rest of a body with, too: it was too slow, or there was no room for it.
    """
    if int(header(request, b"content-length") or 0) > MAX_BODY_BYTES:
        raise _too_large()
    earlier = bytearray()
    try:
        while (message := await request.receive())["type"] == "http.request":
            piece: bytes = message.get("body", b"")
            if len(earlier) + len(piece) > MAX_BODY_BYTES:
                raise _too_large()
            if not message.get("more_body"):
                return b"".join((earlier, piece)) if earlier else piece
            earlier += piece
            http.check_body(request.scope)
        raise PomboError("invalid_body", "the connection closed before the body's end")
    finally:
        earlier.clear()  # an error keeps this frame alive


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encode(value), status, headers, "application/json")
