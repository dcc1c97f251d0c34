"""What is particular to the SQS destination. None of it runs against AWS."""

import asyncio
import hashlib
import json
import re
import ssl

import pytest
import trustme

from pombo.destinations.sqs import sender
from pombo.destinations.sqs.sender import Sqs
from pombo.errors import PomboError
from pombo_cli.embedded.ports import HOST, free_port
from tests.support.destinations.direct import endpoint_of, errors, leaving_nothing, listening, message, opened
from tests.support.receiver import Receiver
from tests.support.tenant import expect

UNUSED_PORT = free_port()
KEYS = {"access_key_id": "AKIAPOMBOTEST", "secret_access_key": "hunter2"}


@pytest.fixture
def server(every_server):
    return every_server["sqs"]


def delivery_to(queue_url, **fields):
    return {"mode": "sqs", "queue_url": queue_url, "region": "us-east-1", **KEYS, **fields}


def at(port, **fields):
    return delivery_to(f"http://{HOST}:{port}/1/q", **fields)


def http(status, body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return b"HTTP/1.1 %d X\r\ncontent-length: %d\r\n\r\n%b" % (status, len(body), body)


def answering(answer, requests):
    """A server that gives the same answer to each request."""

    async def serve(reader, writer):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            requests.append(await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1])))
            writer.write(answer)

    return serve


async def test_a_fifo_queue_groups_by_any_ordering_key_and_takes_a_resend(tenant, server):
    target = await server.new_target(fifo=True)
    subscription = await tenant.subscribe(**target.delivery, ordered=True)
    assert "warnings" not in subscription
    keys = ["order:7", "pedido nº 7", "k" * 129, None]
    ids = await tenant.publish_all([{"type": "a", "data": 1, "ordering_key": key} for key in keys * 3])
    await target.envelopes(12)

    groups = {}
    for each in target.messages:
        groups.setdefault(each["Attributes"]["MessageGroupId"], []).append(
            json.loads(each["Body"])["event_id"]
        )
    hashed = [f"sha256:{hashlib.sha256(key.encode()).hexdigest()}" for key in keys[1:3]]
    alone = {id: [id] for id in ids[3::4]}
    assert groups == {"order:7": ids[::4], hashed[0]: ids[1::4], hashed[1]: ids[2::4], **alone}

    for count in (2, 3):
        await tenant.shows(subscription, depth=0)
        expect(await tenant.http.post(f"{tenant.path(subscription)}/resend", json={"ids": ids[:1]}), 202)
        assert (await target.event_ids(11 + count)).count(ids[0]) == count


async def test_a_fifo_queue_without_order_is_warned_of(tenant):
    created = await tenant.subscribe(**delivery_to(f"http://{HOST}:{UNUSED_PORT}/1/q.fifo"))
    assert [each["code"] for each in created["warnings"]] == ["fifo_not_ordered"]
    assert not KEYS.keys() & created["delivery"].keys()


async def test_characters_that_sqs_refuses_are_escaped(target):
    sent = message(**{"k\uffff": "\\\ufffe é😀"})
    with opened(Sqs, target.delivery) as destination:
        assert await errors(destination, [sent]) == [None]
    [arrived] = await target.envelopes(1)
    assert json.loads(arrived) == json.loads(sent.envelope)
    assert not {"\ufffe", "\uffff"} & set(arrived.decode()) and "é😀" in arrived.decode()


async def test_keys_are_unknown_or_may_not_send(server, target):
    for keys, error in [
        (KEYS, "credentials_refused"),
        (await server.keys_that_may("sqs:ListQueues"), "forbidden"),
    ]:
        with opened(Sqs, target.delivery | keys) as destination:
            assert await errors(destination, [message()]) == [f"sqs_{error}"]


async def test_each_entry_has_its_own_outcome():
    """moto refuses a whole call, where AWS names the entries."""
    too_long = "One or more parameters are invalid. Reason: Message must be shorter than 1024 bytes."
    failed = [
        {"Id": "1", "Code": "InvalidParameterValue", "Message": too_long, "SenderFault": True},
        {"Id": "2", "Code": "InvalidMessageContents", "Message": "x" * 5000, "SenderFault": True},
        {"Id": "3", "Code": "InternalError", "SenderFault": False},
    ]
    answer, requests = http(200, {"Successful": [{"Id": "0"}, {"Id": "9"}], "Failed": failed}), []
    async with listening(answering(answer, requests)) as port:
        with opened(Sqs, at(port)) as destination:
            found = await errors(destination, [message() for _ in range(5)])
    assert found == [None, "sqs_message_too_large", "sqs_message_refused", "sqs_failed", "sqs_failed"]
    assert len(requests) == 1


def refusal(status, type, text="no"):
    return http(status, {"__type": type, "message": text})


ANSWERS = {
    "a signature": (
        refusal(403, "com.amazon.coral.service#InvalidSignatureException", "Credential=AKIAPOMBOTEST/x"),
        "credentials_refused",
    ),
    "a policy": (refusal(400, "com.amazon.coral.service#AccessDeniedException"), "forbidden"),
    "no queue": (refusal(400, "com.amazonaws.sqs#QueueDoesNotExist"), "not_found"),
    "throttling": (refusal(400, "com.amazonaws.sqs#RequestThrottled"), "failed"),
    "an outage": (http(503, b"<html>later</html>"), "failed"),
    "a redirect": (b"HTTP/1.1 307 X\r\nlocation: /elsewhere\r\ncontent-length: 0\r\n\r\n", "failed"),
    "another service": (http(200, b"ok"), "failed"),
    "other JSON": (http(200, {"Successful": [7], "Failed": "x"}), "failed"),
    "deep JSON": (http(200, b"[" * 9000), "failed"),
    "an endless body": (b"HTTP/1.1 200 X\r\ncontent-length: 99999999999\r\n\r\n" + b"\xff" * 2**20, "failed"),
    "no HTTP": (b"AMQP\0\0\x09\x01", "connection_failed"),
}


@pytest.mark.parametrize("case", ANSWERS)
async def test_a_failed_call_is_made_once_and_leaves_nothing(case, caplog):
    (answer, error), requests = ANSWERS[case], []
    async with listening(answering(answer, requests)) as port, leaving_nothing(port, caplog):
        with opened(Sqs, at(port)) as destination:
            attempts = await destination.send([message(), message()])
    assert [each.error for each in attempts] == [f"sqs_{error}"] * 2 and len(requests) == 1
    assert attempts[0].response and KEYS["access_key_id"] not in attempts[0].response


async def test_after_a_timeout_no_earlier_connection_is_used():
    is_warm = asyncio.Barrier(3)

    async def answer_once(reader, writer):
        await reader.read(2**16)
        if not answered:
            await is_warm.wait()
        writer.write(http(200, {"Successful": [{"Id": "0"}]}))

    answered = []
    async with listening(answer_once) as port:
        with opened(Sqs, at(port)) as destination:
            answered += await asyncio.gather(*(errors(destination, [message()]) for _ in range(3)))
            assert answered == [[None]] * 3
            destination._timeout_seconds = 0.2
            assert await errors(destination, [message()]) == ["sqs_timeout"]
            destination._timeout_seconds = 5
            assert await errors(destination, [message()]) == [None]


async def test_tls_is_verified_against_the_hosts_name(monkeypatch):
    authority, context, requests = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), []
    authority.issue_cert("localhost").configure_cert(context)

    async def error(host):
        with opened(Sqs, delivery_to(f"https://{host}:{port}/1/q")) as destination:
            return (await errors(destination, [message()]))[0]

    async with listening(answering(http(200, {"Successful": [{"Id": "0"}]}), requests), ssl=context) as port:
        assert await error("localhost") == "sqs_tls_failed"
        trusted = sender.trusting(authority.cert_pem.bytes().decode())
        monkeypatch.setattr(sender, "trusting", lambda _: trusted)
        assert (await error(HOST), await error("localhost")) == ("sqs_tls_failed", None)
    assert len(requests) == 1


async def test_clients_share_one_service_model(target):
    async def model():
        with opened(Sqs, target.delivery) as destination:
            assert await errors(destination, [message()]) == [None]
            return (await destination._client.get())._sdk.meta.service_model._service_description

    first, second = await asyncio.gather(model(), model())
    assert first is second


async def test_the_hosts_aws_settings_are_not_read_and_no_key_is_logged(
    new_deployment, server, target, tmp_path
):
    home = tmp_path / "home"
    for name in ("config", "credentials", "models/sqs/2999-01-01/service-2.json"):
        (path := home / ".aws" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("reading this is an error")
    async with Receiver() as trap:
        url = f"http://{HOST}:{trap.port}"
        traps = "AWS_EC2_METADATA_SERVICE_ENDPOINT AWS_CONTAINER_CREDENTIALS_FULL_URI AWS_ENDPOINT_URL_SQS"
        variables = dict.fromkeys([*traps.split(), "HTTP_PROXY", "http_proxy"], url) | {
            "HOME": home,
            "NO_PROXY": None,
            "no_proxy": None,
            "AWS_DEFAULTS_MODE": "auto",
            "AWS_PROFILE": "missing",
            "AWS_DATA_PATH": home / ".aws/models",
            "AWS_USE_FIPS_ENDPOINT": "true",
            "AWS_MAX_ATTEMPTS": "many",
            "AWS_ACCESS_KEY_ID": server.secrets[0],
            "AWS_SECRET_ACCESS_KEY": server.secrets[1],
            "AWS_SESSION_TOKEN": "of-the-host",
            "POMBO_LOG_LEVEL": "debug",
        }
        deployment = await new_deployment()
        await deployment.migrate()
        api = await deployment.start("api", **variables)
        tenant = await deployment.new_tenant()
        for keys, error in [({}, None), (KEYS, "sqs_credentials_refused")]:
            path = tenant.path(await tenant.subscribe(**target.delivery | keys))
            assert expect(await tenant.http.post(f"{path}/test"), 200)["error"] == error
        assert trap.requests == []
    assert not [each for each in (*server.secrets, *KEYS.values()) if each in api.log.read_text()]


@pytest.mark.parametrize(
    "host",
    [
        "sqs.eu-west-1.amazonaws.com",
        "SQS-FIPS.eu-west-1.amazonaws.com",
        "sqs.eu-west-1.api.aws",
        "vpce-1a-2b.sqs.eu-west-1.vpce.amazonaws.com",
        "eu-west-1.queue.amazonaws.com",
    ],
)
def test_a_queue_in_another_region_is_named(host):
    """These rules need no network."""
    with pytest.raises(PomboError, match="queue_url is in eu-west-1, but region is us-east-1"):
        endpoint_of(delivery_to(f"https://{host}/1/q"))
    assert endpoint_of(delivery_to(f"https://{host}/1/q", region="eu-west-1")).credentials == KEYS


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"queue_url": "arn:aws:sqs:us-east-1:1:q"}, "invalid_url", "not its ARN"),
        ({"queue_url": "orders"}, "invalid_url", "queue_url"),
        ({"queue_url": f"http://{HOST}:{UNUSED_PORT}"}, "invalid_url", "the queue's name"),
        ({"queue_url": f"http://{HOST}:{UNUSED_PORT}/1/q?a=b"}, "invalid_url", "the queue's name"),
        ({"queue_url": f"http://u:hunter2@{HOST}:{UNUSED_PORT}/1/q"}, "url_has_credentials", "queue_url"),
        ({"region": "US East"}, "invalid_delivery", "such as us-east-1"),
        ({"secret_access_key": "hunter2\n"}, "invalid_delivery", "without spaces"),
        ({"access_key_id": None}, "invalid_delivery", "access_key_id"),
    ],
)
async def test_mistakes_are_named_without_quoting_a_key(tenant, fields, code, words):
    body = {"types": ["*"], "delivery": at(UNUSED_PORT) | fields}
    error = expect(await tenant.http.post("/subscriptions", json=body), 400)["error"]
    assert error["code"] == code and words in error["message"] and "hunter2" not in error["message"]
