"""`python -m tests.bench.costs`: what an event costs in bytes, and what age, sparseness and waiting cost."""

import asyncio
import contextlib
import itertools
import resource
import statistics
import time
from datetime import timedelta
from functools import partial

import psutil

from pombo import retention
from pombo.model import ids, times
from pombo.model.events import Event
from pombo.postgres import partitions
from pombo.queue import ledger
from pombo.queue.messages import Handles
from pombo.store import rewinds
from pombo.store.writer import Store
from tests.bench import rig
from tests.support.streams import EventStream, open_socket, ticket_url
from tests.support.tenant import expect

DAYS = 1095
WAITERS = 1000
_DATA = b'"%b"' % (b"x" * 254)
_MINT = ids._Mint()


def _call(types, age_days=0, seat=None):
    now_us = time.time_ns() // 1000
    made = _MINT.at(now_us // 1000 - age_days * 86_400_000, len(types))
    return [Event(id, type, "bench", _DATA, now_us, seat=seat) for id, type in zip(made, types, strict=True)]


async def _backends(pombo):
    listing = (
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pombo'"
    )
    return [psutil.Process(pid) for (pid,) in await (await pombo.db()).fetch(listing)]


async def _in_turns(first, second, count=25):
    """The median of each, in milliseconds, and their ratio. Each returns its own seconds."""
    pairs = [(await first(), await second()) for _ in range(count)]
    one, other = (statistics.median(column) * 1000 for column in zip(*pairs, strict=True))
    return [round(one, 2), round(other, 2), round(other / one, 2)]


async def _timed(call):
    began = time.perf_counter()
    await call()
    return time.perf_counter() - began


async def size(pombo):
    """Bytes in Postgres for one event of 256 bytes, with every index."""
    count = 200_000
    tenant = await pombo.new_tenant("bench")
    await rig.load(tenant, "accept", count=count)
    await tenant.stats_reach(published=count)
    heap, whole = await (await pombo.db()).row(
        """SELECT sum(pg_table_size(oid)), sum(pg_total_relation_size(oid)) FROM pg_class
           WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND relname LIKE 'event%'"""
    )
    return {
        "bytes": round(whole / count),
        "in_indexes": round((whole - heap) / count),
        "mb": rig.memory_mb(pombo),
    }


async def _fill(pombo, days):
    """The same events over one day or many: 300 types that only the first day has, and 300 that the last has too."""
    tenant, db = await pombo.new_tenant(), await pombo.db()
    store, ages = Store(db), [min(age, days - 1) for age in range(DAYS)]
    for age in set(ages):
        await partitions.EVENTS.ensure(db, (times.now() - timedelta(age)).date())
    first = _call([f"old.t{n}" for n in range(300)], ages[-1], "old")
    await store.append(tenant.workspace, first)
    for age in reversed(ages):
        await store.append(
            tenant.workspace, _call([f"new.t{(age * 3 + n) % 300}" for n in range(3)], age, "new")
        )
    last = _call([f"new.t{n}" for n in range(300)], 0, "new")
    await store.append(tenant.workspace, last)
    return tenant, first[0].id, last[-1].id


async def _operations(pombo, days, exits):
    """Each returns the seconds that it took."""
    (tenant, first, last), db = await _fill(pombo, days), await pombo.db()
    live, rewound = await tenant.subscribe("live"), (await tenant.subscribe("old.*"))["subscription_id"]
    url, keys = await ticket_url(tenant), itertools.count()
    stream = await exits.enter_async_context(EventStream.open(tenant, url))

    async def get(path, **query):
        expect(await tenant.http.get(path, params=query), 200)

    async def event():
        await tenant.publish("live")
        assert await tenant.ack(live, await tenant.pull(live, wait_seconds=5)) == 1
        assert not stream.closed

    async def lease():
        await Store(db).append(tenant.workspace, _call(["old.again"] * 100))
        began = time.perf_counter()
        messages = await tenant.pull(rewound, max=100)
        seconds = time.perf_counter() - began
        assert await tenant.ack(rewound, messages) == 100
        return seconds

    async def keyed():
        key = str(next(keys))
        assert await tenant.publish("k", idempotency_key=key) == await tenant.publish(
            "k", idempotency_key=key
        )

    async def resume(id):
        async with tenant.http.stream("GET", url, headers={"last-event-id": f"evt_{id}"}) as response:
            await anext(line async for line in response.aiter_lines() if line == "event: event")

    async def rewind():
        """The steps of upkeep, without its pauses, for the first 300 events."""
        until = ids.time_of(first) + timedelta(milliseconds=1)
        span = rewinds.Range(since="2020-01-01T00:00:00Z", until=times.format_time(until))
        await rewinds.request(db, tenant.workspace, rewound, span)
        await db.fetch("UPDATE pombo.rewinds SET intake_offset = 0")
        while await rewinds.advance(db, None):
            pass

    pages = {
        "page": {},
        "page of 300 types": {"type": "new.*"},
        "page of 300 types and a seat": {"type": "new.*", "seat": "new"},
        "page of 300 old types": {"type": "old.*", "until": times.format_time(times.now())},
        "page of an old seat": {"seat": "old"},
        "page of a rare type": {"type": "old.t7"},
        "page of nothing": {"type": "new.*", "seat": "old"},
        "page of a type that comes every 100 days": {"type": "new.t7"},
    }
    calls = {
        "event with a stream and a pull": event,
        **{name: partial(get, "/events", **query) for name, query in pages.items()},
        "keyed publish and repeat": keyed,
        "lookup": partial(get, f"/events/evt_{last}"),
        "lookup of the first": partial(get, f"/events/evt_{first}"),
        "resume": partial(resume, last),
        "resume from the first": partial(resume, first),
        "retention": partial(retention.run_once, db, pombo.settings),
    }
    timed = {name: partial(_timed, call) for name, call in calls.items()}
    return timed | {"lease": lease, "rewind": partial(_timed, rewind)}


async def age(pombo):
    """Milliseconds with one day of events, with the same events over 1,095 days, and their ratio."""
    async with rig.fresh_pombo() as old, contextlib.AsyncExitStack() as exits:
        young_calls, old_calls = await asyncio.gather(
            _operations(pombo, 1, exits), _operations(old, DAYS, exits)
        )
        await (await old.db())._pool.expire_connections()  # these have made every partition
        figures = {name: await _in_turns(call, old_calls[name]) for name, call in young_calls.items()}
        figures["largest_backend_mb"] = [
            max(each.memory_info().rss - each.memory_info().shared for each in await _backends(side)) >> 20
            for side in (pombo, old)
        ]
        return figures | {"mb": rig.memory_mb(old)}


async def sparse(pombo):
    """Milliseconds for a lease of 100 events, when a subscription wants all, when it wants 1%, and their ratio."""
    tenant, db = await pombo.new_tenant(), await pombo.db()
    wanting = [(await tenant.subscribe(type))["subscription_id"] for type in ("*", "rare")]
    store = Store(db)
    for _ in range(90):
        await store.append(
            tenant.workspace, [each for _ in range(10) for each in _call(["rare", *["usual"] * 99])]
        )

    async def lease(subscription):
        began = time.perf_counter()
        messages = (await ledger.lease(db, subscription, 100, 30)).messages
        seconds = time.perf_counter() - began
        assert await ledger.ack(db, subscription, [Handles([each.id for each in messages])]) == [100]
        return seconds

    return {
        "lease_ms": await _in_turns(*(partial(lease, each) for each in wanting), 9),
        "mb": rig.memory_mb(pombo),
    }


async def _at_rest(pombo, seconds=20):
    """Percent of a core for the API and for all of Pombo's backends, and the transaction ids that the server gave out."""
    db, next_id = await pombo.db(), "SELECT txid_snapshot_xmax(txid_current_snapshot())"
    await asyncio.sleep(3)
    groups = {
        "api_percent": [psutil.Process(pombo.role("api").pid)],
        "postgres_percent": await _backends(pombo),
    }

    def cpu_seconds():
        return {name: sum(sum(each.cpu_times()[:2]) for each in group) for name, group in groups.items()}

    first_id, before = await db.value(next_id), cpu_seconds()
    await asyncio.sleep(seconds)
    figures = {
        name: round((after - before[name]) / seconds * 100, 1) for name, after in cpu_seconds().items()
    }
    return figures | {"transaction_ids": await db.value(next_id) - first_id, "mb": rig.memory_mb(pombo)}


def _allow_many_sockets():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


async def idle_sockets(pombo):
    """1,000 WebSockets, each on a subscription of its own, to which nothing comes."""
    _allow_many_sockets()
    async with contextlib.AsyncExitStack() as exits:
        for _ in range(WAITERS // 50):
            tenant = await pombo.new_tenant()
            for _ in range(50):
                await exits.enter_async_context(open_socket(tenant, await tenant.subscribe(mode="websocket")))
        return await _at_rest(pombo)


async def idle_streams(pombo):
    """1,000 account streams, each of a workspace of its own, to which nothing comes."""
    _allow_many_sockets()
    async with contextlib.AsyncExitStack() as exits:
        for _ in range(WAITERS):
            tenant = await pombo.new_tenant()
            await exits.enter_async_context(EventStream.open(tenant, await ticket_url(tenant)))
        return await _at_rest(pombo)


SCENARIOS = size, age, sparse, idle_sockets, idle_streams

if __name__ == "__main__":
    rig.main(*SCENARIOS)
