"""Events of 512 KiB go every way, and nothing takes many of them at once."""

import json

import pytest

from pombo import AsyncClient
from pombo.postgres import outbox
from pombo.postgres.large_events import READ_BYTES
from pombo.queue import ledger, many
from pombo.store import reader
from tests.support.sources import Source, padded
from tests.support.stack import eventually
from tests.support.streams import EventStream, frames, open_socket, ticket_url
from tests.support.tenant import expect

SIZE = 512 * 1024
FITTING = READ_BYTES // SIZE
COUNT = FITTING + 2
DATA = [padded(SIZE, n=number) for number in range(COUNT)]


@pytest.fixture
async def send_all(pombo, tenant):
    async def send_all(**options):
        source = await Source.create(pombo, tenant, **options)
        for body in DATA:
            await source.send(body)

    return send_all


def assert_whole(datas):
    assert sorted(datas, key=lambda data: data["n"]) == list(map(json.loads, DATA))


async def pages(tenant, path, name):
    found, query = [], {"limit": 100}
    while query.get("cursor", True):
        page = expect(await tenant.http.get(path, params=query), 200)
        found.append(page[name])
        query["cursor"] = page["next_cursor"]
    return found


async def test_they_are_pushed_alone_in_batches_through_filters_and_to_customers(
    tenant, send_all, new_receiver
):
    alone, batched, filtered, customers = [await new_receiver() for _ in range(4)]
    await tenant.subscribe(url=alone.url)
    await tenant.subscribe(url=batched.url, batch={"max_bytes": 2 * 1024 * 1024})
    await tenant.subscribe(url=filtered.url, filter="event.data.n == 3 && size(event.data.pad) > 500000")
    await tenant.subscribe(url=customers.url, customer="acme")
    await send_all(customer="acme")
    await tenant.stats_reach(published=COUNT, depth=0)
    assert_whole(each.json()["data"] for each in alone.requests)
    assert_whole(each.json()["data"] for each in customers.requests)
    assert_whole(event["data"] for each in batched.requests for event in each.json()["events"])
    assert max(len(each.body) for each in batched.requests) <= 2 * 1024 * 1024
    assert [each.json()["data"]["n"] for each in filtered.requests] == [3]


async def test_they_are_pulled_streamed_and_paged(pombo, db, tenant, send_all):
    pulled, streamed, consumed = [await tenant.subscribe(mode=mode) for mode in ("pull", "websocket", "pull")]
    first = await tenant.publish()
    async with EventStream.open(tenant, await ticket_url(tenant, types=["github.*"])) as live:
        await send_all()
        await live.wait_for(COUNT)
    assert_whole(
        json.loads(block["data"])["payload"] for block in live.blocks if block.get("event") == "event"
    )
    last = await tenant.publish()
    await tenant.stats_reach(published=COUNT + 2)

    pulls = [await tenant.pull(pulled, max=100) for _ in range(2)]
    assert [len(each) for each in pulls] == [1 + FITTING, COUNT - FITTING + 1]
    ids = [message["event_id"] for each in pulls for message in each]
    assert ids == [first, *live.ids, last]
    async with open_socket(tenant, streamed) as socket:
        assert_whole(each["data"] for each in (await frames(socket, COUNT + 2))[1:-1])

    history = await pages(tenant, "/events", "events")
    assert [len(each) for each in history] == [1 + FITTING, COUNT - FITTING + 1]
    assert [event["event_id"] for each in history for event in each] == ids[::-1]
    assert len(await reader.read_after(db, tenant.workspace, 0, 500)) == 1 + FITTING

    async with AsyncClient(tenant.env["POMBO_URL"], tenant.workspace, tenant.key) as client:
        assert_whole([event.data async for event in client.events(type="github.*")])
        async with client.stream(last_event_id=first) as stream:
            assert_whole([(await anext(stream)).data for _ in DATA])
        messages = [
            each for _ in range(2) for each in await client.pull(consumed["subscription_id"], max=100)
        ]
        assert_whole(each.data for each in messages[1:-1])

    tapped = await pombo.read_topic(
        "events",
        where=lambda each: ("ce_workspace", tenant.workspace.encode()) in each.headers,
        count=COUNT + 2,
    )
    assert_whole(filter(None, (json.loads(each.value)["data"] for each in tapped)))


async def test_they_die_and_are_replayed(pombo, tenant, send_all):
    subscription = await tenant.subscribe(retry={"max_attempts": 1})
    await send_all()
    ids = [each["event_id"] for each in await tenant.receive(subscription, COUNT)]
    expect(await tenant.http.post(f"{tenant.path(subscription)}/nack", json={"ids": ids}), 200)

    dead = await pages(tenant, "/dead", "dead")
    assert [len(each) for each in dead] == [FITTING, COUNT - FITTING]
    assert_whole(letter["event"]["data"] for each in dead for letter in each)
    announced = await pombo.read_topic(
        "dead", where=lambda each: ("ce_workspace", tenant.workspace.encode()) in each.headers, count=COUNT
    )
    assert_whole(json.loads(each.value)["event"]["data"] for each in announced)

    assert expect(await tenant.http.post("/dead/replay", json={}), 202)["replayed"] == COUNT
    pulls = [await tenant.pull(subscription, max=100) for _ in range(2)]
    assert len(pulls[0]) == FITTING
    assert_whole(message["data"] for each in pulls for message in each)


async def test_a_lease_that_is_cut_says_so_and_the_dispatcher_leaves_them_to_a_worker(db, tenant, send_all):
    own, theirs = [(await tenant.subscribe(customer=each))["subscription_id"] for each in (None, "acme")]
    await send_all(customer="acme")
    await tenant.stats_reach(published=COUNT)
    cut, rest = await ledger.lease(db, own, 2, 60, ahead=500), await ledger.lease(db, own, 500, 60)
    assert (len(cut.messages), cut.was_cut, len(rest.messages), rest.was_cut) == (FITTING, True, 2, False)

    await db.fetch("UPDATE pombo.queues SET pooled = true WHERE subscription = $1", theirs)
    _, rows = await many.lease(db, tenant.workspace, [theirs], 128)
    assert [(row["needs"], row["id"]) for row in rows] == [("worker", None)]


async def test_an_outbox_gives_every_workspace_a_turn_within_its_bytes(db, workspace):
    table, batches = f"public.outbox_{workspace}", []

    async def send(rows):
        batches.append([row[0] for row in rows])

    await db.fetch(f"CREATE TABLE {table} (number bigint PRIMARY KEY, workspace text, bytes integer)")
    await db.fetch(
        f"INSERT INTO {table} SELECT n, CASE WHEN n <= 12 THEN 'a' ELSE 'b' END, {SIZE} FROM generate_series(1, 13) n"
    )

    async def is_drained():
        return not await outbox.drain(db, table, "number", send, "bytes")

    await eventually(is_drained)
    await db.fetch(f"DROP TABLE {table}")
    assert batches == [[1, 2, 3, 4, 5, 6, 7, 13], [8, 9, 10, 11, 12]]
