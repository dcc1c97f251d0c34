"""An HTTP client that sends just the bytes that a test gives it."""

import asyncio
import json
from typing import NamedTuple

import httpx


class Answer(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes

    def json(self):
        return json.loads(self.body)


def head(path="/", *lines, length=None):
    """A GET, or a POST if it has a `length`, which may be "chunked"."""
    if length is not None:
        lines = (*lines, "transfer-encoding: chunked" if length == "chunked" else f"content-length: {length}")
    first = f"{'GET' if length is None else 'POST'} {path} HTTP/1.1"
    return "\r\n".join([first, "host: x", *lines, "", ""]).encode()


class RawClient:
    @classmethod
    async def open(cls, exits, url, *data):
        """Connects and sends `data`. The connection ends with `exits`."""
        self, url = cls(), httpx.URL(url)
        self.reader, self.writer = await asyncio.open_connection(url.host, url.port)
        exits.callback(self.writer.transport.abort)
        return await self.send(*data)

    async def send(self, *data):
        for piece in data:
            self.writer.write(piece)
            await self.writer.drain()
        return self

    async def answer(self, timeout=30):
        async with asyncio.timeout(timeout):
            first, *lines = (await self.reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
            headers = httpx.Headers([tuple(line.split(b": ", 1)) for line in lines])
            body = await self.reader.readexactly(int(headers.get("content-length", 0)))
        return Answer(int(first.split()[1]), headers, body)

    async def rest(self, timeout=30):
        """All that comes until the server closes the connection."""
        return await asyncio.wait_for(self.reader.read(), timeout)
