"""A destination that a test calls itself, as a worker would."""

import asyncio
import contextlib
import gc
import json
from ipaddress import ip_network
from types import SimpleNamespace

import psutil

from pombo.destinations.interface import Endpoint
from pombo.model.ids import new_id
from pombo.queue.messages import Message
from pombo.subscriptions import specs
from pombo_cli.embedded.ports import HOST
from tests.support.stack import LOOPBACK, eventually

_SETTINGS = SimpleNamespace(
    webhook_allow=list(map(ip_network, LOOPBACK.split(","))), customer_webhook_allow=[]
)


def message(type="a.b", size_bytes=0, **fields):
    id = new_id("evt")
    envelope = json.dumps({"event_id": id, "data": "", **fields}, ensure_ascii=False).encode()
    envelope = envelope.replace(b'""', b'"%b"' % (b"x" * (size_bytes - len(envelope))), 1)
    return Message(id.removeprefix("evt_"), 1, 1, 0, envelope, type.encode())


def endpoint_of(delivery):
    spec = specs.parse({"types": ["*"], "delivery": delivery})
    return Endpoint(1, specs.listed(spec).delivery, spec.delivery.credentials())


def opened(kind, delivery):
    """A context manager. `kind` is the class of a `DestinationKind`."""
    return contextlib.closing(kind(_SETTINGS).open(endpoint_of(delivery)))


async def errors(destination, messages):
    """In the order of the messages."""
    by_id = {each.message.id: each.error for each in await destination.send(messages)}
    return [by_id[each.id] for each in messages]


@contextlib.asynccontextmanager
async def listening(serve, **options):
    """The port of a server on loopback, which keeps each connection until the client ends it."""

    async def serve_to_the_end(reader, writer):
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            await serve(reader, writer)
            while await reader.read(2**16):
                pass

    async with await asyncio.start_server(serve_to_the_end, HOST, 0, **options) as server:
        yield server.sockets[0].getsockname()[1]


@contextlib.asynccontextmanager
async def leaving_nothing(port, caplog):
    """No task, no socket to that port, and no complaint from asyncio."""

    def held():
        sockets = psutil.Process().net_connections()
        return asyncio.all_tasks() | {
            each.laddr for each in sockets if each.raddr and each.raddr.port == port
        }

    before = held()
    yield

    def is_clean():
        assert not held() - before
        return True

    await eventually(is_clean, timeout=5)
    gc.collect(1)
    assert not [each.getMessage() for each in caplog.records if each.name == "asyncio"]
