"""`python -m tests.bench.search`: lookups among many events and days, and what filters and rewinds cost their neighbours.

`SCALE=0.1` in the environment multiplies the counts and the durations.
"""

import asyncio
import contextlib
import gc
import itertools
import os
import random
import statistics
import time
from datetime import timedelta

from pombo.model import ids, times
from pombo.postgres import partitions
from pombo.runtime.tasks import background
from pombo.store import key_days, rewinds
from pombo.store.writer import Store
from tests.bench import rig
from tests.support.filters import COSTLY_FILTER, NUMBERS
from tests.support.receiver import Receiver
from tests.support.search import aged_event, as_customer
from tests.support.tenant import expect

_SCALE = float(os.environ.get("SCALE", 1))
EVENTS = round(1_000_000 * _SCALE)
DAYS = round(1095 * _SCALE)
_SECONDS = max(3, 20 * _SCALE)
_DATA = b'"%b"' % (b"x" * 254)

# One attempt to a row, which is the worst case: 10,000 a second, and the first 60 failed.
_ATTEMPTS = """INSERT INTO pombo.attempts (tick, subscription, status, error, ids, times_ms, durations_ms)
               SELECT pombo.id_bucket($2), $1, 200, CASE WHEN n <= 60 THEN 'timeout' END, ARRAY[$2], ARRAY[$3::bigint + n / 10], '{1}'
               FROM generate_series(1, $4::integer) n"""
_INDEX_BYTES = """SELECT sum(pg_relation_size(inhrelid))::bigint FROM pg_inherits
                  WHERE inhparent::regclass::text ~ 'events_by_(idempotency_key|ordering_key|customer)'"""


async def _store(db, workspace, events):
    store, events = Store(db), iter(events)
    while batch := list(itertools.islice(events, 2000)):
        while batch:
            batch = (await store.append(workspace, batch))[0].left


def _keyed(number, age_seconds=0):
    keys = {"idempotency_key": f"pay_{number}", "ordering_key": f"order-{number // 5}"}
    return aged_event(age_seconds, data=_DATA, customer=f"cus_{number // 50}", **keys)


async def _lookups_ms(tenant, count):
    async def find(name, value):
        assert expect(await tenant.http.get("/events", params={name: value}), 200)["events"]

    return {
        "idempotency_key_ms": await rig.median_ms(
            lambda: find("idempotency_key", f"pay_{random.randrange(count)}")
        ),
        "ordering_key_ms": await rig.median_ms(
            lambda: find("ordering_key", f"order-{random.randrange(count // 5)}")
        ),
        "customer_ms": await rig.median_ms(lambda: find("customer", f"cus_{random.randrange(count // 50)}")),
    }


async def _attempts_ms(tenant, db):
    subscription = (await tenant.subscribe("none"))["subscription_id"]
    began = times.now() - timedelta(seconds=EVENTS / 10_000)
    await partitions.ATTEMPTS.ensure_today(db)
    await db.fetch(
        _ATTEMPTS, subscription, *ids.mint(1), round(began.timestamp() * 1000), EVENTS, timeout_seconds=300
    )

    async def page(**query):
        answer = expect(await tenant.http.get(f"{tenant.path(subscription)}/attempts", params=query), 200)
        assert len(answer["attempts"]) == 50

    halfway = times.format_time(began + timedelta(seconds=EVENTS / 20_000))
    return {
        "attempts_ms": await rig.median_ms(page),
        "failed_attempts_ms": await rig.median_ms(lambda: page(outcome="failed")),
        "attempts_halfway_ms": await rig.median_ms(lambda: page(until=halfway)),
    }


async def lookups(pombo):
    """Lookups among 1,000,000 events, a page of as many attempts, and the bytes that an event has in the keys' indexes."""
    tenant, db = await pombo.new_tenant(), await pombo.db()
    await partitions.EVENTS.ensure_today(db)
    empty = await db.value(_INDEX_BYTES)
    await _store(db, tenant.workspace, (aged_event(0, data=_DATA) for _ in range(EVENTS // 10)))
    unkeyed = await db.value(_INDEX_BYTES)
    await _store(db, tenant.workspace, map(_keyed, range(EVENTS)))
    return {
        "unkeyed_bytes": (unkeyed - empty) / (EVENTS // 10),
        "bytes_with_both_keys_and_a_customer": round((await db.value(_INDEX_BYTES) - unkeyed) / EVENTS),
        **await _lookups_ms(tenant, EVENTS),
        **await _attempts_ms(tenant, db),
    }


async def lookups_with_age(pombo):
    """The same lookups over 1,095 days of 500 events, before and after the days' keys are summarized."""
    tenant, db = await pombo.new_tenant(), await pombo.db()
    await _store(db, tenant.workspace, (_keyed(n, (DAYS - n // 500) * 86_400) for n in range(DAYS * 500)))
    await db.fetch("DELETE FROM pombo.event_key_days")
    before = await _lookups_ms(tenant, DAYS * 500)
    while await key_days.summarize(db):
        pass
    return {"before": before, "after": await _lookups_ms(tenant, DAYS * 500)}


async def _longest_ms(call):
    """Of calls that follow each other closely, so that no stall falls between two."""
    await call()
    gc.collect()
    gc.freeze()  # a full collection in this process would count as a stall
    longest, deadline = 0, time.monotonic() + _SECONDS
    while (began := time.monotonic()) < deadline:
        await call()
        longest = max(longest, time.monotonic() - began)
        await asyncio.sleep(0.005)
    return round(longest * 1000)


async def filter_searches(pombo):
    """The longest wait for the API's loop, and for others' filtered searches, alone and beside the costliest searches."""
    await pombo.role("api").stop()
    pombo.roles.remove(pombo.role("api"))
    await pombo.start("api", POMBO_RATE_PER_MINUTE=0)  # a customer's limit would end the load
    heavy, quiet = await pombo.new_tenant(), await pombo.new_tenant()
    await heavy.publish_all([{"type": "t", "data": NUMBERS, "customer": "greedy"}] * 300)
    for tenant, count in ((heavy, 301), (quiet, 1)):
        await tenant.publish(data=1, customer="quiet")
        await tenant.stats_reach(published=count)

    async def search(caller, filter):
        return expect(await caller.http.get("/events", params={"filter": filter}), 200)["events"]

    async def keep_searching(caller, filter):
        for number in itertools.count():
            await search(caller, filter.format(number + 2))

    async def loop():
        assert (await quiet.http.get(pombo.url + "/v1/no-such-route")).status_code == 404

    async with contextlib.AsyncExitStack() as exits:
        greedy, neighbour = [await as_customer(heavy, name, exits) for name in ("greedy", "quiet")]
        calls = {
            "loop_ms": loop,
            "other_workspace_ms": lambda: search(quiet, "event.data == 1"),
            "other_customer_ms": lambda: search(neighbour, "event.data == 1"),
        }
        alone = {name: await _longest_ms(call) for name, call in calls.items()}
        costliest = " || ".join([COSTLY_FILTER.replace("{}", "{0}")] * 3)
        searchers = [(heavy, costliest), (heavy, "event.data == {}"), (greedy, COSTLY_FILTER)] * 2
        async with background(*itertools.starmap(keep_searching, searchers)):
            return {"alone": alone, "beside": {name: await _longest_ms(call) for name, call in calls.items()}}


async def _quiet_customer_ms(tenant, receiver):
    """Twenty events a second, each timed from when it is due until its webhook arrives."""
    receiver.requests.clear()
    began, count = time.monotonic(), round(_SECONDS * 20)
    async with asyncio.TaskGroup() as tasks:
        for due in (began + number / 20 for number in range(count)):
            await asyncio.sleep(due - time.monotonic())
            tasks.create_task(tenant.publish("t", due, customer="quiet"))
    waits_ms = [1000 * (each.at - each.json()["data"]) for each in await receiver.wait_for(count, 300)]
    cuts = statistics.quantiles(waits_ms, n=100, method="inclusive")
    return {"p50_ms": round(cuts[49]), "p99_ms": round(cuts[98]), "max_ms": round(max(waits_ms))}


async def greedy_customer(pombo):
    """A quiet customer's webhooks, alone and beside one with 20 of the costliest filters, large events and 20 rewinds."""
    tenant = await pombo.new_tenant()

    async def send_greedy():
        """Large events, and ones just small enough to be judged while they are stored."""
        for data in itertools.cycle((NUMBERS, NUMBERS[:200])):
            await tenant.publish_all([{"type": "t", "data": data, "customer": "greedy"}] * 5)
            await asyncio.sleep(0.1)

    async with Receiver() as receiver:
        await tenant.subscribe(url=receiver.url, customer="quiet", filter="event.data > 0.0")
        await tenant.publish("t", 1, customer="quiet")
        await receiver.wait_for(1)
        await tenant.publish_all([{"type": "t", "data": NUMBERS, "customer": "greedy"}] * 200)
        await tenant.stats_reach(published=201)
        figures = {"alone": await _quiet_customer_ms(tenant, receiver)}
        for number in range(rewinds.MAX_CUSTOMER_REWINDS):
            made = await tenant.subscribe(customer="greedy", filter=COSTLY_FILTER.format(number + 2))
            expect(
                await tenant.http.post(f"{tenant.path(made)}/rewind", json={"since": "2020-01-01T00:00:00Z"}),
                202,
            )
        async with background(send_greedy()):
            figures["beside"] = await _quiet_customer_ms(tenant, receiver)
            late, began = await tenant.subscribe(customer="quiet"), time.monotonic()
            expect(
                await tenant.http.post(f"{tenant.path(late)}/rewind", json={"since": "2020-01-01T00:00:00Z"}),
                202,
            )
            await tenant.receive(late, timeout=300)
            figures["quiet_rewind_seconds"] = round(time.monotonic() - began, 1)
    return figures


SCENARIOS = lookups, lookups_with_age, filter_searches, greedy_customer

if __name__ == "__main__":
    rig.main(*SCENARIOS)
