"""Hookdeck Outpost, already running on this machine. It has no batches, so each event is a call."""

import contextlib
from functools import partial

import httpx

from pombo_cli.bench import http
from pombo_cli.bench.generator import Ends
from pombo_cli.bench.load import TYPE


async def _publish(line, head, numbers, data):
    for each in data:
        await line.post(b"/publish", b"%b%b}" % (head, each))


@contextlib.asynccontextmanager
async def target(url, api_key, load, tally, destination=None):
    """Each run has a tenant of its own, deleted afterwards. It gets webhooks, unless a `destination` is given."""
    api = url.rstrip("/").removesuffix("/api/v1") + "/api/v1"
    tenant = tally.events.mark.decode()
    head = f'{{"tenant_id":"{tenant}","topic":"{TYPE}","eligible_for_retry":true,"data":'.encode()
    async with (
        httpx.AsyncClient(
            base_url=api, headers={"authorization": f"Bearer {api_key}"}, trust_env=False
        ) as admin,
        http.sink(tally, load.fanout) as urls,
        http.lines(api, api_key, load.connections) as lines,
    ):
        (await admin.put(f"/tenants/{tenant}")).raise_for_status()
        try:
            for each in urls:
                body = {"topics": ["*"], **(destination or {"type": "webhook", "config": {"url": each}})}
                (await admin.post(f"/tenants/{tenant}/destinations", json=body)).raise_for_status()
            yield Ends([partial(_publish, line, head) for line in lines])
        finally:
            await admin.delete(f"/tenants/{tenant}")
