"""A subscriber in each delivery mode, behind one interface: it holds each message until the test decides."""

import asyncio
import contextlib
import json
import time

from websockets.asyncio.client import connect

from tests.support.receiver import Receiver
from tests.support.stack import eventually
from tests.support.tenant import expect

MODES = ("webhook", "pull", "websocket")


class Consumer:
    """`got` is the `data` of each message so far, and `ids` and `times` (Unix) go with it."""

    def __init__(self, tenant, mode, exits):
        self.tenant, self.mode, self._exits = tenant, mode, exits
        self.got, self.ids, self.times = [], [], []
        self._checked = 0
        self._answers = {}

    @classmethod
    async def start(cls, tenant, mode, exits, *types, filter=None, max_attempts=5, **delivery):
        self = cls(tenant, mode, exits)
        retry = {"max_attempts": max_attempts}
        if mode == "webhook":
            receiver = await exits.enter_async_context(Receiver(answer=self._hold))
            delivery = {"url": receiver.url, "timeout_seconds": 30, **delivery}
            retry["initial_seconds"] = 0.1
        subscription = await tenant.subscribe(*types, filter=filter, mode=mode, retry=retry, **delivery)
        self.id, self.path = subscription["subscription_id"], tenant.path(subscription)
        if mode == "websocket":
            self._socket = await exits.enter_async_context(
                connect(
                    f"ws{tenant.url.removeprefix('http')}{self.path}/stream",
                    subprotocols=["inovacc.v1", f"bearer.{tenant.key}"],
                    proxy=None,
                )
            )
        if mode != "webhook":
            exits.push_async_callback(self._stop, asyncio.create_task(self._read()))
        return self

    @staticmethod
    async def _stop(task):
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    def _note(self, envelope):
        self.got.append(envelope["data"])
        self.ids.append(envelope["event_id"])
        self.times.append(time.time())

    def _hold(self, request):
        self._note(request.json())
        self._answers[request.event_id] = asyncio.get_running_loop().create_future()
        return self._answers[request.event_id]

    async def _read(self):
        while True:
            if self.mode == "websocket":
                self._note(json.loads(await self._socket.recv()))
            else:
                for message in await self.tenant.pull(self.id, max=100, wait_seconds=20):
                    self._note(message)

    async def gets(self, *data, timeout=30):
        """Waits for the next messages, which must be exactly these, in any order."""
        start = self._checked
        with contextlib.suppress(AssertionError):
            await eventually(lambda: len(self.got) >= start + len(data), timeout, interval=0.01)
        assert sorted(self.got[start:]) == sorted(data), f"{self.mode} got {self.got}"
        self._checked += len(data)

    def _ids_of(self, data):
        return [self.ids[self.got.index(each)] for each in data]

    async def accept(self, *data):
        if self.mode == "webhook":
            for id in self._ids_of(data):
                self._answers[id].set_result(200)
        elif self.mode == "websocket":
            await self._socket.send(json.dumps({"ack": self._ids_of(data)}))
        else:
            assert await self.tenant.ack(self.id, self._ids_of(data)) == len(data)

    async def reject(self, *data):
        if self.mode == "webhook":
            for id in self._ids_of(data):
                self._answers[id].set_result(500)
        else:
            assert await self.post("nack", ids=self._ids_of(data)) == {"nacked": len(data)}

    async def post(self, action, status=200, **body):
        return expect(await self.tenant.http.post(f"{self.path}/{action}", json=body), status)

    async def describe(self):
        return expect(await self.tenant.http.get(self.path), 200)

    async def rewind(self, since="2020-01-01T00:00:00Z", **body):
        """Returns once all is queued."""
        await self.post("rewind", 202, since=since, **body)
        await rewound(self.tenant, self.id)


async def rewound(tenant, subscription):
    async def is_over():
        return not expect(await tenant.http.get(tenant.path(subscription)), 200)["rewinding"]

    await eventually(is_over)


def keyed(*names):
    """Events whose data is a name such as "a1", and whose ordering key is its letter; "-1" has no key."""
    return [
        {"type": "order.paid", "data": name, "ordering_key": name[0].strip("-") or None} for name in names
    ]


@contextlib.asynccontextmanager
async def held_lease(pool, subscription):
    """Holds back the subscription's next lease until the block ends. Gives a wait for that lease to be asked for."""
    async with pool.acquire() as holder, holder.transaction():
        await holder.execute("SELECT pombo.open_queue($1)", subscription["subscription_id"])
        blocked = "SELECT count(*) FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))"
        yield lambda: eventually(lambda: pool.fetchval(blocked, holder.get_server_pid()))
