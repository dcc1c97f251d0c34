"""`python -m tests.bench.catalog`: what checking events costs, and what the worst schemas do to a neighbour."""

import asyncio
import json
import os
import statistics
import time
from functools import partial

import psutil

from pombo.runtime.tasks import background
from pombo_cli.bench.load import TYPE
from tests.bench import rig
from tests.support.schemas import COSTLY, ORDER, TREE, declare

COUNT = int(os.environ.get("BENCH_COUNT", 100_000))

_BENCH_EVENT = {
    "type": "object",
    "required": ["n", "pad"],
    "properties": {
        "n": {"type": "string", "pattern": "^b[0-9a-f]+-[0-9]+$"},
        "pad": {"type": "string", "maxLength": 4000},
    },
    "additionalProperties": False,
}
_AN_ORDER = {
    "order": 7,
    "total": 19.9,
    "note": None,
    "lines": [{"sku": f"A-{n}", "count": n} for n in range(8)],
}
# The costliest that we know of those that are still judged on the API's loop, with the most data that is.
_ON_THE_LOOP = {
    "loop_pattern": ({"pattern": "[ab]*a[ab]{20}c"}, COSTLY["pattern"][1][:2500]),
    "loop_digits": ({"minimum": 0.5, "maximum": 1.5}, 10**2300),
    "loop_items": ({"items": {"type": "array"}}, [[]] * 5000),
}


async def _settled(tenant, rate):
    """So that no run pays for storing the one before it."""
    tenant.sent = getattr(tenant, "sent", 0) + COUNT
    await tenant.stats_reach(120, published=tenant.sent)
    return rate


async def _flat_rate(tenant):
    return await _settled(tenant, (await rig.load(tenant, "accept", count=COUNT)).accepted_per_second)


async def _order_rate(tenant):
    """Until all are stored."""
    body = json.dumps(
        {"events": [{"type": "order.paid", "data": _AN_ORDER}] * 100}, separators=(",", ":")
    ).encode()
    calls, began = iter(range(COUNT // 100)), time.monotonic()

    async def publish():
        for _ in calls:
            assert (await tenant.http.post("/events", content=body)).content.endswith(b'"rejected":[]}')

    await asyncio.gather(*(publish() for _ in range(8)))
    await _settled(tenant, None)
    return COUNT / (time.monotonic() - began)


def _cpu_seconds(pombo):
    roles = [psutil.Process(pombo.role(name).pid) for name in ("api", "process")]
    return [sum(role.cpu_times()[:2]) for role in roles]


async def _compare(pombo, rate, *tenants):
    spent = {tenant: [] for tenant in tenants}

    async def run(tenant):
        before, result = _cpu_seconds(pombo), await rate(tenant)
        spent[tenant].append([end - start for start, end in zip(before, _cpu_seconds(pombo), strict=True)])
        return result

    per_second = await rig.paired(*(partial(run, each) for each in tenants))
    api_us, processor_us = (
        [round(statistics.median(each[role] for each in runs) / COUNT * 1e6, 1) for runs in spent.values()]
        for role in (0, 1)
    )
    return {"per_second": per_second, "api_us": api_us, "processor_us": processor_us}


async def types(pombo):
    """Without a catalogue and with one: events a second and their ratio, and the processor time of an event."""
    plain, undeclared, enforced = [await pombo.new_tenant() for _ in range(3)]
    await declare(undeclared, schema=ORDER, validation="enforce")
    await declare(enforced, schema=ORDER, validation="enforce")
    await declare(enforced, TYPE, schema=_BENCH_EVENT, validation="enforce")
    await _flat_rate(plain)
    return {
        "accepted_undeclared": await _compare(pombo, _flat_rate, plain, undeclared),
        "accepted_enforced": await _compare(pombo, _flat_rate, plain, enforced),
        "stored_enforced_orders": await _compare(pombo, _order_rate, plain, enforced),
    }


async def _latency_ms(quiet, seconds):
    """The median and the longest, of a type that is judged on the loop and then of one judged in the sandbox."""
    taken, deadline = {"order.paid": [], "tree": []}, time.monotonic() + seconds
    while time.monotonic() < deadline:
        for type, its in taken.items():
            began = time.monotonic()
            await quiet.publish(type, _AN_ORDER)
            its.append((time.monotonic() - began) * 1000)
            await asyncio.sleep(0.01)
    return [round(figure(each), 1) for each in taken.values() for figure in (statistics.median, max)]


async def _flood(tenant, body):
    while True:
        assert (await tenant.http.post("/events", content=body)).status_code in (202, 503)


async def costly_schemas(pombo):
    """A quiet workspace's milliseconds to publish, while another sends each worst case on 16 connections."""
    quiet = await pombo.new_tenant()
    await declare(quiet, schema=ORDER, validation="enforce")
    await declare(quiet, "tree", schema=TREE, validation="enforce")
    await _latency_ms(quiet, 1)
    figures = {"alone": await _latency_ms(quiet, 1)}
    for type, (schema, data) in (_ON_THE_LOOP | COSTLY).items():
        heavy = await pombo.new_tenant()
        # `not` fails every event, so that nothing is stored and only checking weighs.
        await declare(heavy, type, schema=schema | {"not": {}}, validation="enforce")
        body = json.dumps({"events": [{"type": type, "data": data}] * 20}, separators=(",", ":")).encode()
        async with background(*(_flood(heavy, body) for _ in range(16))):
            figures[type] = await _latency_ms(quiet, 2)
        await asyncio.sleep(2)  # the API gives up on its calls by then
    api = psutil.Process(pombo.role("api").pid)
    return figures | {
        "api_and_children_mb": sum(each.memory_info().rss for each in (api, *api.children(True))) >> 20
    }


SCENARIOS = (types, costly_schemas)

if __name__ == "__main__":
    rig.main(*SCENARIOS)
