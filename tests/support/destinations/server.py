"""What the suite of every kind of destination asks of that kind's server."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from pombo_cli.embedded.ports import HOST, free_port
from tests.support.stack import eventually

MAX_MESSAGE_BYTES = 20_000  # every server refuses a larger one


@dataclass
class Target:
    """A new queue or topic."""

    delivery: dict  # with its mode
    read: Callable  # async: the body of every message that has arrived so far, each key's in order

    async def envelopes(self, count=0):
        async def has_enough():
            bodies = await self.read()
            assert len(bodies) >= count, f"{len(bodies)} of {count} messages have arrived"
            return [bodies]

        [bodies] = await eventually(has_enough)
        return bodies

    async def event_ids(self, count=0):
        return [json.loads(body)["event_id"] for body in await self.envelopes(count)]


class Server:
    """Pombo reaches it only through `gate`."""

    mode: str
    gate: "Gate"
    secrets: tuple[str, ...]  # in every target's `delivery`, and never to be shown

    def __init__(self, folder):
        self.folder = folder

    def running(self):
        """An async context manager."""
        raise NotImplementedError

    async def new_target(self):
        raise NotImplementedError

    def with_wrong_credentials(self, target):
        """Fields to lay over its `delivery`."""
        raise NotImplementedError

    def with_missing_target(self, target):
        raise NotImplementedError

    def error(self, cause):
        return f"{self.mode}_{cause}"


class Gate:
    """A TCP proxy on loopback. While it is shut, its port refuses connections."""

    def __init__(self, target_port=None, host=HOST):
        self.host = host
        self.target_port = target_port
        self.port = free_port()
        self.connections = 0  # so far
        self.is_silent = False  # bytes vanish, and nobody is told
        self._writers = set()

    async def open(self):
        self._server = await asyncio.start_server(self._serve, self.host, self.port)
        return self

    async def shut(self, *error):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()

    __aenter__, __aexit__ = open, shut

    @contextlib.asynccontextmanager
    async def outage(self):
        await self.shut()
        try:
            yield
        finally:
            await self.open()

    @contextlib.contextmanager
    def silence(self):
        self.is_silent = True
        try:
            yield
        finally:
            self.is_silent = False

    async def _serve(self, reader, writer):
        self.connections += 1
        self._writers.add(writer)
        with contextlib.suppress(OSError), contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection(HOST, self.target_port)
            await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))
        self._writers.discard(writer)

    async def _carry(self, reader, writer):
        """A connection that has lost bytes carries no more."""
        has_lost = False
        with contextlib.suppress(OSError, RuntimeError), contextlib.closing(writer):
            while data := await reader.read(2**18):
                if not (has_lost := has_lost or self.is_silent):
                    writer.write(data)
                    await writer.drain()
