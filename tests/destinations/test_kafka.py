"""What is particular to the mode `kafka`."""

import asyncio
import json
import struct
from collections import Counter

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import TopicAuthorizationFailedError

from pombo.destinations.brokers import DeliveryError
from pombo.destinations.kafka import cluster, connection
from pombo.destinations.kafka.own_topics import MAX_TOPICS
from pombo_cli.embedded.ports import HOST
from tests.support import manual
from tests.support.destinations.server import Gate
from tests.support.secured import PASSWORD, READER
from tests.support.stack import Deployment, Servers, eventually, read_topic
from tests.support.tenant import expect


@pytest.fixture
def outside(every_server):
    return every_server["kafka"]


def create(tenant, **delivery):
    return tenant.http.post(
        "/subscriptions", json={"types": ["*"], "delivery": {"mode": "kafka", **delivery}}
    )


def patch(tenant, subscription, **delivery):
    return tenant.http.patch(tenant.path(subscription), json={"delivery": delivery})


def refusal(response, status=400):
    error = expect(response, status)["error"]
    return f"{error['code']}: {error['message']}"


async def trial(tenant, **delivery):
    subscription = await tenant.subscribe("none", **delivery)
    result = expect(await tenant.http.post(f"{tenant.path(subscription)}/test"), 200)
    return result["error"], result["response"]


async def test_records_are_those_of_the_public_topic_by_every_way_to_a_lease(pombo, tenant, new_tenant):
    made = await tenant.subscribe("order.*", mode="kafka", topic="orders")
    name = f"out.{tenant.workspace}.orders"
    assert (made["topic"], made["delivery"]["topic"]) == (pombo.topic(name), "orders")
    await (await new_tenant()).publish()
    await tenant.publish("other")
    ids = [await tenant.publish(ordering_key='nº 7 ,"data":', customer="ana")]
    await tenant.stats_reach(completed=1)  # so that the next are leased as they are stored
    ids += await tenant.publish_all([{"type": "order.paid", "data": number} for number in range(30)])
    await tenant.stats_reach(completed=31)
    expect(await tenant.http.post(f"{tenant.path(made)}/resend", json={"ids": ids[:1]}), 202)

    def essence(record):
        return record.partition, record.key, record.value, tuple(record.headers)

    def is_its_own(record):
        return dict(record.headers)["ce_id"].decode() in ids

    written = await pombo.read_topic(name, count=32)
    public = await pombo.read_topic("events", where=is_its_own, count=31)
    assert set(map(essence, written)) == set(map(essence, public)) and len(written) == 32


async def test_a_replayed_dead_letter_keeps_its_sequence(tenant, outside):
    topic = await outside.new_topic()
    made = await tenant.subscribe(**outside.delivery("team.missing"), retry={"max_attempts": 1})
    await tenant.publish_all([{"type": "a", "data": 1}] * 2)
    await tenant.stats_reach(dlq_inflow=2)
    expect(await patch(tenant, made, topic=topic), 200)
    for dead in await tenant.dead():
        expect(await tenant.http.post(f"/dead/{dead['event_id']}/replay"), 202)
    records = await read_topic(outside.secured.kafka.address, topic, count=2)
    assert sorted(int(dict(each.headers)["ce_sequence"]) for each in records) == [1, 2]


async def test_a_workspace_has_ten_topics_which_outlive_their_subscriptions(pombo, tenant):
    answers = await asyncio.gather(*(create(tenant, topic=f"t{number}") for number in range(MAX_TOPICS + 2)))
    assert Counter(each.status_code for each in answers) == {201: MAX_TOPICS, 409: 2}
    first = next(each.json() for each in answers if each.status_code == 201)
    assert "too_many_topics" in refusal(await patch(tenant, first, topic="more"), 409)
    expect(await tenant.http.delete(tenant.path(first)), 204)
    assert first["delivery"]["topic"] in refusal(await create(tenant, topic="more"), 409)
    expect(await create(tenant, topic=first["delivery"]["topic"]), 201)

    admin = AIOKafkaAdminClient(bootstrap_servers=pombo.servers.kafka)
    await admin.start()
    await admin.delete_topics([first["topic"]])
    await admin.close()

    async def has_room():
        return (await create(tenant, topic="more")).status_code == 201

    await eventually(has_room)


async def test_brokers_do_not_lead_to_pombos_own_topics(pombo, db, tenant):
    brokers = pombo.servers.kafka.replace(HOST, "localhost")
    for topic in (*map(pombo.topic, ("intake", "events", "out.other.a", "in.other.a")), "__consumer_offsets"):
        assert "leave brokers out" in refusal(await create(tenant, brokers=brokers, topic=topic))
    made = await tenant.subscribe(mode="kafka", brokers=brokers, topic="free")
    assert "leave brokers out" in refusal(await patch(tenant, made, topic=pombo.topic("intake")))

    sql = "UPDATE pombo.subscriptions SET spec = replace(spec::text, '\"free\"', $2)::json WHERE id = $1"
    await db.fetch(sql, made["subscription_id"], json.dumps(pombo.topic("intake")))
    assert (
        expect(await tenant.http.post(f"{tenant.path(made)}/test"), 200)["error"] == "url_destination_blocked"
    )


@pytest.mark.parametrize(
    ("delivery", "words"),
    [
        ({"topic": "Orders.v1"}, "without brokers, topic must be"),
        ({"topic": "a", "tls": True}, "need brokers"),
        ({"topic": "a b", "brokers": ["localhost:1"]}, "1 to 249 of"),
        ({"topic": "a", "brokers": []}, "length >= 1"),
        ({"topic": "a", "brokers": ""}, "must be host:port"),
        ({"topic": "a", "brokers": "SASL_SSL://localhost:1"}, "without a scheme"),
        ({"topic": "a", "brokers": "localhost:99999"}, "must be host:port"),
        ({"topic": "a", "brokers": ",".join(["localhost:1"] * 11)}, "at most 10 brokers"),
        ({"topic": "a", "brokers": "localhost:1", "ca_certificate": "x"}, "needs tls"),
        ({"topic": "a", "brokers": "localhost:1", "tls": True, "ca_certificate": "é"}, "must hold PEM"),
        ({"topic": "a", "brokers": "localhost:1", "sasl": {"username": "a"}}, "`password`"),
        ({"topic": "a", "batch": {}}, "unknown field `batch`"),
    ],
)
async def test_a_mistake_is_named(tenant, delivery, words):
    message = refusal(await create(tenant, **delivery))
    assert message.startswith("invalid_delivery") and words in message


async def test_a_password_does_not_follow_a_patch_to_other_brokers(tenant, outside):
    made = await tenant.subscribe(**outside.delivery("team.a"))
    assert made["delivery"]["sasl"] == {"mechanism": "SCRAM-SHA-256"}
    expect(await tenant.http.patch(tenant.path(made), json={"delivery": made["delivery"]}), 200)
    assert "send sasl.password again" in refusal(await patch(tenant, made, brokers="localhost:1, [::1]:1"))
    moved = expect(await patch(tenant, made, brokers="localhost:1, [::1]:1", sasl={"password": "new"}), 200)
    assert moved["delivery"]["brokers"] == ["localhost:1", "[::1]:1"]


async def test_each_way_to_fail_has_its_name(tenant, outside):
    delivery = outside.delivery(await outside.new_topic())
    other_ca = outside.secured.other_ca_file.read_text()
    by_name = delivery["brokers"][0].replace(HOST, "localhost")  # which its certificate lacks
    mistakes = [
        {"ca_certificate": other_ca},
        {"brokers": by_name},
        {"tls": False, "ca_certificate": None},
        {"sasl": None},
        {"topic": await outside.new_topic("others.")},
    ]
    results = await asyncio.gather(*(trial(tenant, **delivery | each) for each in mistakes))
    assert [error.removeprefix("kafka_") for error, _ in results] == [
        *("tls_failed", "tls_failed", "connection_failed", "connection_failed", "forbidden")
    ]
    for (_, response), words in zip(
        results, ("certificate", "mismatch", "tls", "sasl", "AUTHORIZ"), strict=True
    ):
        assert words in response


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
async def test_it_signs_in_and_passes_over_a_server_that_is_down(tenant, outside, mechanism):
    delivery = outside.delivery(await outside.new_topic())
    delivery["sasl"]["mechanism"] = mechanism
    delivery["brokers"] += [f"{HOST}:{Gate().port}"] * 5
    delivery["ca_certificate"] = "\ufeff" + delivery["ca_certificate"].replace("\n", "\r\n")
    assert await trial(tenant, **delivery) == (None, None)


async def test_the_guard_covers_the_brokers_that_a_cluster_advertises(new_deployment, outside):
    deployment = await new_deployment(POMBO_WEBHOOK_ALLOW="127.0.0.2/32")
    await deployment.start_all("api")
    topic, before = await outside.new_topic(), outside.gate.connections
    async with Gate(outside.secured.ports["SASL_PLAINTEXT"], host="127.0.0.2") as allowed:
        delivery = outside.delivery(topic) | {"brokers": f"127.0.0.2:{allowed.port}", "tls": False}
        del delivery["ca_certificate"]
        assert await trial(await deployment.new_tenant(), **delivery) == ("url_destination_blocked", None)
    assert (allowed.connections, outside.gate.connections) == (1, before)
    assert await read_topic(outside.secured.kafka.address, topic) == []


@pytest.mark.parametrize(
    "answer", [b"HTTP/1.1 400 Bad Request\r\n\r\n", struct.pack(">iii", 8, 1, -1), b"\0\0\0\0" * 1000]
)
async def test_a_server_that_is_not_kafka_fails_at_once_and_quietly(pombo, tenant, answer):
    async def serve(reader, writer):
        await reader.read(1)
        writer.write(answer)
        await reader.read()
        writer.close()

    logged = pombo.role("api").log.read_text()
    async with await asyncio.start_server(serve, HOST, 0) as server:
        brokers = f"{HOST}:{server.sockets[0].getsockname()[1]}"
        error, _ = await trial(tenant, mode="kafka", brokers=brokers, topic="a")
    assert error == "kafka_connection_failed" and pombo.role("api").log.read_text() == logged


async def test_a_broker_cannot_ask_for_endless_hashing():
    scram = connection.Connection(
        HOST, 1, None, sasl_mechanism="SCRAM-SHA-256", sasl_plain_username="a", sasl_plain_password="b"
    ).authenticator_scram()
    first, _ = await scram.step(None)
    with pytest.raises(DeliveryError, match="iterations"):
        await scram.step(b"r=%b,s=c2FsdA==,i=2000000000" % first.partition(b"r=")[2])


async def test_a_workspaces_connections_are_bounded_and_given_back(servers, monkeypatch):
    monkeypatch.setattr(cluster, "MAX_CONNECTIONS", 1)
    host, port = servers.kafka.split(":")
    held, access = Counter(), cluster.Access([(host, int(port))], {}, None)
    first, second, others = (cluster.Cluster(access, "missing", each, held) for each in ("a", "a", "b"))

    async def cause_of(each):
        with pytest.raises(DeliveryError) as raised:
            await each.leaders()
        return raised.value.cause

    assert [await cause_of(each) for each in (first, second, others)] == [
        "not_found",
        "connection_failed",
        "not_found",
    ]
    first.close()
    assert await cause_of(second) == "not_found"
    second.close()
    others.close()
    assert not +held


async def test_a_customers_token_cannot_write_to_a_broker(tenant, new_customer):
    made = await tenant.subscribe(mode="kafka", topic="of-ana", customer="ana")
    assert made["delivery"]["breaker"]
    ana = await new_customer(tenant, "ana")
    for call in (
        create(ana, topic="mine"),
        patch(ana, made, topic="mine"),
        ana.http.post(f"{ana.path(made)}/test"),
    ):
        assert "webhook and pull subscriptions only" in refusal(await call, 403)


async def test_a_reader_with_the_manuals_acl_gets_one_workspaces_events_and_nothing_else(
    servers, outside, tmp_path, exits
):
    secured = outside.secured
    on_secured = Servers(secured.kafka.address, servers.database_url)
    deployment = await exits.enter_async_context(
        Deployment(on_secured, tmp_path, **secured.variables("SASL_PLAINTEXT"))
    )
    await secured.allow_as_the_manual_says(deployment)
    await deployment.start_all("api", "process")
    tenants = [await deployment.new_tenant(name) for name in ("shop", "shop-eu", "shop_eu")]
    topics = [(await each.subscribe(mode="kafka", topic="orders"))["topic"] for each in tenants]
    ids = [await each.publish() for each in tenants]
    for each in tenants:
        await each.stats_reach(completed=1)

    [command] = [
        each for each in manual.examples("destinations.md", "Who may read it") if "kafka-acls" in each
    ]
    prefix = command.partition("--topic ")[2].split()[0].replace("pombo.", deployment.topic(""))
    await secured.allow([("Topic", prefix, "Read", READER)])
    options = {
        "bootstrap_servers": f"{HOST}:{secured.ports['SASL_PLAINTEXT']}",
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_plain_username": READER,
        "sasl_plain_password": PASSWORD,
        "auto_offset_reset": "earliest",
    }
    async with AIOKafkaConsumer(topics[0], **options) as reader:
        assert await reader.topics() == {topics[0]}
        assert json.loads((await asyncio.wait_for(reader.getone(), 30)).value)["event_id"] == ids[0]
        assert await reader.getmany(timeout_ms=300) == {}
    for topic in (*topics[1:], deployment.topic("events")):
        with pytest.raises(TopicAuthorizationFailedError):
            async with AIOKafkaConsumer(**options) as reader:
                await reader._client._wait_on_metadata(topic)
