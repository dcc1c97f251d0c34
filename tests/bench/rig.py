"""A Pombo with its own servers and default settings, and what the scenarios measure on it."""

import asyncio
import contextlib
import json
import resource
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import psutil
import uvloop

from pombo.runtime.tasks import background
from pombo_cli.bench import generator
from pombo_cli.bench.load import Load
from pombo_cli.bench.target import Pombo
from tests.support.stack import Deployment, running_servers


@contextlib.asynccontextmanager
async def fresh_pombo():
    with tempfile.TemporaryDirectory(prefix="pombo-bench-") as folder:
        async with (
            running_servers(Path(folder)) as servers,
            Deployment(servers, folder, POMBO_TOPIC_PARTITIONS=None, POMBO_MAX_SUBSCRIPTIONS=1000) as pombo,
        ):
            await pombo.start_all()
            yield pombo


async def load(tenant, mode="pull", **options):
    """One run of `pombo bench`, in which nothing may be missing or repeated."""
    result = await generator.run(Pombo(*tenant.env.values()), Load(mode, **options))
    assert (result.missing, result.repeated) == (0, 0), result
    return result


async def pull_rate(tenant, count=50_000, **options):
    return (await load(tenant, count=count, **options)).delivered_per_second


async def paired(first, second, rounds=3):
    """The medians of two measurements that take turns, and of the second over the first."""
    pairs = []
    for turn in range(rounds):
        taken = {each: await each() for each in ((second, first) if turn % 2 else (first, second))}
        pairs.append((taken[first], taken[second], taken[second] / taken[first]))
    return [round(statistics.median(column), 2) for column in zip(*pairs, strict=True)]


async def median_ms(call, after=None, count=50):
    """`after` gets each call's result, and is not timed."""
    seconds = []
    for _ in range(count):
        began = time.perf_counter()
        result = await call()
        seconds.append(time.perf_counter() - began)
        if after:
            await after(result)
    return round(statistics.median(seconds) * 1000, 2)


def memory_mb(pombo):
    roles = [psutil.Process(role.pid) for role in pombo.roles]
    return sum(each.memory_info().rss for role in roles for each in (role, *role.children())) >> 20


async def cpu_percent(pombo, seconds):
    """Of one core, over the next seconds: of each role, and of Pombo's backends in Postgres."""
    listing = (
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pombo'"
    )

    async def used():
        pids = [("postgres", pid) for (pid,) in await (await pombo.db()).fetch(listing)]
        pids += [(role.arguments[0], role.pid) for role in pombo.roles]
        return {(name, pid): sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in pids}

    before, figures = await used(), Counter()
    await asyncio.sleep(seconds)
    for key, after in (await used()).items():
        figures[key[0]] += (after - before.get(key, 0)) / seconds * 100
    return {name: round(percent, 1) for name, percent in (*figures.items(), ("all", figures.total()))}


@contextlib.asynccontextmanager
async def peak_memory(pombo, figures, name):
    async def watch():
        while True:
            figures[name] = max(figures.get(name, 0), memory_mb(pombo))
            await asyncio.sleep(0.5)

    async with background(watch()):
        yield


def run(scenarios):
    """Each on a fresh Pombo. Prints a line of JSON for each."""

    async def measure(scenario):
        async with fresh_pombo() as pombo:
            click.echo(json.dumps({scenario.__name__: await scenario(pombo)}))

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for scenario in scenarios:
        uvloop.run(measure(scenario))


def main(*scenarios):
    """Run the named scenarios, or all."""
    by_name = {each.__name__: each for each in scenarios}

    @click.command(help="\n\n".join(f"{name}: {each.__doc__}" for name, each in by_name.items()))
    @click.argument("names", nargs=-1, type=click.Choice(list(by_name)))
    def command(names):
        run([by_name[name] for name in names or by_name])

    command()
