"""What is particular to the RabbitMQ destination."""

import asyncio
import json
import struct

import pamqp.frame
import psutil
import pytest
import trustme
from pamqp import commands
from pamqp.body import ContentBody
from pamqp.header import ContentHeader
from pamqp.heartbeat import Heartbeat

from pombo.destinations.rabbitmq.channel import encode
from pombo.destinations.rabbitmq.sender import RabbitMQ
from pombo.destinations.rabbitmq.url import parse
from pombo_cli.embedded.ports import HOST
from tests.support.destinations.direct import errors, leaving_nothing, listening, message, opened
from tests.support.destinations.rabbitmq import FORBIDDEN, USER, RabbitMQServer, url_of
from tests.support.destinations.server import MAX_MESSAGE_BYTES
from tests.support.stack import eventually
from tests.support.tenant import expect


@pytest.fixture
def server(every_server):
    return every_server["rabbitmq"]


def ids(messages):
    return sorted(f"evt_{each.id}" for each in messages)


async def attempt_with(delivery):
    with opened(RabbitMQ, delivery) as destination:
        [attempt] = await destination.send([message()])
    return attempt


def test_the_test_server_listens_on_loopback_alone(server):
    processes = [psutil.Process(each.pid) for each in (server.broker, server.epmd)]
    sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
    assert len(sockets) >= 4 and {each.laddr.ip for each in sockets} <= {HOST, "::1"}


async def test_a_message_is_persistent_and_routed_by_its_type(tenant, server):
    target = await server.new_target(binding="order.*")
    await tenant.subscribe(**target.delivery, retry={"max_attempts": 1})
    paid, other = await tenant.publish("order.paid"), await tenant.publish("user.made")

    assert await target.event_ids(1) == [paid]
    [arrived] = target.messages
    assert arrived.routing_key == "order.paid"
    assert {name: value for name, value in arrived.header.properties if value} == {
        "content_type": "application/json",
        "delivery_mode": 2,
        "message_id": paid,
        "message_type": "order.paid",
    }
    await tenant.stats_reach(dlq_inflow=1)
    assert [(each["event_id"], each["last_error"]) for each in await tenant.dead()] == [
        (other, "rabbitmq_unroutable")
    ]


def test_a_batch_has_the_frames_that_pamqp_would_write():
    messages, frames = [message("a", 4088), message("a"), message("b.c", 9000)], []
    for each in messages:
        type, body = each.type.decode(), each.envelope
        properties = commands.Basic.Properties(
            "application/json", delivery_mode=2, message_id=f"evt_{each.id}", message_type=type
        )
        frames += [
            commands.Basic.Publish(0, "x", type, mandatory=True),
            ContentHeader(0, len(body), properties),
        ]
        frames += [ContentBody(body[at : at + 4088]) for at in range(0, len(body), 4088)]
    assert encode(messages, b"x", 7, 4096) == b"".join(pamqp.frame.marshal(each, 7) for each in frames)


async def test_returned_messages_fail_alone(server):
    target = await server.new_target(binding="bound")
    messages = [message("bound" if number % 3 else "loose", 15_000) for number in range(300)]
    with opened(RabbitMQ, target.delivery) as destination:
        assert await errors(destination, messages) == ["rabbitmq_unroutable", None, None] * 100
    assert len(await target.event_ids()) == 200


async def test_a_full_queue_fails_only_the_messages_that_it_rejects(server):
    target = await server.new_target(arguments={"x-max-length": 3, "x-overflow": "reject-publish"})
    with opened(RabbitMQ, target.delivery) as destination:
        attempts = await destination.send([message() for _ in range(5)])
    assert [each.error for each in attempts] == [None] * 3 + ["rabbitmq_failed"] * 2
    assert "queue is full" in attempts[-1].response and not attempts[-1].blames_event


async def test_large_messages_cost_no_other_call_a_failure_or_a_duplicate(server, target, caplog):
    sizes = [0, MAX_MESSAGE_BYTES + 1, 0, MAX_MESSAGE_BYTES, 900_000, 17_000, 0]
    calls = [[message(size_bytes=size) for size in sizes] for _ in range(8)]
    async with leaving_nothing(server.gate.port, caplog):
        with opened(RabbitMQ, target.delivery) as destination:
            outcomes = await asyncio.gather(*(errors(destination, each) for each in calls))
    assert outcomes == [["rabbitmq_message_too_large" if n > MAX_MESSAGE_BYTES else None for n in sizes]] * 8
    taken = [each for call in calls for each in call if len(each.envelope) <= MAX_MESSAGE_BYTES]
    assert sorted(await target.event_ids()) == ids(taken)


async def test_a_type_that_the_user_may_not_publish_fails_alone(server):
    target = await server.new_target("amq.topic")
    first, second = ([message(type) for type in ("a", "secret", "b", "secret")] for _ in range(2))
    with opened(RabbitMQ, target.delivery) as destination:
        for messages in (first, second):
            assert await errors(destination, messages) == [None, "rabbitmq_forbidden"] * 2
    arrived = await target.event_ids()
    assert sorted(set(arrived)) == ids(first[::2] + second[::2])
    assert [arrived.count(id) for id in ids(second[::2])] == [1, 1]


@pytest.mark.parametrize(
    ("url", "exchange", "error", "words"),
    [
        ({"password": "wrong"}, "amq.direct", "credentials_refused", "Login was refused"),
        ({"virtual_host": "não há"}, "amq.direct", "not_found", "vhost não há not found"),
        ({"virtual_host": "/"}, "amq.direct", "forbidden", "access to vhost '/' refused for this user"),
        ({}, "câmbio", "not_found", "no exchange 'câmbio' in vhost 'loja/sp'"),
        ({}, FORBIDDEN, "forbidden", f"access to exchange '{FORBIDDEN}'"),
        ({}, "", "unroutable", "NO_ROUTE"),
    ],
)
async def test_a_refusal_has_the_brokers_words_and_no_credential(server, caplog, url, exchange, error, words):
    async with leaving_nothing(server.port, caplog):
        attempt = await attempt_with(
            {"mode": "rabbitmq", "url": url_of(server.port, **url), "exchange": exchange}
        )
    assert attempt.error == f"rabbitmq_{error}"
    assert words in attempt.response and USER not in attempt.response


async def test_tls_is_verified_against_the_hosts_name(tenant, server, target):
    async def error(authority, **url):
        url = url_of(**{"port": server.tls_port, "scheme": "amqps", "host": "localhost"} | url)
        pem = authority and "\ufeff" + authority.cert_pem.bytes().decode().replace("\n", "\r\n")
        subscription = await tenant.subscribe(**target.delivery | {"url": url, "ca_certificate": pem})
        return expect(await tenant.http.post(f"{tenant.path(subscription)}/test"), 200)["error"]

    assert await error(server.authority, host=HOST) == "rabbitmq_tls_failed"
    assert await error(trustme.CA()) == "rabbitmq_tls_failed"
    assert await error(None) == "rabbitmq_tls_failed"
    assert await error(server.authority, port=server.port) == "rabbitmq_tls_failed"
    assert await error(None, scheme="amqp") == "rabbitmq_failed"
    assert await target.event_ids() == []
    assert await error(server.authority) is None
    assert len(await target.event_ids()) == 1


async def test_a_connection_that_the_broker_has_closed_costs_no_attempt(server, target):
    with opened(RabbitMQ, target.delivery) as destination:
        assert await errors(destination, [message()]) == [None]
        await server.control("close_all_user_connections", USER, "for maintenance")
        await eventually(lambda: not destination._connection.takes_calls)
        assert await errors(destination, [message()]) == [None]
    assert len(await target.event_ids()) == 2


async def test_a_memory_alarm_is_named_and_outlived(tmp_path, caplog):
    """On a broker of its own, which also takes messages of many frames."""
    async with RabbitMQServer(tmp_path, max_message_bytes=2**21).running() as server:
        target, large = await server.new_target(), message(size_bytes=1_000_000)
        delivery = target.delivery | {"url": url_of(server.port), "timeout_seconds": 1}
        await server.control("set_vm_memory_high_watermark", "absolute", "1")
        with opened(RabbitMQ, delivery) as destination:
            [attempt] = await destination.send([message()])
            assert attempt.error == "rabbitmq_timeout"
            assert attempt.response == "the broker has blocked publishers: low on memory"
            await server.control("set_vm_memory_high_watermark", "0.9")
            assert await errors(destination, [large]) == [None]
        assert large.envelope in await target.envelopes()
    assert not server.broker.running and not server.epmd.running


def frame(kind, payload, channel=0):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def method(command, channel=0):
    return pamqp.frame.marshal(command, channel)


def start_with_overlapping_tables(depth):
    """Each table claims to end before its value, which the array around it then reads again."""
    value = b"V"
    for _ in range(depth):
        value = b"A" + (len(value) + 6).to_bytes(4) + b"F\0\0\0\1\0" + value
    entries = b"\0" + value
    return frame(1, struct.pack(">IBBI", commands.Connection.Start.index, 0, 9, len(entries)) + entries)


START = method(commands.Connection.Start(server_properties={"capabilities": {"publisher_confirms": True}}))
HANDSHAKE = [
    START,
    method(commands.Connection.Tune(channel_max=1, frame_max=9)),
    method(commands.Connection.OpenOk()),
    method(commands.Channel.OpenOk(), 1),
    method(commands.Confirm.SelectOk(), 1),
]
RETURN = method(commands.Basic.Return(312, "NO_ROUTE", "x", "a"), 1) + method(ContentHeader(0, 2**40), 1)
ENDLESS = {
    "silence": ([], b"", "timeout"),
    "http": ([b"HTTP/1.1 400 Bad Request\r\n\r\n"], b"", "failed"),
    "a huge frame": ([struct.pack(">BHI", 1, 0, 2**32 - 1)], b"x" * 2**16, "failed"),
    "tables that overlap": ([start_with_overlapping_tables(24)], b"", "failed"),
    "silence after the greeting": ([START], b"", "timeout"),
    "no confirm": (HANDSHAKE, b"", "timeout"),
    "heartbeats": (HANDSHAKE, method(Heartbeat()) * 8192, "failed"),
    "confirms of nothing": (HANDSHAKE, method(commands.Basic.Ack(99), 1) * 4096, "failed"),
    "frames of other channels": (HANDSHAKE, method(commands.Basic.Ack(1), 9) * 4096, "failed"),
    "an endless return": ([*HANDSHAKE, RETURN], frame(3, b"x" * 2**16, 1), "unroutable"),
}


@pytest.mark.parametrize("case", ENDLESS)
async def test_a_broken_server_costs_bounded_time_and_leaves_nothing(case, caplog):
    answers, flood, error = ENDLESS[case]
    flooded_bytes = 0

    async def serve(reader, writer):
        nonlocal flooded_bytes
        for answer in answers:
            await reader.read(2**16)
            writer.write(answer)
        while flood:
            writer.write(flood)
            await writer.drain()
            await asyncio.sleep(0.01)
            flooded_bytes += len(flood)

    async with listening(serve) as port, leaving_nothing(port, caplog):
        delivery = {"mode": "rabbitmq", "url": url_of(port), "exchange": "x", "timeout_seconds": 1}
        assert (await attempt_with(delivery)).error == f"rabbitmq_{error}"
    assert flooded_bytes < 2**21


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("amqp://u:p@h", ("amqp://h", "h", 5672, "/", "u", "p")),
        ("AMQPS://u:p@H/", ("amqps://H/", "h", 5671, "/", "u", "p")),
        ("amqp://u:p@h//", ("amqp://h//", "h", 5672, "/", "u", "p")),
        (
            "amqp://a%40b:p@:%2F+@[::1]:9/%2f%252F",
            ("amqp://[::1]:9/%2f%252F", "::1", 9, "/%2F", "a@b", "p@:/+"),
        ),
    ],
)
def test_urls_are_read_as_people_write_them(url, parts):
    found = parse(url)
    assert (found.listed, found.host, found.port, found.virtual_host, found.user, found.password) == parts


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"url": f"amqp://{HOST}"}, "invalid_url", "a user and a password"),
        ({"url": f"amqp://hunter2@{HOST}"}, "invalid_url", "a user and a password"),
        ({"url": f"amqp://u:hunter2/x@{HOST}"}, "invalid_url", "percent-encoded"),
        ({"url": f"amqp://u:hunter2%00@{HOST}"}, "invalid_url", "control characters"),
        ({"url": f"amqps://u:hunter2@{HOST}/?cafile=ca.pem"}, "invalid_url", "no query"),
        ({"url": f"https://u:hunter2@{HOST}"}, "invalid_url", "amqps://"),
        ({"url": f"amqp://u:hunter2@{HOST}/{'v' * 128}"}, "invalid_url", "127 bytes"),
        ({"exchange": "é" * 128}, "invalid_delivery", "255 bytes"),
        ({"exchange": None}, "invalid_delivery", "exchange"),
        ({"ca_certificate": "x"}, "invalid_delivery", "amqps://"),
        ({"url": f"amqps://u:hunter2@{HOST}", "ca_certificate": "x"}, "invalid_delivery", "PEM"),
    ],
)
async def test_mistakes_are_named_without_quoting_the_password(tenant, fields, code, words):
    delivery = {"mode": "rabbitmq", "url": f"amqp://u:hunter2@{HOST}", "exchange": "x"} | fields
    error = expect(await tenant.http.post("/subscriptions", json={"types": ["*"], "delivery": delivery}), 400)
    assert error["error"]["code"] == code and words in error["error"]["message"]
    assert "hunter2" not in json.dumps(error)


async def test_only_the_listed_url_keeps_the_credentials(tenant, server, target):
    created = await tenant.subscribe(**target.delivery)
    listed, path = created["delivery"], tenant.path(created)
    assert listed["url"] == f"amqp://{HOST}:{server.gate.port}/loja%2Fsp"

    assert expect(await tenant.http.patch(path, json={"delivery": listed}), 200)["delivery"] == listed
    assert expect(await tenant.http.post(f"{path}/test"), 200)["error"] is None
    moved = {"url": f"amqp://{HOST}:{server.port}/loja%2Fsp"}
    refusal = expect(await tenant.http.patch(path, json={"delivery": moved}), 400)
    assert "a user and a password" in refusal["error"]["message"]
