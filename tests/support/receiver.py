"""A webhook receiver on loopback that records each request and answers as the test says."""

import asyncio
import contextlib
import inspect
import json
import time
from dataclasses import dataclass, field

import httpx

from tests.support.stack import eventually


@dataclass
class Request:
    method: str
    target: str  # path and query, as sent
    headers: httpx.Headers
    body: bytes
    at: float  # time.monotonic()
    writer: asyncio.StreamWriter = field(repr=False)

    def json(self):
        return json.loads(self.body)

    @property
    def event_id(self):
        return self.headers["x-event-id"]


@dataclass
class Reply:
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    delay_seconds: float = 0

    def encode(self):
        headers = {"content-length": len(self.body), **self.headers}
        lines = [f"HTTP/1.1 {self.status} Reply", *(f"{name}: {value}" for name, value in headers.items())]
        return "\r\n".join([*lines, "", ""]).encode("latin-1") + self.body


async def hang(request):
    """An answer that never comes."""
    await asyncio.Event().wait()


class Receiver:
    """Requests get the answers in `script`, one each, and after those `answer`. Both may be changed.

    An answer is a status, a `Reply`, or a function of the request, perhaps async, that returns one. A
    function may instead write bytes to `request.writer` and return None, which closes the connection.
    """

    def __init__(self, *script, answer=200, tls=None, host="127.0.0.1", port=0):
        self.script = list(script)
        self.answer = answer
        self.requests = []
        self.connections = 0
        self.in_flight = 0
        self.max_in_flight = 0
        self.host = host
        self.port = port
        self._tls = tls
        self._tasks = set()

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://{self.host}:{self.port}/hook"

    @property
    def event_ids(self):
        return [request.event_id for request in self.requests]

    async def start(self):
        """After `stop`, it listens on the same port again."""
        self._server = await asyncio.start_server(
            self._serve, self.host, self.port, ssl=self._tls, backlog=1024
        )
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def stop(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    __aenter__ = start

    async def __aexit__(self, *error):
        await self.stop()

    async def wait_for(self, count=1, timeout=30):
        """All the requests so far, once there are at least `count`."""

        def has_enough():
            assert len(self.requests) >= count, f"received {len(self.requests)} of {count} requests"
            return list(self.requests)

        return await eventually(has_enough, timeout, interval=0.01)

    async def _serve(self, reader, writer):
        self.connections += 1
        self._tasks.add(asyncio.current_task())
        with contextlib.suppress(asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            try:
                while reply := await self._reply_to(await self._read(reader, writer)):
                    writer.write(reply.encode())
                    await writer.drain()
            finally:
                self._tasks.discard(asyncio.current_task())
                writer.close()

    async def _read(self, reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
        method, target, _ = first.decode().split(" ")
        headers = httpx.Headers([tuple(part.strip() for part in line.split(b":", 1)) for line in lines])
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        return Request(method, target, headers, body, time.monotonic(), writer)

    async def _reply_to(self, request):
        self.requests.append(request)
        self.in_flight += 1
        self.max_in_flight = max(self.max_in_flight, self.in_flight)
        try:
            answer = self.script.pop(0) if self.script else self.answer
            if callable(answer):
                answer = answer(request)
            if inspect.isawaitable(answer):
                answer = await answer
            if isinstance(answer, int):
                answer = Reply(answer)
            if answer and answer.delay_seconds:
                await asyncio.sleep(answer.delay_seconds)
            return answer
        finally:
            self.in_flight -= 1
