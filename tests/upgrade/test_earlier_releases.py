"""The processes of each earlier release on today's schema. A checkout that lacks their code does not collect this file."""

import asyncio
import json

import pytest

from pombo import AsyncClient
from pombo.postgres import functions
from tests.support.outbox import INSERT, AppDatabase
from tests.support.producers import KafkaSource, event
from tests.support.schemas import ORDER, declare
from tests.support.sources import Source, github_headers, padded
from tests.support.stack import eventually
from tests.support.tenant import expect
from tests.support.traces import new_traceparent, publish_traced
from tests.upgrade import schema
from tests.upgrade.releases import TODAY
from tests.upgrade.site import Site, pull
from tests.upgrade.traffic import Traffic

QUICK_RETRIES = {"initial_seconds": 0.1, "max_seconds": 0.1}


@pytest.fixture(scope="module", params=["first_release", "second_release"])
def release(request):
    return request.getfixturevalue(request.param)


def amid_statements(deployment, traffic, install):
    """Installs at the worst moment: while statements are inside the old functions, and have yet to call their steps."""

    async def install_meanwhile(connection):
        async def waiting():
            sql = "SELECT query FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
            return any("pombo.store(" in each for each in await schema.query(deployment, sql))

        await traffic.goes_on()  # on the new tables, with the old functions and their kept plans
        async with schema.connected(deployment) as holder, holder.transaction():
            await holder.execute("SELECT FROM pombo.queues ORDER BY subscription LIMIT 3 FOR UPDATE")
            await eventually(waiting)
            await install(connection)

    return install_meanwhile


async def test_its_processes_keep_serving_during_the_migration_and_beside_todays(
    release, site, monkeypatch, caplog
):
    deployment = site.deployment
    await site.start(release)
    processor, row_types = site.processor, await schema.view_columns(deployment)

    async with Traffic.running(site) as traffic:
        monkeypatch.setattr(functions, "install", amid_statements(deployment, traffic, functions.install))
        assert "/settings" not in (await traffic.tenant.http.get(f"{site.api.url}/openapi.json")).text, (
            "today's code runs"
        )
        # The migration changes tables that a long reader holds. It gives way, and ends once the reader has.
        async with schema.long_reader(deployment):
            migration = asyncio.create_task(deployment.migrate())
            await eventually(lambda: "holds a lock" in caplog.text or migration.done(), timeout=60)
            await traffic.goes_on()
            assert not migration.done()
        await migration
        assert set(row_types) <= set(await schema.view_columns(deployment)), "a running read would fail"
        rows = await schema.function_rows(deployment)
        await release.command(deployment, "migrate")
        assert await schema.function_rows(deployment) == rows
        await traffic.goes_on()
        await processor.restart()
        await traffic.goes_on()

        await site.start_roles(TODAY)
        traffic.apis.append(site.api)
        traffic.gateways.append(site.gateway)
        await traffic.goes_on()
        await processor.stop()
        await traffic.hand_over(site.api, site.gateway)
        await traffic.check_nothing_is_lost()

    assert traffic.failures == []


class TestAmidNewFeatures:
    """An old processor, an old API and a new API. The last test leaves the old ones behind."""

    @pytest.fixture(scope="class")
    @classmethod
    async def site(cls, release, servers, tmp_path_factory):
        async with Site.open(servers, tmp_path_factory.mktemp("site")) as site:
            deployment = site.deployment
            await deployment.migrate()
            site.old_api, site.processor, site.api = await asyncio.gather(
                deployment.start("api", **release.variables),
                deployment.start("process", **release.variables),
                deployment.start("api"),
            )
            yield site

    @pytest.fixture
    async def tenant(self, site):
        """Through the new API."""
        made = await site.deployment.new_tenant()
        return site.tenant(made.workspace, made.key)

    async def test_its_api_serves_todays_client(self, site, tenant):
        def fail_once(message):
            assert message.delivery_count > 1

        async with AsyncClient(site.old_api.url, tenant.workspace, tenant.key) as client:
            made = await client.create_subscription("*")
            event_id = await client.publish("order.paid", 7)
            await client.consume(made.subscription_id, fail_once, limit=2, retry_seconds=0)
            [delivery] = (await client.get_event(event_id)).deliveries
            assert [(each.error, each.response) for each in delivery.attempts] == [
                ("nacked", None),
                (None, None),
            ]
            assert [each.data async for each in client.events()] == [7]
            assert [(each.paused_reason, each.health) for each in await client.list_subscriptions()] == [
                (None, None)
            ]
            assert (await client.stats()).completed == 1

    async def test_its_processor_stores_an_event_that_has_a_trace(self, tenant):
        inbox = await tenant.subscribe()
        ids = await publish_traced(tenant, new_traceparent(), 2, data=7)
        assert [(each["event_id"], each["data"]) for each in await tenant.receive(inbox, 2)] == [
            (id, 7) for id in ids
        ]

    async def test_its_api_refuses_a_customers_token_and_ticket(self, site, tenant):
        token = expect(await tenant.http.post("/customers/ana/tokens", json={}), 201)["token"]
        ticket = expect(await tenant.http.post("/tickets", json={"customer": "ana", "ttl_seconds": 5}), 201)
        events = f"{site.old_api.url}/v1/workspaces/{tenant.workspace}/events"
        expect(await tenant.http.get(events, headers={"authorization": f"Bearer {token}"}), 401)
        expect(await tenant.http.get(ticket["url"].replace(site.api.url, site.old_api.url)), 401)

    async def test_its_processor_makes_no_dead_letter_behind_a_breaker(self, site, tenant, new_receiver):
        receiver = await new_receiver(answer=503)
        guarded = await tenant.subscribe(
            url=receiver.url, breaker={}, retry={**QUICK_RETRIES, "max_attempts": 3}
        )
        plain = await tenant.subscribe(url=receiver.url, retry={**QUICK_RETRIES, "max_attempts": 9})
        await tenant.publish_all([{"type": "order.paid", "data": number} for number in range(3)])
        await tenant.stats_reach(dlq_inflow=3, depth=3)
        assert {each["subscription_id"] for each in await tenant.dead()} == {plain["subscription_id"]}
        expect(await tenant.http.delete(tenant.path(guarded)), 204)

    async def test_what_comes_by_a_new_way_waits_or_passes_through_its_processes(
        self, site, release, tenant, exits
    ):
        deployment, subscription = site.deployment, await tenant.subscribe()
        database = await exits.enter_async_context(AppDatabase.open(deployment.servers))
        await database.install()
        gateway, old_gateway = deployment.add("gateway"), deployment.add("gateway", **release.variables)
        relay = database.relay(deployment, tenant, POMBO_URL=site.old_api.url)
        reader = deployment.add("process", "providers")
        for role in (gateway, old_gateway, relay, reader):
            exits.push_async_callback(role.kill)
        await asyncio.gather(gateway.start(), old_gateway.start(), relay.start())

        await declare(tenant, schema=ORDER, validation="enforce")
        signed, kafka = await Source.create(deployment, tenant), await KafkaSource.create(deployment, tenant)
        large = padded(512 * 1024)
        await signed.send(large)
        url = signed.url.replace(gateway.url, old_gateway.url)
        assert (await tenant.http.post(url, content=b"{}", headers=github_headers(b"{}"))).status_code == 404
        await kafka.kcat([event(type="order.lost")])
        await database.pool.execute(INSERT, '"no order"')
        assert [json.loads(each)["data"] for each in await pull(tenant, subscription, 1)] == ["no order"]

        await reader.start()  # the old processor still stores
        by_type = {json.loads(each)["type"]: each for each in await pull(tenant, subscription, 2)}
        assert by_type.keys() == {"github.push", "order.lost"}
        assert by_type["github.push"].endswith(f'"data":{large.decode()}}}')

    async def test_its_processor_holds_what_it_would_give_to_the_wrong_customer(self, site, tenant):
        deployment, old_processor = site.deployment, site.processor
        everyones = await tenant.subscribe()
        early = await tenant.publish(customer="ana")
        plain = await tenant.publish()
        await tenant.stats_reach(published=1)
        await deployment.read_topic("aside", count=1)

        anas = await tenant.subscribe(customer="ana")
        assert "work is waiting" not in old_processor.log.read_text()
        expect(
            await tenant.http.post(f"{tenant.path(anas)}/rewind", json={"since": "2020-01-01T00:00:00Z"}), 202
        )
        await eventually(lambda: "work is waiting" in old_processor.log.read_text())
        later = [await tenant.publish(), *[await tenant.publish(customer=name) for name in ("bia", "ana")]]

        async def lags():
            return ((await tenant.stats())["intake_lag_seconds"] or 0) > 1.5

        await eventually(lags, interval=0.2)
        await tenant.stats_reach(published=1, depth=1)
        assert expect(await tenant.http.get(tenant.path(anas)), 200)["rewinding"]

        await asyncio.gather(old_processor.stop(), deployment.start("process"))
        assert (await deployment.command("aside", "replay")).returncode == 0
        await tenant.stats_reach(published=5, timeout=60)
        got = {each["event_id"]: each.get("customer") for each in await tenant.receive(everyones, 5)}
        assert got == dict(zip([early, plain, *later], ["ana", None, None, "bia", "ana"], strict=True))

        async def has_rewound():
            return not expect(await tenant.http.get(tenant.path(anas)), 200)["rewinding"]

        await eventually(has_rewound)
        messages = await tenant.pull(anas, max=100)
        assert {each.get("customer") for each in messages} == {"ana"}
        assert later[2] in [each["event_id"] for each in messages]


async def test_its_processor_loses_nothing_for_a_broker_that_it_does_not_know(release, site):
    deployment = site.deployment
    await deployment.migrate()
    old, _ = await asyncio.gather(deployment.start("process", **release.variables), deployment.start("api"))
    tenant = await deployment.new_tenant()
    await tenant.subscribe(mode="kafka", topic="orders")
    event_id = await tenant.publish()
    await eventually(lambda: {1: "set aside", 2: "work is waiting"}[release.version] in old.log.read_text())

    await asyncio.gather(old.stop(), deployment.start("process"))
    assert (await deployment.command("aside", "replay")).returncode == 0
    [record] = await deployment.read_topic(f"out.{tenant.workspace}.orders", count=1)
    assert json.loads(record.value)["event_id"] == event_id
