"""POMBO_MASTER_KEY: its rotation under traffic, and life without it."""

import asyncio
import json
import secrets

import pytest
from standardwebhooks import Webhook

from pombo import settings
from pombo.accounts import workspaces
from pombo.destinations.registry import Destinations
from pombo.errors import PomboError
from pombo.runtime.tasks import wait_until_set
from pombo.subscriptions import reencryption, registry
from pombo.subscriptions import secrets as webhook_secrets
from pombo.subscriptions.cipher import Cipher
from tests.support.stack import eventually
from tests.support.tenant import expect

OLD, NEW, LOST = (secrets.token_hex(24) for _ in range(3))
HEADERS = {"x-team": "billing"}


def cipher(*keys):
    return Cipher(settings.load(master_key=",".join(keys)))


async def test_rotation_under_traffic_fails_no_call_and_no_delivery(new_deployment, receiver):
    deployment = await new_deployment(POMBO_MASTER_KEY=OLD)
    roles = await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    first = await tenant.subscribe("order.*", url=receiver.url, headers=HEADERS)
    rotated = expect(await tenant.http.post(f"{tenant.path(first)}/rotate-secret"), 200)
    published, stop, calling = [], asyncio.Event(), asyncio.Lock()

    async def traffic():
        while not stop.is_set():
            async with calling:
                published.append(await tenant.publish())
                # Reads the stored headers and writes them again, and makes the processor read every secret.
                expect(await tenant.http.patch(tenant.path(first), json={"name": published[-1]}), 200)
            await wait_until_set(stop, 0.2)

    async def roll_out(*keys):
        """Start the new processes, turn the calls to them, and stop the old."""
        nonlocal roles
        deployment.variables["POMBO_MASTER_KEY"] = ",".join(keys)
        leaving, roles = roles, await asyncio.gather(deployment.start("api"), deployment.start("process"))
        async with calling:
            tenant.http.base_url = f"{roles[0].url}/v1/workspaces/{tenant.workspace}"
        await asyncio.gather(*(role.stop() for role in leaving))
        await receiver.wait_for(len(published) + 1)

    async with asyncio.TaskGroup() as group:
        group.create_task(traffic())
        await roll_out(OLD, NEW)
        await roll_out(NEW, OLD)
        resealed = await deployment.command("key", "reseal", "--json")
        assert json.loads(resealed.stdout) == {"resealed": 1, "unchanged": 0, "unreadable": []}
        await roll_out(NEW)
        stop.set()

    await tenant.stats_reach(completed=len(published), depth=0, retries=0)
    assert sorted(receiver.event_ids) == sorted(published)
    for request in receiver.requests:
        assert request.headers["x-team"] == "billing"
        for secret in (first["signing_secret"], rotated["signing_secret"]):
            Webhook(secret).verify(request.body, dict(request.headers))
    assert not any("POMBO_MASTER_KEY" in role.log.read_text() for role in deployment.roles)


async def test_without_the_key_webhooks_are_refused_and_deliveries_wait_uncounted(new_deployment, receiver):
    deployment = await new_deployment(POMBO_MASTER_KEY=None)
    await deployment.migrate()
    _, processor = await asyncio.gather(
        deployment.start("api"), deployment.start("process", POMBO_MASTER_KEY=NEW)
    )
    tenant = await deployment.new_tenant()
    body = {
        "types": ["*"],
        "delivery": {"mode": "webhook", "url": receiver.url, "retry": {"max_attempts": 1}},
    }
    destinations = Destinations(deployment.settings)
    made = await registry.create(await deployment.db(), cipher(OLD), destinations, tenant.workspace, body, 1)

    for path, fields in (
        ("/subscriptions", body),
        (f"{tenant.path(made.subscription_id)}/rotate-secret", {}),
    ):
        error = expect(await tenant.http.post(path, json=fields), 503)["error"]
        assert error["code"] == "signing_unavailable"
        assert "POMBO_MASTER_KEY" in error["message"]
    event_id = await tenant.publish()
    await eventually(lambda: "POMBO_MASTER_KEY lacks the key" in processor.log.read_text())
    await processor.stop()
    await tenant.stats_reach(depth=1, retries=0, dlq_inflow=0)
    assert receiver.requests == []

    await deployment.start("process", "deliver", POMBO_MASTER_KEY=f"{NEW}, {OLD}")
    await tenant.stats_reach(completed=1, retries=0, dlq_inflow=0)
    assert receiver.event_ids == [event_id]


async def test_reseal_moves_all_that_it_can_read_and_names_the_rest(new_deployment):
    deployment = await new_deployment(POMBO_MASTER_KEY=f"{NEW},{OLD}")
    await deployment.migrate()
    db, destinations = await deployment.db(), Destinations(deployment.settings)
    await workspaces.create(db, "shop")
    body = {
        "types": ["*"],
        "delivery": {"mode": "webhook", "url": "http://127.0.0.1/hook", "headers": HEADERS},
    }
    await registry.create(
        db, cipher(), destinations, "shop", {"types": ["*"], "delivery": {"mode": "pull"}}, 200
    )
    lost, *readable = [
        await registry.create(db, cipher(key), destinations, "shop", body, 200)
        for key in (LOST, NEW, *[OLD] * 110)
    ]

    partly = await deployment.command("key", "reseal", "--json")
    assert json.loads(partly.stdout) == {
        "resealed": 110,
        "unchanged": 1,
        "unreadable": [lost.subscription_id],
    }
    assert partly.returncode == 1
    assert "POMBO_MASTER_KEY lacks" in partly.stderr
    assert await reencryption.reencrypt_all(db, cipher(NEW, LOST)) == reencryption.Reencrypted(
        resealed=1, unchanged=111
    )
    for made in (lost, *readable):
        endpoint = await webhook_secrets.endpoint(db, cipher(NEW), made.subscription_id)
        assert (endpoint.secret, endpoint.credentials) == (made.signing_secret, HEADERS)

    for keys in ((), ("short",), ("", NEW)):
        with pytest.raises(PomboError, match="32 or more random characters"):
            await reencryption.reencrypt_all(db, cipher(*keys))
