"""`python -m tests.bench.growth`: what becomes of the rate with keys, size, history, tenants and time."""

import asyncio
import time
from functools import partial

import psutil

from pombo.model import times
from pombo_cli.bench import generator
from pombo_cli.bench.load import Load
from pombo_cli.bench.tally import percentiles_ms
from pombo_cli.bench.target import Pombo
from tests.bench import rig
from tests.support.stack import eventually
from tests.support.tenant import expect

MILLION = 1_000_000
_WARM_UP = 20_000


async def _disk_mb(pombo):
    db = await pombo.db()
    tables = """SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint FROM pg_class
                WHERE relnamespace = 'pombo'::regnamespace AND relkind = 'r' AND relname LIKE $1"""
    sizes = {name: await db.value(tables, f"{name}%") for name in ("events", "idempotency_keys", "attempts")}
    for topic in ("intake", "events"):
        logs = pombo.folder.glob(f"kafka/data/{pombo.topic(topic)}-*/*.log")
        sizes[f"topic {topic}"] = sum(log.stat().st_size for log in logs)
    return {name: size / 1e6 for name, size in sizes.items()}


async def keys(pombo):
    """The pull rate without and with idempotency keys; then four producers at 10,000 keyed events a second."""
    tenant = await pombo.new_tenant()
    await rig.pull_rate(tenant, _WARM_UP)
    rates = await rig.paired(partial(rig.pull_rate, tenant), partial(rig.pull_rate, tenant, keys=True))
    paced = await rig.load(tenant, count=200_000, keys=True, connections=4, rate=10_000)
    claimed = await (await pombo.db()).value("SELECT count(*) FROM pombo.idempotency_keys")
    disk = await _disk_mb(pombo)
    return {
        "rates": rates,
        "paced": [paced.accepted_per_second, paced.delivered_per_second, paced.delivery_latency_ms],
        "mb_a_million_keys": round(disk["idempotency_keys"] * MILLION / claimed),
        "mb_a_million_acks": round(disk["attempts"] * MILLION / (await tenant.stats())["completed"]),
    }


async def large(pombo):
    """Events of 16 KiB, by pull and by webhook."""
    tenant, figures = await pombo.new_tenant(), {}
    async with rig.peak_memory(pombo, figures, "peak_mb"):
        for mode in ("pull", "webhook"):
            runs = [await rig.load(tenant, mode, count=5000, size=16_384) for _ in range(3)]
            figures[mode] = sorted(run.delivered_per_second for run in runs)[1]
    return figures


async def _history_ms(tenant):
    """The rare type and the seat are those of the workspace's first event alone."""
    queries = {"all": {}, "type": {"type": "bench.*"}, "rare type": {"type": "rare"}, "seat": {"seat": "s1"}}
    queries["span"] = {"since": "2020-01-01T00:00:00Z", "until": times.format_time(times.now())}

    async def page(query):
        assert expect(await tenant.http.get("/events", params=query), 200)["events"]

    return {name: await rig.median_ms(partial(page, query), count=15) for name, query in queries.items()}


async def _pull_ms(tenant, subscription):
    """Of 100 events, nine times, so that 1,000 pending are enough."""

    async def ack(messages):
        assert await tenant.ack(subscription, messages) == 100

    return await rig.median_ms(partial(tenant.pull, subscription, max=100), ack, count=9)


async def _rewind(tenant, subscription, since):
    async def is_over():
        return not expect(await tenant.http.get(tenant.path(subscription)), 200)["rewinding"]

    began = time.monotonic()
    expect(await tenant.http.post(f"{tenant.path(subscription)}/rewind", json={"since": since}), 202)
    await eventually(is_over, 600, interval=0.5)
    return round(time.monotonic() - began, 1)


async def full(pombo):
    """2,000,000 events stored, and 1,000,000 of them rewound and pending, beside an empty Pombo."""
    tenant, neighbour, figures = await pombo.new_tenant(), await pombo.new_tenant(), {}
    await tenant.publish("rare", seat="s1")
    await rig.load(tenant, "accept", count=10_000)
    figures["history_ms_at_10_000"] = await _history_ms(tenant)
    async with rig.peak_memory(pombo, figures, "peak_mb"):
        began = time.monotonic()
        await rig.load(tenant, "accept", count=MILLION - 10_001)
        figures["stored_per_second"] = round((MILLION - 10_001) / (time.monotonic() - began))
        figures["history_ms_at_a_million"] = await _history_ms(tenant)
        figures["mb_a_million"] = {name: round(size) for name, size in (await _disk_mb(pombo)).items()}
        half_way = times.format_time(times.now())
        await rig.load(tenant, "accept", count=MILLION)

    behind = await tenant.subscribe()
    live = partial(rig.load, neighbour, "webhook", count=500, batch=1, rate=50)
    figures["live_ms"] = (await live()).delivery_latency_ms
    async with rig.peak_memory(pombo, figures, "peak_mb_in_rewind"):
        figures["rewind_seconds"], during = await asyncio.gather(_rewind(tenant, behind, half_way), live())
    figures["live_ms_in_rewind"] = during.delivery_latency_ms
    await tenant.stats_reach(published=2 * MILLION, depth=MILLION)

    async with rig.fresh_pombo() as empty:
        newcomer = await empty.new_tenant()
        await rig.pull_rate(newcomer, _WARM_UP)

        async def pull_ms_of_a_thousand():
            subscription = await newcomer.subscribe()
            await rig.load(newcomer, "accept", count=1000)
            milliseconds = await _pull_ms(newcomer, subscription)
            await newcomer.http.delete(newcomer.path(subscription))
            return milliseconds

        figures["pull_ms"] = await rig.paired(pull_ms_of_a_thousand, partial(_pull_ms, tenant, behind), 5)
        expect(await tenant.http.patch(tenant.path(behind), json={"types": ["nothing.more"]}), 200)
        figures["rates"] = await rig.paired(partial(rig.pull_rate, newcomer), partial(rig.pull_rate, tenant))
    return figures


async def workspaces(pombo):
    """One workspace's pull rate among 1,000 that each have events pending, beside an empty Pombo."""
    for _ in range(1000):
        tenant = await pombo.new_tenant()
        await tenant.subscribe("other")
        await tenant.publish_all([{"type": "other", "data": None}] * 10)
        await tenant.http.aclose()
    tenant = await pombo.new_tenant()
    async with rig.fresh_pombo() as empty:
        newcomer = await empty.new_tenant()
        for each in (newcomer, tenant):
            await rig.pull_rate(each, _WARM_UP)
        rates = await rig.paired(partial(rig.pull_rate, newcomer), partial(rig.pull_rate, tenant))
    return {"rates": rates, "idle_percent": await _idle_percent(pombo)}


async def _idle_percent(pombo, seconds=15):
    def cpu_seconds():
        return sum(sum(psutil.Process(role.pid).cpu_times()[:2]) for role in pombo.roles)

    await asyncio.sleep(2)
    before = cpu_seconds()
    await asyncio.sleep(seconds)
    return round((cpu_seconds() - before) / seconds * 100, 1)


async def soak(pombo):
    """Ten minutes through one pull subscription at half the top rate, minute by minute."""
    tenant = await pombo.new_tenant()
    figures = {"idle_percent": await _idle_percent(pombo), "idle_mb": rig.memory_mb(pombo), "memory_mb": []}
    await rig.pull_rate(tenant, _WARM_UP)
    figures["rate"] = rate = round(await rig.pull_rate(tenant, 100_000) / 2, -2)
    tallies = []

    def target(load, tally):
        tallies.append(tally)
        return Pombo(*tenant.env.values())(load, tally)

    running = asyncio.create_task(generator.run(target, Load(count=int(rate) * 600, rate=rate)))
    for _ in range(10):
        await asyncio.wait([running], timeout=60)
        figures["memory_mb"].append(rig.memory_mb(pombo))
    result = await running
    seconds, step = tallies[0].delivery_seconds, int(rate) * 60
    minutes = [percentiles_ms(seconds[start : start + step]) for start in range(0, len(seconds), step)]
    figures |= {name: [each[name] for each in minutes] for name in ("p50", "p99")}
    return figures | {"missing": result.missing, "repeated": result.repeated}


if __name__ == "__main__":
    rig.main(keys, large, full, workspaces, soak)
