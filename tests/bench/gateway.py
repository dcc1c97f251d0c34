"""The gateway's latency under a steady load of signed WAHA messages: `python -m tests.bench.gateway`.

The load is open: a request leaves when it is due, whatever became of the earlier ones, and is timed from then.
"""

import asyncio
import gc
import math
import tempfile
import time
from pathlib import Path

import aiohttp
import click

from tests.support.senders import PATHS, compact, credentials, waha_message
from tests.support.stack import Deployment, running_servers

SESSIONS = 50


async def offer(client, count, rate):
    """Each request's status and latency in seconds."""
    bodies = [compact(waha_message(f"session-{number % SESSIONS}")) for number in range(count)]
    signed = [(body, credentials("waha", body)) for body in bodies]

    async def post(body, headers, due):
        async with client.post(PATHS["waha"], data=body, headers=headers) as response:
            await response.read()
            return response.status, time.perf_counter() - due

    start, requests = time.perf_counter(), []
    for number, (body, headers) in enumerate(signed):
        due = start + number / rate
        await asyncio.sleep(due - time.perf_counter())
        requests.append(asyncio.create_task(post(body, headers, due)))
    return await asyncio.gather(*requests)


async def measure(folder, rate, seconds, warm_up_seconds):
    async with (
        running_servers(folder) as servers,
        Deployment(servers, folder, POMBO_TOPIC_PARTITIONS=None) as pombo,
    ):
        await pombo.start_all("gateway")
        gc.disable()  # a pause of the sender would count as the gateway's
        async with aiohttp.ClientSession(
            pombo.gateway_url, connector=aiohttp.TCPConnector(limit=0)
        ) as client:
            warm_up = await offer(client, rate * warm_up_seconds, rate)
            answers = await offer(client, rate * seconds, rate)
        return answers, len(await pombo.read_topic("provider.waha")) - len(warm_up)


@click.command(context_settings={"show_default": True})
@click.option("--rate", type=click.IntRange(1), default=200, help="Requests a second.")
@click.option("--seconds", type=click.IntRange(1), default=30)
@click.option("--warm-up-seconds", type=click.IntRange(0), default=5, help="Of the same load, not counted.")
def main(rate, seconds, warm_up_seconds):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # under root, Postgres runs as another user
        answers, records = asyncio.run(measure(Path(folder), rate, seconds, warm_up_seconds))
    latencies = sorted(latency for _, latency in answers)
    accepted = sum(status == 200 for status, _ in answers)
    click.echo(f"{len(answers)} requests at {rate}/s: {accepted} answered 200, {records} records in Kafka")
    for name, share in (("p50", 0.5), ("p99", 0.99), ("max", 1)):
        click.echo(f"{name} {latencies[math.ceil(share * len(latencies)) - 1] * 1000:.1f} ms")
    if not len(answers) == accepted == records:
        raise click.ClickException("not every request was accepted and written once")


if __name__ == "__main__":
    main()
