"""The HTTP server of every role. The only module that touches uvicorn's internals."""

import asyncio
import contextlib
import json
import math
import re
import socket
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from email.utils import formatdate
from functools import partial
from http import HTTPStatus
from typing import Any, cast

import uvicorn
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT, FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from pombo.errors import PomboError, SetupError, UnavailableError
from pombo.model import ids
from pombo.runtime.http_limits import ANSWERING, BODY, HEAD, IDLE, Inflow, Inflows, Limits
from pombo.runtime.tasks import background

_GRACE_SECONDS = 3
_MAX_SOCKET_FRAME_BYTES = 49_152
_STALLED_PEER_MS = 20_000
_OTHER_UPGRADE = re.compile(rb"(?<=\n)upgrade:(?![^\n]*websocket)[^\n]*\n", re.IGNORECASE)

# The headers and body that refuse a request which no app has seen.
ErrorFormat = Callable[[PomboError], tuple[dict[str, str], bytes]]


def json_error(error: PomboError) -> tuple[dict[str, str], bytes]:
    request_id = ids.new_id("req")
    body = {"error": {"code": error.code, "message": error.message, "request_id": request_id}}
    return {"content-type": "application/json", "x-request-id": request_id}, json.dumps(body).encode()


def text_error(error: PomboError) -> tuple[dict[str, str], bytes]:
    return {"content-type": "text/plain; charset=utf-8"}, f"{error.message}\n".encode()


def transport_of(scope: Mapping[str, Any]) -> asyncio.Transport:
    """The connection of a request or a WebSocket."""
    return cast(asyncio.Transport, scope["state"]["transport"])


def check_body(scope: Mapping[str, Any]) -> None:
    """Call before waiting for more of a body. Raises the `PomboError` for which no more of it will be read."""
    if "refusal" in scope["state"]:
        raise scope["state"].pop("refusal")


def hang_up(send: Any) -> None:
    """In place of a 503 to what may be a stream: `EventSource` tries again after a hang-up, and after no status."""
    cycle = send.__self__
    cycle.disconnected = True
    cycle.transport.close()


def listen(host: str, port: int) -> socket.socket:
    """Raises `SetupError`."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        raise SetupError(f"cannot listen on {host}:{port}: {error}") from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Closing a connection waits for its unsent data; this ends one whose peer has stopped reading.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALLED_PEER_MS)
    return listener


class _Outgoing:
    """Stands for a transport, and holds writes to the loop's next turn.

    Each write wakes the client, so an answer's head and body go as one, and many answers go in a row.
    """

    def __init__(self, transport: asyncio.Transport, inflow: Inflow, linger_seconds: float) -> None:
        self._transport = transport
        self._inflow = inflow
        self._linger_seconds = linger_seconds
        self._loop = asyncio.get_running_loop()
        self._held: list[bytes] = []
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if not self._held:
            self._loop.call_soon(self.flush)
        self._held.append(data)

    def flush(self) -> None:
        held, self._held = self._held, []
        if held and not self.is_closing():
            self._transport.write(b"".join(held))

    def close(self) -> None:
        """Closing on a client that is still sending would reset the connection, and cost it the answer."""
        self.flush()
        inflow = self._inflow
        if self.is_closing() or (inflow.phase in (IDLE, ANSWERING) and not inflow.unparsed):
            self._transport.close()
        else:
            inflow.stop(self._linger_seconds)
            with contextlib.suppress(OSError):
                self._transport.write_eof()


class _Flow(FlowControl):
    """Reads no further while a pipelining client is far ahead of its answers."""

    def __init__(self, transport: asyncio.Transport, inflow: Inflow) -> None:
        super().__init__(transport)
        self._inflow = inflow

    def resume_reading(self) -> None:
        if self.read_paused and len(self._inflow.unparsed) <= HIGH_WATER_LIMIT:
            super().resume_reading()


class _Protocol(HttpToolsProtocol):
    """Gives uvicorn one request at a time, within the limits. The `on_*` methods are callbacks."""

    def __init__(self, inflows: Inflows, error_format: ErrorFormat, **options: Any) -> None:
        super().__init__(**options)
        self._inflows = inflows
        self._error_format = error_format
        self._parse_is_due = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"transport": transport}
        self._inflow = Inflow(self._inflows, self._end)
        self._outgoing = _Outgoing(transport, self._inflow, self._inflows.limits.linger_seconds)
        self.flow = _Flow(transport, self._inflow)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inflow.close()
        self._drop_body()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._inflow.may_skip(data) and data.find(b"pgrade:") < 0:
            return super().data_received(data)
        self._inflow.receive(data)
        if not self._parse_is_due:
            self._parse()
        if self._inflow.unparsed or self.flow.read_paused:
            self._pace_reading()
        return None

    def _parse(self) -> None:
        inflow = self._inflow
        try:
            while inflow.unparsed and inflow.phase is not ANSWERING:
                piece, was_chunked = inflow.next_piece(), inflow.chunked
                if inflow.phase is HEAD and piece.find(b"pgrade:") >= 0:
                    # Java's client offers HTTP/2 in this way, and the parser would then skip the request's body.
                    piece = bytearray(_OTHER_UPGRADE.sub(b"", piece))
                super().data_received(piece)  # type: ignore[arg-type]
                if self.transport.is_closing() or self.transport.get_protocol() is not self:
                    inflow.close()
                elif (
                    was_chunked and inflow.unparsed
                ):  # tiny chunks are slow to parse: let other work go first
                    self._parse_is_due = True
                    self.loop.call_soon(self._parse_more)
                    break
        except PomboError as error:
            self._end(error)

    def _parse_more(self) -> None:
        self._parse_is_due = False
        self._parse()
        self._pace_reading()

    def _pace_reading(self) -> None:
        if len(self._inflow.unparsed) > HIGH_WATER_LIMIT:
            self.flow.pause_reading()
        elif self.flow.read_paused and not (self.cycle and len(self.cycle.body) > HIGH_WATER_LIMIT):
            self.flow.resume_reading()

    def on_headers_complete(self) -> None:
        fields = dict(self.headers)
        body_bytes, chunked = int(fields.get(b"content-length", 0)), b"transfer-encoding" in fields
        if (body_bytes or chunked) and self.parser.should_upgrade():
            raise ValueError("the parser would take the body for the next request")  # uvicorn answers 400
        before = self.cycle
        super().on_headers_complete()
        self._inflow.head_ended(body_bytes, chunked)
        # Other answers are not held: streams watch their own transport.
        if self.cycle is not before and (body_bytes or chunked or self.scope["method"] == "POST"):
            self.cycle.transport = cast(asyncio.Transport, self._outgoing)
        if chunked:
            self.headers = cast(Any, deque(maxlen=0))  # or uvicorn would add the trailers to the headers

    def on_body(self, body: bytes) -> None:
        self._inflow.body_parsed(len(body))
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._inflow.request_ended()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        """Leaves out uvicorn's own, whose queue of requests stays empty and whose idle timer `Inflow` replaces."""
        self.cycle.body.clear()
        self._inflow.answer_ended()
        if self._inflow.unparsed and not self._parse_is_due and not self.transport.is_closing():
            self._parse_more()
        elif self.flow.read_paused:
            self.flow.resume_reading()

    def _drop_body(self) -> None:
        if self.cycle:
            self.cycle.body.clear()

    def _end(self, error: PomboError | None) -> None:
        inflow, limits = self._inflow, self._inflows.limits
        if error is None or self.transport.is_closing():
            inflow.close()
            self._outgoing.flush()
            return self.transport.close()
        if inflow.phase in (IDLE, HEAD):
            self._outgoing.write(self._refusal(error))
        if inflow.phase is ANSWERING:  # only the requests behind this one are dropped
            inflow.stop(math.inf)
            self.cycle.keep_alive = False
        elif inflow.phase is BODY and not inflow.answered:  # the app has seen the request, and so answers it
            inflow.stop(limits.body_seconds)
            self._drop_body()
            self.scope["state"]["refusal"] = error
            self.cycle.keep_alive = False
            self.cycle.message_event.set()
        else:
            inflow.stop(limits.linger_seconds)
            self._outgoing.close()
        return self.flow.resume_reading()

    def _refusal(self, error: PomboError) -> bytes:
        headers, body = self._error_format(error)
        headers |= {"date": formatdate(usegmt=True), "content-length": str(len(body)), "connection": "close"}
        if error.status == 503:
            headers["retry-after"] = "1"
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\n{lines}\r\n".encode() + body

    def shutdown(self) -> None:
        self._outgoing.flush()
        super().shutdown()


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """Wait without uvicorn's ten ticks a second."""
        await self.stop.wait()

    stop: asyncio.Event


async def _tick(server: _Server, inflows: Inflows) -> None:
    while True:
        # In place, because each request keeps the list from its start, and a long poll answers much later.
        server.server_state.default_headers[:] = [(b"date", formatdate(usegmt=True).encode())]
        inflows.expire()
        await asyncio.sleep(inflows.limits.check_seconds)


async def _answer(app: Any, error_format: ErrorFormat, scope: Any, receive: Any, send: Any) -> None:
    """A call that outlasts the grace is cancelled. uvicorn would answer it with a bare 500, which few clients try again."""
    try:
        await app(scope, receive, send)
    except asyncio.CancelledError:
        if scope["type"] != "http" or send.__self__.response_started:
            raise
        if scope["method"] == "GET":
            return hang_up(send)
        headers, body = error_format(UnavailableError("this process is stopping; try again"))
        headers |= {"content-length": str(len(body)), "retry-after": "1"}
        fields = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": 503, "headers": fields})
        await send({"type": "http.response.body", "body": body})


async def serve(
    app: Any,
    listener: socket.socket,
    stop: asyncio.Event,
    error_format: ErrorFormat = json_error,
    limits: Limits = Limits(),  # noqa: B008 - it is frozen
) -> None:
    """Serve an ASGI app until `stop`, then give the calls under way a moment to end."""
    inflows = Inflows(limits)
    server = _Server(
        uvicorn.Config(
            partial(_answer, app, error_format),
            http=cast(Any, partial(_Protocol, inflows, error_format)),
            ws="websockets-sansio",
            ws_max_size=_MAX_SOCKET_FRAME_BYTES,
            ws_per_message_deflate=False,
            interface="asgi3",
            lifespan="off",
            log_config=None,
            access_log=False,  # it would show query strings, and so tickets
            proxy_headers=False,
            server_header=False,
            backlog=4096,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
    )
    server.stop = stop
    async with background(_tick(server, inflows)):
        await server.serve([listener])
