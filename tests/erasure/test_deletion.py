"""Deleting a workspace."""

import asyncio
import json

from pombo.accounts import keys, workspaces
from pombo.erasure import sweep
from pombo.kafka import quarantine, tenant_topics
from pombo.kafka.producer import open_producer
from tests.support.erasure import Person, erase, logs_with, plant_stored, set_aside, tables_with
from tests.support.producers import KafkaSource
from tests.support.schemas import declare
from tests.support.senders import Line, waha_message
from tests.support.sources import Source, github_headers, padded
from tests.support.stack import eventually
from tests.support.streams import error_of, ticket_url
from tests.support.tenant import expect


async def fill(pombo, person, new_receiver):
    """Returns its source, and the ids by which other tables refer to it."""
    tenant = person.tenant
    await declare(tenant, "echoed", schema={"type": "string"}, description=person.marker)
    subscriptions = await plant_stored(tenant, new_receiver, person)
    theirs = await tenant.subscribe(customer=person.marker)
    expect(await tenant.http.delete(tenant.path(subscriptions["retried"])), 204)
    expect(await tenant.http.post(f"/customers/{person.marker}/tokens", json={}), 201)
    expect(await tenant.http.patch("/settings", json={"portal": {"name": person.marker}}), 200)
    await ticket_url(tenant, seat=person.marker)
    await ticket_url(tenant, customer=person.marker)
    await erase(tenant, seat="someone")
    await KafkaSource.create(pombo, tenant)
    source, line = await Source.create(pombo, tenant), await Line.open(pombo, tenant, seat=person.marker)
    await source.send(padded(5000, name=person.marker))
    await line.send("waha", waha_message(line.identity))
    await tenant.stats_reach(published=11)
    return source, [tenant.key_id, theirs["subscription_id"], *subscriptions.values()]


async def test_it_leaves_nothing_in_any_table_and_spares_its_neighbour(new_deployment, new_receiver):
    pombo = await new_deployment()
    *_, processor = await pombo.start_all()
    db, (tenant, neighbour) = await pombo.db(), [await pombo.new_tenant() for _ in range(2)]
    person, other = Person(tenant), Person(neighbour)
    (source, names), _ = await asyncio.gather(*(fill(pombo, each, new_receiver) for each in (person, other)))
    number = await db.value("SELECT number FROM pombo.workspaces WHERE id = $1", tenant.workspace)
    operator = {"authorization": f"Bearer {(await keys.create_operator(db)).key}"}

    def admin(method, path=f"/workspaces/{tenant.workspace}", **options):
        return tenant.http.request(method, f"{pombo.url}/v1/admin{path}", headers=operator, **options)

    await processor.stop()
    for each in (person, other):
        await each.publish("pending")
        await each.record(db, "pending")
        await set_aside(pombo, each.tenant.workspace, each.unsent("pending"))
    await source.send(padded(5000, name=person.marker))
    spared = await tables_with(pombo, other.marker) - {"outbox_v2", "dead_outbox"}

    assert error_of(await admin("DELETE")) == (409, "workspace_enabled")
    assert error_of(await admin("DELETE", "/workspaces/nobody")) == (404, "not_found")
    await workspaces.set_disabled(db, tenant.workspace, True)
    begun = expect(await admin("DELETE"), 202)
    assert (begun["state"], expect(await admin("DELETE"), 202)) == ("running", begun)
    assert error_of(await admin("POST", f"/workspaces/{tenant.workspace}/enable")) == (404, "not_found")
    assert [each["id"] for each in expect(await admin("GET", "/workspaces"), 200)["workspaces"]] == [
        neighbour.workspace
    ]
    assert error_of(await tenant.http.get("/events")) == (401, "invalid_credentials")
    for _ in range(3):  # and that is as far as this one gets
        await sweep.advance(db)
    await processor.start()
    done = json.loads(
        (await pombo.command("workspace", "delete", tenant.workspace, "--wait", "--json")).stdout
    )
    assert (done["erasure_id"], done["state"], done["events"]) == (begun["erasure_id"], "done", 11)

    async with open_producer(pombo.settings) as producer:  # as when `intake` is read again
        for record in await pombo.read_topic("intake"):
            await producer.send("intake", record.key, record.value)
    await neighbour.publish("last")
    await neighbour.stats_reach(published=14)

    async def is_read():
        return (await neighbour.http.get(f"{pombo.url}/metrics")).text.count(
            'lag_seconds{stage="store"} 0.0\n'
        )

    await eventually(is_read)
    for text in (person.marker, tenant.workspace, *names, *(id.removeprefix("evt_") for id in person.ids)):
        assert await tables_with(pombo, text) == set(), text
    numbered = """SELECT table_name FROM information_schema.columns
                  WHERE table_schema = 'pombo' AND column_name = 'account_number'"""
    for (table,) in await db.fetch(numbered):
        assert not await db.value(f"SELECT count(*) FROM pombo.{table} WHERE account_number = $1", number), (
            table
        )
    assert logs_with(pombo, person.marker) == []
    assert await tables_with(pombo, other.marker) >= spared > {"events", "attempts", "dead_letters"}
    assert [each.key.decode() for each in await pombo.read_topic("aside")] == [neighbour.workspace]
    assert len(await quarantine.list_all(pombo.settings)) == 1
    topics = await tenant_topics.starting_with(pombo.settings, pombo.topic("in."))
    assert [name.split(".")[2] for name in topics] == [neighbour.workspace]
    assert (await source.post(b"{}", github_headers(b"{}"))).status_code == 404
    assert error_of(await admin("DELETE")) == (404, "not_found")
    again = await admin("POST", "/workspaces", json={"id": tenant.workspace})
    assert error_of(again) == (409, "workspace_exists") and "never used again" in again.text
