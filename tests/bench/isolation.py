"""`python -m tests.bench.isolation`: a healthy webhook's latency beside broken receivers, and beside a flood.

Latency runs from the moment at which a publish is due to the webhook's arrival. One JSON line goes to stdout.
"""

import asyncio
import contextlib
import itertools
import json
import resource
import socket
import statistics
import tempfile
import time
from pathlib import Path

import click
import uvloop

from pombo.kafka.partitioner import partition_of
from pombo.runtime.tasks import background
from tests.support.receiver import Receiver
from tests.support.stack import Deployment, running_servers

_PARTITIONS = 12
_BROKEN = 200  # subscriptions of each kind
_FLOOD_CALLS = 8
_FLOOD_BODY = json.dumps({"events": [{"type": "flood", "data": "x" * 256}] * 100}).encode()
_WARM_UP_SECONDS = 3
_LATE_SECONDS = 120


async def _latencies(tenant, receiver, rate, seconds):
    began, count = time.monotonic(), int(rate * (_WARM_UP_SECONDS + seconds))
    receiver.requests.clear()
    async with asyncio.TaskGroup() as calls:
        for number in range(count):
            due = began + number / rate
            await asyncio.sleep(due - time.monotonic())
            calls.create_task(tenant.publish("healthy", due))
    arrivals = [(each.json()["data"], each.at) for each in await receiver.wait_for(count, _LATE_SECONDS)]
    waits_ms = [1000 * (at - due) for due, at in arrivals if due >= began + _WARM_UP_SECONDS]
    cuts = statistics.quantiles(waits_ms, n=100, method="inclusive")
    return {"p50_ms": round(cuts[49], 1), "p99_ms": round(cuts[98], 1), "max_ms": round(max(waits_ms), 1)}


@contextlib.asynccontextmanager
async def _alone():
    yield {}


@contextlib.asynccontextmanager
async def _broken_receivers(tenant, rate):
    """In the healthy subscription's own workspace. Each starts with more events than it may have in flight."""

    async def feed():
        while True:
            await asyncio.sleep(1 / rate)
            await tenant.publish("noise")

    def connected():
        figures["hanging_requests"] += 1
        return asyncio.Protocol()

    figures = {"hanging_requests": 0}
    hanging = await asyncio.get_running_loop().create_server(connected, "127.0.0.1", 0, backlog=4096)
    with contextlib.closing(hanging), socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        urls = [f"http://127.0.0.1:{each.getsockname()[1]}/" for each in (hanging.sockets[0], refusing)]
        for url in urls * _BROKEN:
            await tenant.subscribe("noise", url=url)
        await tenant.publish_all([{"type": "noise", "data": None}] * 40)
        async with background(feed()):
            yield figures
        stats = await tenant.stats()
        figures |= {"depth": stats["depth"], "retries": stats["retries"]}


@contextlib.asynccontextmanager
async def _flood(deployment, neighbour, same_partition):
    """Another workspace publishes as fast as it is answered, into a subscription that nobody pulls."""

    async def flood():
        nonlocal accepted
        while True:
            response = await tenant.http.post("/events", content=_FLOOD_BODY)
            accepted += 100 * (response.status_code == 202)

    def shares(name):
        return partition_of(name.encode(), _PARTITIONS) == partition_of(neighbour.encode(), _PARTITIONS)

    names = (f"flood{number}" for number in itertools.count())
    tenant = await deployment.new_tenant(next(name for name in names if shares(name) == same_partition))
    await tenant.subscribe()
    figures, accepted, began = {}, 0, time.monotonic()
    async with background(*(flood() for _ in range(_FLOOD_CALLS))):
        yield figures
    figures["flood_events_per_second"] = round(accepted / (time.monotonic() - began))
    figures["flood_lag_seconds"] = (await tenant.stats())["intake_lag_seconds"]
    await tenant.stats_reach(_LATE_SECONDS, intake_lag_seconds=0)


async def _measure(folder, only, rate, noise_rate, seconds):
    variables = {"POMBO_TOPIC_PARTITIONS": _PARTITIONS, "POMBO_MAX_SUBSCRIPTIONS": 2 * _BROKEN + 1}
    async with (
        running_servers(folder) as servers,
        Deployment(servers, folder, **variables) as deployment,
        Receiver() as receiver,
    ):
        await deployment.start_all("api", "process")
        tenant = await deployment.new_tenant("healthy")
        await tenant.subscribe("healthy", url=receiver.url)
        cases = {
            "alone": _alone,
            "flood": lambda: _flood(deployment, tenant.workspace, same_partition=False),
            "flood-on-its-partition": lambda: _flood(deployment, tenant.workspace, same_partition=True),
            "broken-receivers": lambda: _broken_receivers(tenant, noise_rate),  # last: its retries go on
        }
        results = {}
        for name in [name for name in cases if name in (only or cases)]:
            async with cases[name]() as figures:
                latencies = await _latencies(tenant, receiver, rate, seconds)
            results[name] = latencies | figures
            click.echo(f"{name:24}{results[name]}", err=True)
        return results


@click.command(context_settings={"show_default": True})
@click.argument(
    "only", nargs=-1, type=click.Choice(["alone", "flood", "flood-on-its-partition", "broken-receivers"])
)
@click.option("--rate", default=50.0, help="Events a second for the healthy subscription.")
@click.option("--noise-rate", default=1.0, help="Events a second for each of the 400 broken ones.")
@click.option("--seconds", default=25.0, help="Of each case; the default spans timeouts and retries.")
def main(**options):
    """Measure the given cases, or all."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix="pombo-isolation-") as folder:
        click.echo(json.dumps(uvloop.run(_measure(Path(folder), **options))))


if __name__ == "__main__":
    main()
