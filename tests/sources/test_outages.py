"""Sources while processes and servers come and go, and beside a flood."""

import asyncio
import secrets

import asyncpg
import pytest

from pombo.errors import BusyError
from pombo.kafka import topics
from pombo.kafka.producer import open_producer
from pombo.kafka.records import Record
from pombo.model import ids
from pombo.model.events import Event
from pombo.sources import receipts, requests
from tests.support.sources import SECRET, Source, github_headers
from tests.support.stack import eventually
from tests.support.tenant import expect

OLD, NEW = secrets.token_hex(16), secrets.token_hex(16)


async def status(source):
    return (await source.post(b"{}", github_headers(b"{}", id="probe"))).status_code


async def test_a_gateway_needs_only_kafka_and_the_master_key(new_deployment):
    deployment = await new_deployment(POMBO_MASTER_KEY=OLD, POMBO_GATEWAY_URL="https://in.example/pombo/")
    await deployment.migrate()
    alone = {"POMBO_DATABASE_URL": None, "POMBO_PROVIDERS": "none", "WAHA_WEBHOOK_HMAC_KEY": None}
    api, gateway = await asyncio.gather(deployment.start("api"), deployment.start("gateway", **alone))
    tenant = await deployment.new_tenant()
    made = expect(
        await tenant.http.post("/sources", json={"name": "a", "kind": "github", "secret": SECRET}), 201
    )
    assert made["url"].startswith("https://in.example/pombo/sources/") and "warnings" not in made
    source = Source(tenant, {**made, "url": made["url"].replace("/pombo/", "/")}, gateway.url)

    statuses = []

    async def answers(wanted):
        statuses.append(await status(source))
        return statuses[-1] == wanted

    await eventually(lambda: answers(200))
    assert SECRET.encode() not in b"".join(
        each.value for each in await deployment.read_topic("source.directory")
    )

    # The entry is lost, as in a restore of Kafka. An API that starts puts it back.
    async with open_producer(deployment.settings) as producer:
        await producer.send(topics.SOURCE_DIRECTORY, source.url.rpartition("/")[2].encode(), None)
    await eventually(lambda: answers(404))
    await api.restart()
    await eventually(lambda: answers(200))

    await asyncio.gather(api.kill(), gateway.kill())
    gateway = await deployment.start("gateway", POMBO_MASTER_KEY=NEW, **alone)
    source.url = f"{gateway.url}/sources/{source.url.rpartition('/')[2]}"
    assert await status(source) == 503
    resealed = await deployment.command("key", "reseal", "--json", POMBO_MASTER_KEY=f"{NEW},{OLD}")
    assert '"resealed":1' in resealed.stdout.replace(" ", ""), resealed.stderr
    await eventually(lambda: answers(200))
    await source.send(b"{}")

    await asyncio.gather(api.start(), deployment.start("process"))
    await source.counts_reach(accepted=2, duplicate=statuses.count(200) - 1)
    assert "POMBO_MASTER_KEY" in (await source.refusal("signing_unavailable"))["message"]
    await tenant.stats_reach(published=2)


def accepted(source_id, digest, data=b"{}"):
    return requests.Accepted(source_id, digest, Event(ids.mint(1)[0], "a", "source:a", data, 0))


async def test_a_record_that_is_read_again_gives_the_same_events_and_is_counted_once(pombo, db, tenant):
    source, digest = await Source.create(pombo, tenant), secrets.token_bytes(16)
    id = await db.value("SELECT id FROM pombo.sources WHERE workspace = $1", tenant.workspace)
    each = [accepted(id, digest), accepted(id, digest), accepted(id, None), accepted("deleted", None)]
    batches = [
        (Record("", 0, offset, None, None, 5), requests.RequestBatch(tenant.workspace, [one]))
        for offset, one in enumerate(each)
    ]
    await receipts.without_resends(db, tenant.workspace, batches[:2])
    for _ in range(2):
        assert await receipts.without_resends(db, tenant.workspace, batches) == [
            each[n].event for n in (0, 2, 3)
        ]
    await source.counts_reach(accepted=2, duplicate=1)


@pytest.mark.parametrize("reads", [[[0], [1]], [[0, 1]]], ids=["read apart", "read together"])
async def test_a_record_that_the_gateway_wrote_twice_is_accepted_once(pombo, db, tenant, reads):
    source = await Source.create(pombo, tenant)
    id = await db.value("SELECT id FROM pombo.sources WHERE workspace = $1", tenant.workspace)
    batch = requests.RequestBatch(tenant.workspace, [accepted(id, secrets.token_bytes(16))])
    for offsets in reads:
        read = [(Record("", 0, offset, None, None, 5), batch) for offset in offsets]
        assert batch.accepted[0].event in await receipts.without_resends(db, tenant.workspace, read)
    await source.counts_reach(accepted=1, duplicate=0)


async def test_a_workspace_that_is_held_up_holds_up_no_other(pombo, tenant, new_tenant, exits):
    """Of three workspaces on two partitions, two share one; so each is held in turn."""
    tenants = [tenant, await new_tenant(), await new_tenant()]
    sources = [await Source.create(pombo, each) for each in tenants]
    holder = await asyncpg.connect(pombo.database_url)
    exits.push_async_callback(holder.close)
    for turn, held in enumerate(sources[:2], 1):
        async with holder.transaction():
            await holder.execute(
                "SELECT FROM pombo.source_counts JOIN pombo.sources ON id = source WHERE workspace = $1 FOR UPDATE OF source_counts",
                held.tenant.workspace,
            )
            for source in (held, *(each for each in sources if each is not held)):
                await source.send(b"{}")
            for each in tenants:
                await each.stats_reach(published=turn - (each is held.tenant))
        await held.tenant.stats_reach(published=turn)


async def test_a_flood_leaves_room_in_the_gateway(pombo):
    async with open_producer(pombo.settings) as producer:
        writer, body = requests.Writer(producer), b"x" * 512 * 1024
        writes = [writer.write("flood", accepted("", None, body)) for _ in range(100)]
        writes.append(writer.write("quiet", accepted("", None, body)))
        # Each is run up to its wait for Kafka, and dropped before anything is sent.
        outcomes = []
        for write in writes:
            try:
                outcomes.append(write.send(None))
            except BusyError:
                outcomes.append(None)
        for write, waiting in zip(writes, outcomes, strict=True):
            if waiting:
                waiting.cancel()
            write.close()
    assert 40 < sum(map(bool, outcomes[:-1])) < 50 and outcomes[-1]
