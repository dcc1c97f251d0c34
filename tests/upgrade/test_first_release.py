"""The first release's own code beside today's. A checkout that lacks that code does not collect this file."""

import asyncio

from pombo import AsyncClient, verify_webhook
from pombo.accounts import keys, workspaces
from tests.support.tenant import expect
from tests.support.up import Up, pull_one_event
from tests.upgrade import programs
from tests.upgrade.releases import TODAY
from tests.upgrade.site import id_of, pull, store
from tests.upgrade.traffic import errors_of


async def test_it_is_the_released_code_that_runs(first_release, pombo):
    script = """
import pombo.ledger, pombo_api.edge, pombo_processors.lane, pombo_cli.main, sys
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("pombo")), sep="\\n")"""
    files = (await first_release.python(pombo, script)).splitlines()
    assert files and all(file.startswith(f"{first_release.root}/") for file in files)


async def test_its_client_works_with_todays_server(first_release, pombo, tenant, receiver):
    hook = await tenant.subscribe("order.paid", url=receiver.url)
    await programs.use_the_client(first_release, pombo, tenant)

    request = (await receiver.wait_for())[0]
    call = f"verify_webhook({request.body!r}, {dict(request.headers)!r}, {hook['signing_secret']!r})"
    printed = await first_release.python(pombo, f"from pombo import verify_webhook; print({call}.event_id)")
    assert printed.strip() == request.event_id


async def test_its_library_records_events_in_todays_schema(first_release, pombo, tenant):
    await programs.record_as_a_service(first_release, pombo, tenant)


async def test_its_processes_hold_a_batched_webhook_and_serve_todays_client(first_release, site, receiver):
    deployment = site.deployment
    await site.start(first_release)
    old_api, old_processor = site.api, site.processor
    await deployment.migrate()
    new_api = await deployment.start("api")
    db = await deployment.db()
    await workspaces.create(db, "shop")
    key = await keys.create(db, {"workspace": "shop", "rate": 0})
    old = site.tenant(key.workspace, key.key)
    hook, inbox = await old.subscribe(url=receiver.url), await old.subscribe()
    await old.publish(data=0)
    await old.stats_reach(completed=1)

    url = f"{new_api.url}/v1/workspaces/{key.workspace}{old.path(hook)}"
    expect(await old.http.patch(url, json={"delivery": {"batch": {}}}), 200)
    expect(await old.http.patch(old.path(hook), json={"name": "kept"}), 200)
    async with AsyncClient(old_api.url, key.workspace, key.key) as client:
        # Its worker learns the new revision, and so offers to take the later of these as they are stored.
        for number in range(1, 6):
            await old.publish(data=number)
            await client.consume(inbox["subscription_id"], lambda _: None, idle_seconds=0.3)
        await old.stats_reach(published=6)
        await client.consume(inbox["subscription_id"], lambda _: None, idle_seconds=0)
        await old.stats_reach(published=6, completed=1 + 6, depth=5)
        await old.publish(data=6)
        done = await client.pull(inbox["subscription_id"], wait_seconds=20)
        assert await client.pull(inbox["subscription_id"], ack=done) == []
    await old.stats_reach(completed=1 + 7, depth=6)
    sql = "SELECT attempts FROM pombo.queues WHERE subscription = $1"
    assert (await db.value(sql, hook["subscription_id"]), len(receiver.requests)) == (1, 1)

    await asyncio.gather(old_processor.stop(), deployment.start("process"))
    await old.stats_reach(depth=0, retries=0, timeout=60)
    assert [each["data"] for each in receiver.requests[1].json()["events"]] == [1, 2, 3, 4, 5, 6]


async def test_a_data_folder_of_its_pombo_up_opens(first_release, tmp_path, receiver):
    retry = {"max_attempts": 100, "initial_seconds": 1, "max_seconds": 1}
    receiver.answer = 503
    up = Up(tmp_path, "--allow-local", **first_release.variables)
    async with up:
        subscription, hook = (
            await up.tenant.subscribe(),
            await up.tenant.subscribe(url=receiver.url, retry=retry),
        )
        envelopes, variables = await store(up.tenant), up.variables
        assert await errors_of(up.tenant, variables["POMBO_URL"]) is None
        await up.stop()

        receiver.answer, receiver.requests = 200, []
        up.env.update(TODAY.variables)
        await up.start()

        assert up.variables.items() >= variables.items()
        assert await errors_of(up.tenant, variables["POMBO_URL"]) is not None
        assert await pull(up.tenant, subscription, 1) == envelopes
        [request] = await receiver.wait_for()
        assert verify_webhook(request.body, request.headers, hook["signing_secret"]).event_id == id_of(
            envelopes[0]
        )
        await pull_one_event(up.tenant)
