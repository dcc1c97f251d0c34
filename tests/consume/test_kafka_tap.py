"""The public topics, read as docs/kafka.md shows: with kcat, and with the CloudEvents SDK."""

import asyncio
import json
import sys
from datetime import datetime
from subprocess import PIPE

import pytest
from aiokafka.partitioner import DefaultPartitioner
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary_event

from tests.support import manual
from tests.support.stack import Deployment, run


@pytest.fixture(scope="module")
async def pombo(servers, tmp_path_factory):
    """In place of the shared one: the examples read whole topics, which other tests fill."""
    async with Deployment(servers, tmp_path_factory.mktemp("tap")) as deployment:
        await deployment.start_all("api", "process")
        yield deployment


def example(pombo, heading, number=0):
    """With this deployment's topics, whose prefix is its own."""
    return manual.examples("kafka.md", heading)[number].replace("pombo.", pombo.topic(""))


async def tap(pombo, tenant, topic, count):
    def is_ours(record):
        return dict(record.headers)["ce_workspace"] == tenant.workspace.encode()

    return await pombo.read_topic(topic, where=is_ours, count=count)


async def test_each_event_is_one_cloudevent_in_a_gapless_sequence(pombo, tenant, receiver):
    await tenant.subscribe("order.paid", url=receiver.url)
    keyed = [{"type": "cart.changed", "data": n, "ordering_key": f"maçã-{n % 3}"} for n in range(60)]
    twice = [{"type": "order.paid", "data": {"note": "pão"}, "idempotency_key": "once"}]
    answers = await asyncio.gather(*map(tenant.publish_all, (keyed, twice, twice)))
    ids = {event_id for answer in answers for event_id in answer}
    records = await tap(pombo, tenant, "events", 61)

    events = [from_binary_event(KafkaMessage(dict(each.headers), each.key, each.value)) for each in records]
    assert sorted(event.get_id() for event in events) == sorted(ids)
    assert sorted(event.get_extension("sequence") for event in events) == [f"{n:020}" for n in range(1, 62)]
    listed = {name for row in manual.table("kafka.md", "Events") for name in manual.quoted(row[0])}
    for record, event in zip(records, events, strict=True):
        envelope = event.get_data()
        assert dict(record.headers).keys() == listed - {"ce_customer", "traceparent"}
        assert (event.get_specversion(), event.get_datacontenttype()) == ("1.0", "application/json")
        assert (event.get_id(), event.get_type()) == (envelope["event_id"], envelope["type"])
        assert (event.get_source(), event.get_time()) == (
            envelope["source"],
            datetime.fromisoformat(envelope["time"]),
        )
        key = (
            f"{tenant.workspace}/{envelope['ordering_key']}" if "ordering_key" in envelope else event.get_id()
        )
        assert record.key.decode() == key

    for line in range(3):
        same_key = [each for each in records if each.key.endswith(f"maçã-{line}".encode())]
        assert len({each.partition for each in same_key}) == 1
        assert [json.loads(each.value)["data"] for each in same_key] == list(range(line, 60, 3))
    [request] = await receiver.wait_for(1)
    assert request.body in [record.value for record in records]


@pytest.mark.parametrize(("topic", "number"), [("events", 0), ("dead", 1)])
async def test_the_kcat_examples(topic, number, pombo, tenant, new_receiver):
    await tenant.subscribe(url=(await new_receiver(answer=500)).url, retry={"max_attempts": 1})
    event_id = await tenant.publish(ordering_key="cart-7")
    [record] = await tap(pombo, tenant, topic, 1)

    tapped = await run("sh", "-ec", example(pombo, "With kcat", number), env=pombo.env())
    assert tapped.returncode == 0, tapped.stderr
    [line] = [line for line in tapped.stdout.split("\n") if event_id in line]
    if topic == "events":
        key, headers, value = line.split("\t")
        assert key == f"{tenant.workspace}/cart-7"
        assert {f"ce_id={event_id}", f"ce_sequence={1:020}"} < set(headers.split(","))
        assert value.encode() == record.value
    else:
        assert [json.loads(line)] == await tenant.dead()
        assert record.key.decode() == f"{tenant.workspace}/cart-7"


async def test_the_python_example(pombo, tenant):
    event_id = await tenant.publish("order.paid", {"order": 7})
    program = example(pombo, "With the CloudEvents SDK")
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-uc", program, env=pombo.env(), stdout=PIPE
    )
    try:
        async with asyncio.timeout(60):
            while event_id not in (line := (await process.stdout.readline()).decode()):
                assert line, "the example has ended"
    finally:
        process.kill()
        await process.communicate()
    assert line == f"{tenant.workspace} 1 {event_id} order.paid {{'order': 7}}\n"


async def test_every_record_is_on_its_keys_partition(pombo, tenant):
    await tenant.publish_all([{"type": "t", "data": n} for n in range(150)])

    for record in await tap(pombo, tenant, "events", 150):
        assert record.partition == DefaultPartitioner()(record.key, [0, 1], [0, 1])


async def test_a_source_that_is_not_a_uri_reference_is_escaped_in_its_header_only(pombo, new_tenant):
    tenant = await new_tenant(application="Loja São João")
    await tenant.publish()

    [record] = await tap(pombo, tenant, "events", 1)
    assert dict(record.headers)["ce_source"] == b"Loja%20S%C3%A3o%20Jo%C3%A3o"
    assert json.loads(record.value)["source"] == "Loja São João"


async def test_a_customer_is_in_the_header_and_the_envelope_only_when_set(pombo, tenant):
    await tenant.publish_all([{"type": "a", "data": 1, "customer": each} for each in ("acme", None)])

    records = sorted(await tap(pombo, tenant, "events", 2), key=lambda each: dict(each.headers)["ce_id"])

    assert [dict(each.headers).get("ce_customer") for each in records] == [b"acme", None]
    assert records[0].value.endswith(b'null,"customer":"acme","data":1}')
    assert b"customer" not in records[1].value
