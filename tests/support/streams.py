"""Clients for the two live streams, and further API processes to open them on."""

import asyncio
import contextlib
import json
import socket
from urllib.parse import urlsplit

import psutil
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.stack import eventually
from tests.support.tenant import expect


@pytest.fixture
def new_api(pombo, exits):
    """`await new_api(POMBO_X=...)`: one more API on the shared Pombo, which this test may stop."""

    async def new_api(**variables):
        role = pombo.add("api", **variables)
        exits.callback(pombo.roles.remove, role)
        exits.push_async_callback(role.kill)
        await role.start()
        return role

    return new_api


def on(api, url):
    """The same URL at another API process."""
    return urlsplit(url)._replace(netloc=f"127.0.0.1:{api.port}").geturl()


def error_of(response):
    """The status and code of a refusal, which must have the usual body."""
    error = response.json()["error"]
    assert error["message"] and error["request_id"] == response.headers["x-request-id"]
    return response.status_code, error["code"]


async def ticket_url(tenant, **fields):
    return expect(await tenant.http.post("/tickets", json=fields), 201)["url"]


class EventStream:
    """Reads Server-Sent Events as their standard says. `blocks` holds the fields of each; "" names a comment."""

    def __init__(self):
        self.blocks = []
        self.closed = False

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, tenant, url, last_event_id=None, accept="*/*"):
        headers = {"accept": accept} | ({"last-event-id": last_event_id} if last_event_id else {})
        request = tenant.http.build_request("GET", url, headers=headers, timeout=None)
        del request.headers["authorization"]
        stream = cls()
        async with contextlib.aclosing(await tenant.http.send(request, stream=True)) as stream.response:
            assert stream.response.status_code == 200, await stream.response.aread()
            reader = asyncio.create_task(stream._read())
            try:
                await eventually(lambda: stream.blocks, interval=0.005)
                yield stream
            finally:
                reader.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await reader

    async def _read(self):
        rest, block = b"", {}
        async for chunk in self.response.aiter_raw():
            assert b"\r" not in chunk
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                if line:
                    name, _, value = line.decode().partition(":")
                    assert name not in block
                    block[name] = value.removeprefix(" ")
                else:
                    self.blocks.append(block)
                    block = {}
        self.closed = True

    @property
    def last_event_id(self):
        return next(block["id"] for block in reversed(self.blocks) if "id" in block)

    @property
    def ids(self):
        return [block["id"] for block in self.blocks if block.get("event") == "event"]

    async def wait_for(self, count):
        """The ids so far, once there are at least `count`."""
        await eventually(lambda: len(self.ids) >= count, interval=0.01)
        return self.ids


def socket_url(tenant, subscription):
    return f"ws{tenant.url.removeprefix('http')}{tenant.path(subscription)}/stream"


def open_socket(tenant, subscription, *, url=None, key=None, **options):
    defaults = {"subprotocols": ["inovacc.v1", f"bearer.{key or tenant.key}"], "proxy": None}
    return connect(url or socket_url(tenant, subscription), **{**defaults, **options})


async def frames(websocket, count, timeout=30):
    async with asyncio.timeout(timeout):
        return [json.loads(await websocket.recv()) for _ in range(count)]


async def close_of(websocket, timeout=30):
    """The code and reason with which the server closes."""
    with pytest.raises(ConnectionClosed) as closed:
        async with asyncio.timeout(timeout):
            while True:
                await websocket.recv()
    return closed.value.rcvd.code, closed.value.rcvd.reason


async def handshake_refusal(opening):
    with pytest.raises(InvalidStatus) as refused:
        await opening
    response = refused.value.response
    error = json.loads(response.body)["error"]
    assert response.headers["content-type"] == "application/json"
    assert error["message"] and error["request_id"] == response.headers["x-request-id"]
    return response.status_code, error["code"]


@contextlib.asynccontextmanager
async def unread_stream(url, key=None):
    """A stream whose client reads the status line and no more. A `ws:` URL takes a key."""
    parts, loop = urlsplit(url), asyncio.get_running_loop()
    lines = [f"GET {parts._replace(scheme='', netloc='').geturl()} HTTP/1.1", f"host: {parts.netloc}"]
    if key:
        lines += ["connection: upgrade", "upgrade: websocket", "sec-websocket-version: 13"]
        lines += [f"sec-websocket-key: {'A' * 22}==", f"authorization: Bearer {key}"]
    with socket.socket() as client:
        client.setblocking(False)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)  # keeps the server's buffer small too
        await loop.sock_connect(client, (parts.hostname, parts.port))
        await loop.sock_sendall(client, "\r\n".join([*lines, "", ""]).encode())
        assert await loop.sock_recv(client, 12) == (b"HTTP/1.1 101" if key else b"HTTP/1.1 200")
        yield client


def is_connected(api, client):
    """Whether the API's process still holds its end of the client's connection."""
    return any(held.raddr == client.getsockname() for held in psutil.Process(api.pid).net_connections())
