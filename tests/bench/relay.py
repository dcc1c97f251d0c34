"""The relay, from a second database of Pombo's own Postgres server: `python -m tests.bench.relay`."""

import asyncio
import contextlib
import random
import statistics
import time

import psutil

from tests.bench import rig
from tests.support.outbox import INSERT, AppDatabase
from tests.support.stack import eventually

_FILL = """INSERT INTO pombo_outbox (type, data, ordering_key)
           SELECT 'order.paid', to_json(repeat('x', 254)), 'order-' || n % 1000 FROM generate_series(1, $1) n"""
_IS_THERE = "SELECT EXISTS (SELECT FROM pombo_outbox WHERE id = $1)"
_ROWS = 40_000


@contextlib.asynccontextmanager
async def _relaying(pombo):
    async with AppDatabase.open(pombo.servers) as app:
        await app.install()
        tenant = await pombo.new_tenant()
        relay = app.relay(pombo, tenant)
        await relay.start()
        yield app, tenant, psutil.Process(relay.pid)
        await relay.stop()


def _cpu_seconds(process):
    return sum(process.cpu_times()[:2])


async def _until_deleted(app, id):
    while await app.pool.fetchval(_IS_THERE, id):
        await asyncio.sleep(0.002)


async def _rate(app, count):
    await app.pool.execute(_FILL, count)
    began = time.perf_counter()
    last = await app.pool.fetchval("SELECT max(id) FROM pombo_outbox")

    async def is_gone():
        return not await app.pool.fetchval(_IS_THERE, last)

    await eventually(is_gone, timeout=120, interval=0.02)
    return round(count / (time.perf_counter() - began))


async def _latencies_ms(app, count=50):
    """From before the insert until the row is deleted, which follows the 202."""
    latencies = []
    for _ in range(count):
        await asyncio.sleep(random.uniform(0.05, 0.1))
        began = time.perf_counter()
        await _until_deleted(app, await app.pool.fetchval(f"{INSERT} RETURNING id", "0"))
        latencies.append((time.perf_counter() - began) * 1000)
    return {"median": round(statistics.median(latencies), 1), "max": round(max(latencies), 1)}


async def relay(pombo):
    """Rows of 256 bytes a second, and the time from commit to accepted when idle; then both under a long transaction."""
    async with _relaying(pombo) as (app, tenant, process):
        await _rate(app, 5000)
        before = _cpu_seconds(process)
        figures = {"rows_per_second": await _rate(app, _ROWS)}
        figures["relay_cpu_us_per_row"] = round((_cpu_seconds(process) - before) / _ROWS * 1e6)
        await tenant.stats_reach(published=5000 + _ROWS)
        before = _cpu_seconds(process)
        await asyncio.sleep(3)
        figures["idle_cpu_percent"] = round((_cpu_seconds(process) - before) / 3 * 100, 1)
        figures["idle_ms"] = await _latencies_ms(app)
        async with app.pool.acquire() as reader, reader.transaction(isolation="repeatable_read"):
            await reader.execute("SELECT")
            figures["unvacuumed_rows_per_second"] = await _rate(app, _ROWS)
            await tenant.stats_reach(published=5050 + 2 * _ROWS)
            figures["unvacuumed_idle_ms"] = await _latencies_ms(app)
        await tenant.stats_reach(published=5100 + 2 * _ROWS)
    return figures


SCENARIOS = (relay,)

if __name__ == "__main__":
    rig.main(*SCENARIOS)
