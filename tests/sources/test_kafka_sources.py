"""Kafka sources, with real producers."""

import asyncio
import json
import sys
import time
from datetime import datetime

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic, RecordsToDelete
from cloudevents.core.bindings.kafka import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent

from pombo.accounts import workspaces
from tests.support import manual
from tests.support.producers import KafkaSource, event
from tests.support.stack import clean_env, eventually, run
from tests.support.tenant import expect

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


@pytest.fixture
async def inbox(tenant):
    return await tenant.subscribe()


@pytest.fixture
def new_source(pombo, exits):
    async def new_source(tenant, name="orders", **fields):
        source = await KafkaSource.create(pombo, tenant, name, **fields)
        exits.push_async_callback(tenant.http.delete, source.path)
        return source

    return new_source


@pytest.fixture
async def source(tenant, inbox, new_source):
    return await new_source(tenant)


@pytest.fixture
def new_producer(servers, exits):
    return lambda **options: exits.enter_async_context(
        AIOKafkaProducer(bootstrap_servers=servers.kafka, **options)
    )


@pytest.fixture
async def admin(servers):
    client = AIOKafkaAdminClient(bootstrap_servers=servers.kafka)
    await client.start()
    yield client
    await client.close()


async def received(tenant, inbox, count):
    """Exactly this many envelopes."""
    messages = await tenant.receive(inbox, count)
    await tenant.ack(inbox, messages)
    assert await tenant.pull(inbox) == []
    return messages


async def received_data(tenant, inbox, count):
    return [each["data"] for each in await received(tenant, inbox, count)]


async def test_the_recipe_works_as_written(pombo, tenant, inbox, exits):
    exits.push_async_callback(tenant.http.delete, "/sources/orders")
    env = clean_env(**tenant.env, POMBO_KAFKA=pombo.servers.kafka)
    create, produce, inspect = manual.examples("kafka.md", "Publish from Kafka", "sh")
    [program] = manual.examples("kafka.md", "Sending CloudEvents", "python")
    for command in (("sh", "-ec", create), ("sh", "-ec", produce), ("python", "-c", program)):
        script = command[2].replace("pombo.in.", pombo.topic("in."))
        done = await run(sys.executable if command[0] == "python" else "sh", command[1], script, env=env)
        assert done.returncode == 0, done.stderr

    events = sorted(await received(tenant, inbox, 2), key=lambda each: each["type"])
    assert [(each["type"], each["source"], each["ordering_key"], each["data"]) for each in events] == [
        ("order.paid", "source:orders", "order-7", {"order": 7}),
        ("order.shipped", "source:orders", "order-7", {"order": 7}),
    ]

    async def shows_both():
        return json.loads((await run("sh", "-ec", inspect, env=env)).stdout)["accepted"] == 2

    await eventually(shows_both)


async def test_every_compression_of_two_clients_keeps_the_partition_s_order(
    tenant, inbox, source, new_producer
):
    sent = []
    for codec in CODECS:
        ours = [f"{codec} {number} " * 9 for number in range(8)]
        await source.kcat(map(event, ours[:4]), "-p", 0, "-z", codec)
        producer = await new_producer(compression_type=None if codec == "none" else codec)
        await asyncio.gather(
            *[await producer.send(source.topic, event(each), partition=0) for each in ours[4:]]
        )
        sent += ours
    assert await received_data(tenant, inbox, len(sent)) == sent


async def test_cloud_events_arrive_in_both_modes_and_a_repeat_is_dropped(tenant, inbox, source, new_producer):
    producer = await new_producer()
    modes = [
        (to_binary_event, "1"),
        (to_structured_event, "2"),
        (to_structured_event, "1"),
        (to_binary_event, "3"),
    ]
    for mode, id in modes:
        attributes = {
            "id": id,
            "type": "order.paid",
            "source": "/shop",
            "partitionkey": "k",
            "customer": "acme",
        }
        message = mode(CloudEvent(attributes, {"id": id, "é": "🐦"}))
        await producer.send_and_wait(source.topic, message.value, b"k", headers=list(message.headers.items()))

    await source.counts_reach(3, duplicate=1)
    assert [
        (each["data"], each["customer"], each["ordering_key"]) for each in await received(tenant, inbox, 3)
    ] == [({"id": id, "é": "🐦"}, "acme", "k") for id in "123"]


async def test_only_committed_records_become_events(tenant, inbox, source, new_producer):
    producer, plain = await new_producer(transactional_id=tenant.workspace), await new_producer()
    for name in ("aborted", "committed", "aborted again", "committed again"):
        await producer.begin_transaction()
        await producer.send_and_wait(source.topic, event(name), partition=0)
        await plain.send_and_wait(source.topic, event(f"beside {name}"), partition=0)
        if name == "aborted":  # an open transaction holds up only its own partition
            await plain.send_and_wait(source.topic, event("elsewhere"), partition=1)
            assert await received_data(tenant, inbox, 1) == ["elsewhere"]
        await producer.send_and_wait(source.topic, event(name), partition=0)
        await (producer.abort_transaction() if "aborted" in name else producer.commit_transaction())

    assert await received_data(tenant, inbox, 8) == [
        *("beside aborted", "committed", "beside committed", "committed"),
        *("beside aborted again", "committed again", "beside committed again", "committed again"),
    ]
    await source.counts_reach(9)


async def test_a_bad_record_blocks_nothing_and_shows_where_it_is(tenant, inbox, source):
    await source.kcat([event(0), b"{secret", event(1), event(type="Secret Type"), event(2)], "-p", 1)
    refusal = (await source.counts_reach(3, refused=2))["last_refusal"]
    assert (refusal["cause"], refusal["partition"], refusal["offset"]) == ("invalid_type", 1, 3)
    assert "ecret" not in json.dumps(refusal)

    await source.kcat([event("unread"), event("unread")], "-p", 1, "-H", "\udcff=1")
    await source.kcat([event(3)], "-p", 1)
    refusal = (await source.counts_reach(4, refused=4))["last_refusal"]
    assert (refusal["offset"], refusal["message"]) == (6, "the names of a record's headers must be UTF-8")
    assert await received_data(tenant, inbox, 4) == [0, 1, 2, 3]


async def test_declared_types_refuse_what_http_would(tenant, inbox, source):
    declared = {"schema": {"type": "integer"}, "validation": "enforce"}
    expect(await tenant.http.put("/types/order.paid", json=declared), 200)
    expect(await tenant.http.put("/types/order.noted", json=declared | {"validation": "warn"}), 200)
    expect(await tenant.http.patch("/settings", json={"unknown_types": "reject"}), 200)

    async def is_in_force():
        await source.kcat([event(type="probe")], "-p", 1)
        refusal = (await source.read())["last_refusal"]
        return refusal and refusal["cause"] == "unknown_type"

    await eventually(is_in_force, interval=0.2)
    orders = await tenant.subscribe("order.*")
    await source.kcat([event(1), event("two"), event("three", "order.noted")], "-p", 0)
    assert await received_data(tenant, orders, 2) == [1, "three"]

    await source.kcat([event("four")], "-p", 1)

    async def names_the_schema():
        return (await source.read())["last_refusal"]["cause"] == "schema_violation"

    await eventually(names_the_schema)


async def test_a_key_that_http_has_used_drops_the_record(tenant, inbox, source):
    await tenant.publish(data="first", idempotency_key="once")
    await source.kcat(
        [event("again", idempotency_key="once"), event("new", idempotency_key="other")], "-p", 0
    )
    await source.counts_reach(1, duplicate=1)
    assert await received_data(tenant, inbox, 2) == ["first", "new"]


async def test_a_source_that_is_created_again_starts_afresh(tenant, inbox, source, new_source, admin):
    other = await new_source(tenant, "other")
    await source.kcat([event("old")] * 2, "-p", 0)
    await source.delete()
    assert source.topic not in await admin.list_topics()
    await other.kcat([event("other")])
    await other.counts_reach(1)

    source = await new_source(tenant)
    await source.kcat([event("new")] * 3, "-p", 0)
    await source.counts_reach(3)
    assert await received_data(tenant, inbox, 6) == ["old", "old", "other", "new", "new", "new"]


async def test_no_producer_s_clock_counts_also_in_a_topic_that_is_replaced_by_hand(
    tenant, inbox, source, new_producer, admin
):
    async def send_and_check(times_ms):
        producer, began = await new_producer(), time.time()
        for at_ms in times_ms:
            await producer.send_and_wait(source.topic, event(at_ms), partition=0, timestamp_ms=at_ms)
        events = await received(tenant, inbox, len(times_ms))
        assert [each["data"] for each in events] == times_ms
        assert all(
            began - 1 < datetime.fromisoformat(each["time"]).timestamp() <= time.time() for each in events
        )

    async def is_created():
        config = {"message.timestamp.after.max.ms": str(2**63 - 1), "retention.ms": "-1"}
        answer = await admin.create_topics([NewTopic(source.topic, 1, 1, topic_configs=config)])
        return not answer.topic_errors[0][1]

    await send_and_check([2**62, 1])
    await admin.delete_topics([source.topic])
    await eventually(is_created)
    await send_and_check([2**61, 2, 3])  # more than the old cursor, so that no offset is out of range


async def test_a_disabled_workspace_s_records_wait_and_their_loss_is_told(
    db, tenant, inbox, source, new_tenant, new_source, admin
):
    neighbour = await new_source(await new_tenant())
    await source.kcat([event(0)], "-p", 0)
    await source.counts_reach(1)
    await workspaces.set_disabled(db, tenant.workspace, True)
    await source.kcat(map(event, range(1, 5)), "-p", 0)
    await neighbour.kcat([event()])
    await neighbour.counts_reach(1)
    cursor = "SELECT max(claimed_offset) FROM pombo.kafka_cursors WHERE workspace = $1"
    assert await db.value(cursor, tenant.workspace) == 1

    await admin.delete_records({TopicPartition(source.topic, 0): RecordsToDelete(3)})
    await workspaces.set_disabled(db, tenant.workspace, False)
    refusal = (await source.counts_reach(3, refused=2))["last_refusal"]
    assert (refusal["cause"], refusal["offset"]) == ("records_deleted", 2)
    assert await received_data(tenant, inbox, 3) == [0, 3, 4]


async def test_a_limited_workspace_s_backlog_waits_in_kafka_and_holds_up_no_other_source(
    db, tenant, new_tenant, new_source
):
    await workspaces.change(db, tenant.workspace, {"events_per_second": 20})
    began = time.monotonic()
    flooded, sibling = await new_source(tenant), await new_source(tenant, "sibling")
    neighbour = await new_source(await new_tenant())
    await flooded.kcat(map(event, range(5000)), "-z", "zstd")

    async def has_begun():
        return (await flooded.read())["accepted"]

    await eventually(has_begun)
    for quiet in (sibling, neighbour):
        await quiet.kcat([event()])
        await quiet.counts_reach(1)
    assert await has_begun() <= 20 * (time.monotonic() - began + 2)

    await workspaces.change(db, tenant.workspace, {"events_per_second": None})
    await flooded.counts_reach(5000)
    await tenant.stats_reach(published=5001)
