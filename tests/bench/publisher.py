"""The Python client's buffered publisher, in a process of its own: `python -m tests.bench.publisher`."""

import statistics
import sys

from tests.bench import rig
from tests.support.stack import clean_env, run

_EVENTS = 30_000
_UNBUFFERED_EVENTS = 1000
_ROUNDS = 3

# Timed from the first publish until the last event is accepted. It prints events a second, and its CPU for each.
_PROGRAM = """
import asyncio, sys, time
from pombo import AsyncClient, Client

kind, count, data = sys.argv[1], int(sys.argv[2]), {"text": "x" * 245}

def unbuffered():
    with Client() as client:
        for number in range(count):
            client.publish("order.paid", data)

def publish_many():
    with Client() as client:
        client.publish_many({"type": "order.paid", "data": data} for number in range(count))

def blocking(**options):
    with Client().publisher(**options) as publisher:
        for number in range(count):
            publisher.publish("order.paid", data)

def blocking_in_order():
    blocking(max_in_flight=1)

def asynchronous():
    async def publish():
        async with AsyncClient().publisher() as publisher:
            for number in range(count):
                await publisher.publish("order.paid", data)
    asyncio.run(publish())

began, used = time.perf_counter(), time.process_time()
globals()[kind]()
print(count / (time.perf_counter() - began), (time.process_time() - used) / count * 1e6)
"""
_IMPORT = """
import time
began = time.perf_counter()
from pombo.client import AsyncClient, Client, verify_webhook
print(time.perf_counter() - began)
"""


async def _figures(program, *arguments, **variables):
    done = await run(sys.executable, "-c", program, *arguments, env=clean_env(**variables), timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return [float(each) for each in done.stdout.split()]


async def _loop(pombo, kind, count):
    tenant = await pombo.new_tenant()
    figures = await _figures(_PROGRAM, kind, count, **tenant.env)
    await tenant.stats_reach(published=count, intake_lag_seconds=0)
    await tenant.http.aclose()
    return figures


async def publisher(pombo):
    """Events of 256 bytes a second from a loop of single publishes, through each client's publisher and through none.

    `publish_many` makes the same calls as a publisher that keeps all in order, so it shows what the round trips allow.
    """
    await _loop(pombo, "blocking", 5000)
    runs = {"blocking": [], "asynchronous": [], "blocking_in_order": [], "publish_many": []}
    for _ in range(_ROUNDS):
        for kind in runs:
            runs[kind].append(await _loop(pombo, kind, _EVENTS))
    runs["unbuffered"] = [await _loop(pombo, "unbuffered", _UNBUFFERED_EVENTS)]
    figures = {
        kind: {
            "per_second": round(statistics.median(rate for rate, _ in taken)),
            "each_run": [round(rate) for rate, _ in taken],
            "client_cpu_us_per_event": round(statistics.median(cpu for _, cpu in taken)),
        }
        for kind, taken in runs.items()
    }
    import_seconds = statistics.median([(await _figures(_IMPORT))[0] for _ in range(5)])
    return {**figures, "import_ms": round(import_seconds * 1000)}


SCENARIOS = (publisher,)

if __name__ == "__main__":
    rig.main(*SCENARIOS)
