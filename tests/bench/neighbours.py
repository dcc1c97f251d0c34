"""What a heavy workspace does in `isolation`. Each runs to its end, checks that it got all its events, and gives figures."""

import asyncio
import contextlib
import itertools
import json
import multiprocessing
import socket
import time

import asyncpg
import uvloop

from pombo.runtime.tasks import background
from pombo_cli.bench import http
from pombo_cli.bench.load import Load
from pombo_cli.bench.tally import Tally
from tests.support.stack import POMBO, clean_env, run
from tests.support.tenant import expect

_LATE_SECONDS = 300
_BROKEN = 200  # subscriptions of each kind
_PATTERNS = " || ".join(f'string(x).matches("^{letter}")' for letter in "abcde")


async def bench(tenant, *options):
    """`pombo bench`, in a process of its own, so that it does not delay the quiet workspace's clock."""
    result = await run(
        *POMBO, "bench", "--json", *options, env=clean_env(**tenant.env), timeout=_LATE_SECONDS
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


async def nothing(new_heavy):
    """There is no neighbour."""
    await asyncio.sleep(10)
    return {}


async def flood(new_heavy, count=700_000):
    """Publishes as fast as it is answered."""
    figures = await bench(await new_heavy(), "--mode=accept", f"--count={count}")
    return {"accepted_per_second": round(figures["accepted_per_second"])}


async def six_floods(new_heavy):
    """Six workspaces do so at once."""
    floods = await asyncio.gather(*(flood(new_heavy, 100_000) for _ in range(6)))
    return {"accepted_per_second": sum(each["accepted_per_second"] for each in floods)}


async def fan_out(new_heavy):
    """Sends 2,000 events to each of 50 webhooks."""
    figures = await bench(await new_heavy(), "--mode=webhook", "--fanout=50", "--count=2000")
    return {"delivered_per_second": round(figures["delivered_per_second"])}


async def topics(new_heavy):
    """Sends 50,000 events to each of its 10 Kafka topics."""
    heavy, began = await new_heavy(), time.monotonic()
    for number in range(10):
        await heavy.subscribe(mode="kafka", topic=f"t{number}")
    await bench(heavy, "--mode=accept", "--count=50000")
    await heavy.stats_reach(_LATE_SECONDS, completed=500_000, retries=0)
    return {"delivered_per_second": round(500_000 / (time.monotonic() - began))}


async def _with_slow_filters(heavy, count):
    slow = [
        await heavy.subscribe(filter=f"event.data.exists(x, {_PATTERNS} || x == {n + 2})")
        for n in range(count)
    ]
    await heavy.publish_all([{"type": "list", "data": [1] * 8000}] * 25)
    return slow


async def slow_filters(new_heavy):
    """Has ten filters that loop over the data, and sends 25 events of 8,000 numbers."""
    await _with_slow_filters(heavy := await new_heavy(), 10)
    await heavy.stats_reach(_LATE_SECONDS, published=25)
    return {}


async def renames(new_heavy):
    """The same with five filters, while it renames a subscription each second."""

    async def rename():
        for number in itertools.count():
            expect(await heavy.http.patch(heavy.path(first), json={"name": str(number)}), 200)
            await asyncio.sleep(1)

    first, *_ = await _with_slow_filters(heavy := await new_heavy(), 5)
    async with background(rename()):
        await heavy.stats_reach(_LATE_SECONDS, published=25)
    return {}


async def _keyed_to_fifty(heavy, count, **delivery):
    for _ in range(50):
        await heavy.subscribe(ordered=True, **delivery)
    await heavy.publish_all([{"type": "keyed", "data": n, "ordering_key": str(n)} for n in range(count)])


async def ordered(new_heavy):
    """Sends 10,000 events with distinct ordering keys to 50 ordered pull subscriptions."""
    await _keyed_to_fifty(heavy := await new_heavy(), 10_000)
    await heavy.stats_reach(_LATE_SECONDS, published=10_000, depth=500_000)
    return {}


async def _answer(urls):
    async with http.sink(Tally(Load()), 1) as [url]:
        urls.put(url)
        await asyncio.Event().wait()


@contextlib.asynccontextmanager
async def _sink():
    """Answers webhooks in a process of its own, as `bench` does."""
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=_run_sink, args=[urls := context.Queue()])
    process.start()
    try:
        yield await asyncio.to_thread(urls.get)
    finally:
        process.kill()


def _run_sink(urls):
    uvloop.run(_answer(urls))


async def ordered_webhooks(new_heavy):
    """The same with webhooks, and 1,000 events."""
    async with _sink() as url:
        await _keyed_to_fifty(heavy := await new_heavy(), 1000, url=url)
        await heavy.stats_reach(_LATE_SECONDS, completed=50_000)
    return {}


async def locked(new_heavy):
    """Its row in `heads` is locked for 15 s, while it publishes and tries to subscribe."""
    heavy, count = await new_heavy(), 0
    holder = await asyncpg.connect(heavy.database_url)
    await holder.execute("BEGIN")
    await holder.execute("SELECT FROM pombo.heads WHERE workspace = $1 FOR NO KEY UPDATE", heavy.workspace)
    body, end = {"types": ["*"], "delivery": {"mode": "pull"}}, time.monotonic() + 15
    while time.monotonic() < end:
        count += len(await heavy.publish_all([{"type": "t", "data": None}] * 1000))
        await asyncio.gather(*(heavy.http.post("/subscriptions", json=body) for _ in range(20)))
    await holder.close()
    await heavy.stats_reach(_LATE_SECONDS, published=count)
    return {}


async def broken_receivers(quiet):
    """In the quiet workspace itself: 200 receivers hang and 200 refuse. Each gets 40 events, then one a second."""
    hanging = await asyncio.get_running_loop().create_server(asyncio.Protocol, "127.0.0.1", 0, backlog=4096)
    with contextlib.closing(hanging), socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        for each in (hanging.sockets[0], refusing) * _BROKEN:
            await quiet.subscribe("noise", url=f"http://127.0.0.1:{each.getsockname()[1]}/")
        await quiet.publish_all([{"type": "noise", "data": None}] * 40)
        for _ in range(25):  # which spans timeouts and retries
            await asyncio.sleep(1)
            await quiet.publish("noise")
        return {"retries": (await quiet.stats())["retries"]}
