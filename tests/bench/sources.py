"""`python -m tests.bench.sources`: signed requests through a source, until they are stored.

`SCALE=0.1` in the environment multiplies the durations. The sender shares the machine, so it writes its own HTTP.
"""

import asyncio
import gc
import itertools
import math
import os
import time
from urllib.parse import urlsplit

import psutil

from pombo.kafka.partitioner import partition_of
from tests.bench import rig
from tests.support.sources import Source, github_headers, padded

_SECONDS = max(2, 12 * float(os.environ.get("SCALE", 1)))
_BODY_BYTES = 2048  # about a Stripe event
_PULL_REQUEST_BYTES = 25 * 1024
_IDS = itertools.count()


class _Sender:
    """Keeps its connections open, and opens another whenever all are busy."""

    def __init__(self, source, body_bytes=_BODY_BYTES, **signing):
        self._url, body = urlsplit(source.url), padded(body_bytes, action="opened")
        headers = github_headers(body, id="ID", **signing) | {"Host": "gateway", "Content-Length": len(body)}
        lines = [
            f"POST {self._url.path} HTTP/1.1",
            *(f"{name}: {value}" for name, value in headers.items()),
            "",
            "",
        ]
        self._request = ("\r\n".join(lines).encode() + body).replace(b": ID\r", b": %d\r")
        self._idle = []

    async def post(self, status=200):
        reader, writer = (
            self._idle.pop()
            if self._idle
            else await asyncio.open_connection(self._url.hostname, self._url.port)
        )
        writer.write(self._request % next(_IDS))
        head = await reader.readuntil(b"\r\n\r\n")
        assert int(head[9:12]) == status, head
        await reader.readline()
        self._idle.append((reader, writer))

    async def flood(self, seconds, connections=64, status=200):
        """Returns how many were answered."""
        until = time.monotonic() + seconds

        async def one():
            count = 0
            while time.monotonic() < until:
                await self.post(status)
                count += 1
            return count

        return sum(await asyncio.gather(*(one() for _ in range(connections))))

    async def steady(self, seconds, rate):
        """Each request leaves when it is due, whatever became of the earlier ones, and is timed from then."""

        async def timed(due):
            await self.post()
            return time.perf_counter() - due

        start, requests = time.perf_counter(), []
        for number in range(int(seconds * rate)):
            await asyncio.sleep((due := start + number / rate) - time.perf_counter())
            requests.append(asyncio.create_task(timed(due)))
        return await asyncio.gather(*requests)


def _percentiles_ms(seconds):
    seconds = sorted(seconds)
    return {
        f"p{share}_ms": round(seconds[math.ceil(share / 100 * len(seconds)) - 1] * 1000, 1)
        for share in (50, 99)
    }


async def _warm_source(pombo):
    source = await Source.create(pombo, await pombo.new_tenant())
    count = await _Sender(source).flood(1)
    await source.tenant.stats_reach(published=count)
    return source, count


async def _rate(pombo, source, stored_before, body_bytes):
    gateway = psutil.Process(pombo.role("gateway").pid)
    began, cpu_before = time.monotonic(), sum(gateway.cpu_times()[:2])
    count = await _Sender(source, body_bytes).flood(_SECONDS)
    accepted_seconds, cpu_seconds = time.monotonic() - began, sum(gateway.cpu_times()[:2]) - cpu_before
    await source.tenant.stats_reach(published=stored_before + count, timeout=120)
    return {
        "accepted_per_second": round(count / accepted_seconds),
        "stored_per_second": round(count / (time.monotonic() - began)),
        "gateway_cpu_us": round(cpu_seconds / count * 1e6),
    }


async def source_rate(pombo):
    """Signed requests of 2 KiB on 64 connections; then the same with a wrong secret."""
    source, stored = await _warm_source(pombo)
    figures = await _rate(pombo, source, stored, _BODY_BYTES)
    refused = await _Sender(source, secret="wrong").flood(2, status=401)
    return figures | {"refused_per_second": refused // 2}


async def source_rate_large(pombo):
    """The same for bodies of 25 KiB."""
    return await _rate(pombo, *await _warm_source(pombo), _PULL_REQUEST_BYTES)


async def source_latency(pombo):
    """From when a request is due to its 200, at 500 a second."""
    source, stored = await _warm_source(pombo)
    gc.disable()  # a pause of the sender would count as the gateway's
    try:
        seconds = await _Sender(source).steady(2 * _SECONDS, 500)
    finally:
        gc.enable()
    await source.tenant.stats_reach(published=stored + len(seconds))
    return _percentiles_ms(seconds)


async def source_neighbour(pombo):
    """From a quiet workspace's request to its pull: alone, and beside a flood whose workspace shares its partitions."""
    count = pombo.settings.topic_partitions
    names = (f"w{number}" for number in itertools.count())
    twins = (name for name in names if partition_of(name.encode(), count) == 0)
    heavy, quiet = [await Source.create(pombo, await pombo.new_tenant(next(twins))) for _ in range(2)]
    subscription, sender = await quiet.tenant.subscribe(), _Sender(quiet)

    async def measure(seconds):
        until, taken = time.monotonic() + seconds, []
        while (began := time.monotonic()) < until:
            await sender.post()
            messages = await quiet.tenant.receive(subscription)
            taken.append(time.monotonic() - began)
            await quiet.tenant.ack(subscription, messages)
        return _percentiles_ms(taken)

    await measure(1)
    alone = await measure(2)
    beside, flooded = await asyncio.gather(measure(_SECONDS), _Sender(heavy).flood(_SECONDS))
    return {"alone": alone, "beside": beside, "flood_per_second": round(flooded / _SECONDS)}


SCENARIOS = source_rate, source_rate_large, source_latency, source_neighbour

if __name__ == "__main__":
    rig.main(*SCENARIOS)
