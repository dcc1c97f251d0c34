"""The Python client against the real API."""

import asyncio
import dataclasses
import gc
import inspect
import sys
import threading
import time
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec
import pytest

from pombo import AsyncClient, Client, PomboError, verify_webhook
from pombo.client.blocking import _loop, _run
from tests.support.receiver import Reply
from tests.support.relay import Relay, address, refuse
from tests.support.stack import clean_env, eventually, run
from tests.support.tenant import expect

AWKWARD = b'{"lone":"\\ud800 \\\\udc00","long":%b,"exact":1.10,"break":"a\xe2\x80\xa8b\xc2\x85"}' % (
    b"7" * 5000
)
AWKWARD_DATA = {"lone": "\ud800 \\udc00", "long": Decimal("7" * 5000), "exact": 1.1, "break": "a\u2028b\x85"}


@pytest.fixture
def new_client(tenant, exits):
    def new_client(url=None, kind=AsyncClient, **options):
        client = kind(url or tenant.env["POMBO_URL"], tenant.workspace, tenant.key, **options)
        exits.push_async_callback(client.aclose) if kind is AsyncClient else exits.callback(client.close)
        return client

    return new_client


@pytest.fixture
def client(new_client):
    return new_client()


@pytest.fixture
async def inbox(client):
    return (await client.create_subscription("*")).subscription_id


async def fill(client, tenant, count):
    await client.publish_many({"type": "a", "data": number} for number in range(count))
    await tenant.stats_reach(depth=count)


async def test_publish_many_batches_in_order_and_rejects_only_the_bad(client, tenant, inbox):
    bad = {
        3: ({"type": "Bad", "data": 1}, "invalid_type"),
        50: ({"type": "a", "data": 1, "source": "me"}, "unknown_field"),
        101: ({"type": "a", "data": float("nan")}, "invalid_event"),
        102: ({"type": "a", "data": b'1,"seat":"x"'}, "invalid_event"),
        103: ({"type": "a", "data": "x" * 6_000_000}, "payload_too_large"),
        104: ({"type": "a", "data": object()}, "invalid_event"),
        105: ("a", "invalid_event"),
        106: ({}, "invalid_type"),
        107: ({"idempotency_key": None}, "invalid_type"),
        249: ({"type": "a"}, "data_required"),
    }
    receipt = await client.publish_many(
        bad[n][0] if n in bad else {"type": "a", "data": n} for n in range(250)
    )
    assert [(each.index, each.code) for each in receipt.rejected] == [(n, bad[n][1]) for n in bad]
    messages = await tenant.receive(inbox, 250 - len(bad))
    assert [(each.index, each.event_id) for each in receipt.accepted] == [
        (message["data"], message["event_id"]) for message in messages
    ]


async def test_publish_takes_every_field_and_common_python_values(client, inbox):
    @dataclasses.dataclass
    class Order:
        total: Decimal
        id: uuid.UUID

    moment = datetime(2020, 1, 2, tzinfo=UTC)
    fields = {"idempotency_key": "pagamento-é", "seat": "s1", "ordering_key": "k", "deliver_at": moment}
    event_id = await client.publish("a", [Order(Decimal("1.10"), uuid.UUID(int=0)), moment], **fields)
    assert await client.publish("a", None, **fields) == event_id
    [message] = await client.pull(inbox, wait_seconds=20)
    assert {name: getattr(message, name) for name in fields} == fields
    assert (
        message.data_json
        == b'[{"total":1.10,"id":"%b"},"2020-01-02T00:00:00Z"]' % str(uuid.UUID(int=0)).encode()
    )


async def test_errors_carry_the_code_of_the_api(client):
    with pytest.raises(PomboError) as refused:
        await client.get_subscription("../stats")
    assert refused.value.status == 404
    assert refused.value.request_id.startswith("req_")
    with pytest.raises(PomboError, match=r"^invalid_type: "):
        await client.publish("Not a type", 1)


async def test_a_publish_whose_answer_is_lost_happens_once(new_client, new_receiver, tenant):
    relay = Relay(tenant)
    front = await new_receiver(relay.lose_answer, refuse(503, "service_unavailable"), answer=relay.pass_on)
    receipt = await new_client(address(front)).publish_many([{"type": "a", "data": 1}])
    assert (len(front.requests), receipt.accepted[0].duplicate) == (3, False)
    await tenant.publish("last")
    await tenant.stats_reach(published=2, intake_lag_seconds=0)


async def test_without_keys_only_a_call_that_did_nothing_is_repeated(new_client, new_receiver, tenant):
    front = await new_receiver(refuse(429, "rate_limited", retry_after=1), Relay(tenant).lose_answer)
    with pytest.raises(PomboError, match="connection_failed"):
        await new_client(address(front), idempotency_keys=False).publish("a", 1)
    first, second = front.requests
    assert second.at - first.at >= 1
    assert second.json() == {"events": [{"type": "a", "data": 1}]}


@pytest.mark.parametrize(("status", "calls"), [(502, 2), (404, 1), (200, 1)])
async def test_an_answer_from_something_else_is_named(new_client, new_receiver, status, calls):
    front = await new_receiver(answer=status)
    with pytest.raises(PomboError, match="unexpected_answer"):
        await new_client(address(front), retries=1).stats()
    assert len(front.requests) == calls


async def test_awkward_data_reaches_every_kind_of_consumer(client, inbox, new_receiver):
    receiver = await new_receiver(answer=500)
    hook = await client.create_subscription("*", url=receiver.url, delivery={"retry": {"max_attempts": 1}})

    async def dead_letters():
        return [letter.event async for letter in client.dead_letters()]

    async with client.stream() as stream:
        await client.publish("a", AWKWARD)
        events = [
            await anext(stream),
            *await client.pull(inbox, wait_seconds=20),
            *await eventually(dead_letters),
        ]
        events.append(
            verify_webhook(receiver.requests[0].body, receiver.requests[0].headers, hook.signing_secret)
        )
        assert [(event.data_json, event.data) for event in events] == [(AWKWARD, AWKWARD_DATA)] * 4
        await client.publish("again", events[0].data)
        assert (await anext(stream)).data == AWKWARD_DATA


async def test_consume_acks_on_success_and_nacks_on_failure(client, tenant, inbox, caplog):
    await fill(client, tenant, 3)
    calls = []

    async def handle(message):
        calls.append((message.data, message.delivery_count))
        if calls[-1] == (1, 1):
            raise RuntimeError("not yet")

    assert await client.consume(inbox, handle, limit=4, retry_seconds=0.1) == 4
    assert calls == [(0, 1), (1, 1), (2, 1), (1, 2)]
    assert "not yet" in caplog.text
    await tenant.stats_reach(completed=3, depth=0)


async def test_a_blocking_handler_keeps_its_lease_and_those_behind_it(client, new_client, tenant, inbox):
    await fill(client, tenant, 2)
    blocking, stolen = new_client(kind=Client), []

    def handle(message):
        if message.data == 0:
            stolen.extend(blocking.pull(inbox, wait_seconds=5.5))

    options = {"batch": 10, "lease_seconds": 5, "idle_seconds": 0}
    assert await asyncio.to_thread(blocking.consume, inbox, handle, **options) == 2
    assert stolen == []
    await tenant.stats_reach(completed=2, retries=0)


async def test_a_cancelled_loop_acks_what_it_did_and_gives_back_the_rest(client, tenant, inbox):
    await fill(client, tenant, 3)

    async def handle(message):
        if message.data == 1:
            loop.cancel()
            await asyncio.Event().wait()

    loop = asyncio.create_task(client.consume(inbox, handle))
    await asyncio.wait([loop])
    assert [message.data for message in await client.pull(inbox)] == [1, 2]
    await tenant.stats_reach(completed=1)


async def test_consume_outlasts_an_outage_and_ends_when_told(client, new_client, new_receiver, tenant, inbox):
    await fill(client, tenant, 2)
    relay, stop = Relay(tenant), threading.Event()
    front = await new_receiver(relay.pass_on, refuse(503, "service_unavailable"), None, answer=relay.pass_on)
    consuming = new_client(address(front), retries=0).consume(
        inbox, lambda message: message.data and stop.set(), batch=1, stop=stop
    )
    assert await consuming == 2
    await tenant.stats_reach(completed=2, retries=0)


async def test_the_blocking_client_never_acks_for_an_async_handler(client, new_client, tenant, inbox):
    await fill(client, tenant, 1)
    with pytest.raises(TypeError, match="AsyncClient"):
        new_client(kind=Client).consume(inbox, lambda message: asyncio.sleep(0))
    assert len(await client.pull(inbox)) == 1


async def test_a_stream_resumes_after_a_cut_and_a_refused_ticket(new_client, new_receiver, tenant):
    relay = Relay(tenant)
    script = (relay.pass_on, relay.cut_stream, refuse(401, "invalid_credentials"), relay.pass_on)
    front = await new_receiver(*script, answer=relay.cut_stream)
    async with new_client(address(front)).stream("a") as stream:
        ids = await tenant.publish_all([{"type": type, "data": None} for type in "abaaa"])
        assert [(await anext(stream)).event_id for _ in range(3)] == [ids[0], ids[2], ids[3]]


async def test_a_stream_never_hides_a_gap(client):
    with pytest.raises(PomboError, match="stream_reset"):
        async with client.stream(last_event_id="evt_" + "0" * 26):
            pass


async def test_subscriptions_dead_letters_and_stats(new_client, new_receiver, tenant):
    client, receiver = new_client(kind=Client), await new_receiver(answer=500)
    made = client.create_subscription(
        ["a"], url=receiver.url, name="n", delivery={"retry": {"max_attempts": 1}}
    )
    id = made.subscription_id
    assert client.rotate_secret(id) != made.signing_secret
    assert client.update_subscription(id, {"name": None}).name is None
    assert client.list_subscriptions() == [client.get_subscription(id)]
    assert set(msgspec.to_builtins(client.get_subscription(id))) == set(
        expect(await tenant.http.get(tenant.path(id)), 200)
    )
    client.publish_many({"type": "a", "data": number} for number in range(101))
    figures = await tenant.stats_reach(dlq_inflow=101, depth=0, intake_lag_seconds=0)
    assert msgspec.to_builtins(client.stats()) | {"intake_lag_seconds": 0} == figures
    letters = list(client.dead_letters(id, since=datetime.now(UTC) - timedelta(hours=1)))
    assert sorted(letter.event.data for letter in letters) == list(range(101))
    assert client.pause(id).paused
    assert client.replay(letters[0].event_id) == [id]
    assert client.replay_all(id) == 100
    assert client.rewind(id, "2020-01-01T00:00:00Z").depth == 101
    client.delete_subscription(id)
    assert client.list_subscriptions() == []


@pytest.mark.parametrize(
    ("arguments", "mode"),
    [
        ({}, "pull"),
        ({"url": "https://example.com"}, "webhook"),
        ({"delivery": {"topic": "orders"}}, "kafka"),
        ({"delivery": {"topic": "orders", "brokers": ["b:9092"], "sasl": {"username": "u"}}}, "kafka"),
        ({"delivery": {"queue_url": "https://example.com/q", "region": "r"}}, "sqs"),
        ({"url": "amqps://example.com", "delivery": {"exchange": ""}}, "rabbitmq"),
        ({"delivery": {"mode": "later", "topic": "orders"}}, "later"),
    ],
)
async def test_the_fields_of_a_delivery_imply_its_mode_and_pass_through(
    new_client, new_receiver, tenant, inbox, arguments, mode
):
    shown = expect(await tenant.http.get(tenant.path(inbox)), 200)
    echo = await new_receiver(answer=lambda request: Reply(body=msgspec.json.encode(shown | request.json())))
    client, given = new_client(address(echo)), arguments.get("delivery", {})
    url = {"url": arguments["url"]} if "url" in arguments else {}
    assert (await client.create_subscription("*", **arguments)).delivery == {**url, **given, "mode": mode}
    assert (await client.update_subscription(inbox, {"delivery": given})).delivery == given


async def test_a_kafka_subscription_is_made_read_and_changed(client):
    id = (await client.create_subscription("*", delivery={"topic": "orders"})).subscription_id
    await client.update_subscription(id, {"delivery": {"topic": "sales"}})
    delivery = (await client.get_subscription(id)).delivery
    assert (delivery["mode"], delivery["topic"]) == ("kafka", "sales")


async def test_verify_webhook(client, receiver, monkeypatch):
    made = await client.create_subscription("*", url=receiver.url)
    old, new = made.signing_secret, await client.rotate_secret(made.subscription_id)
    event_id = await client.publish("a", "é")
    [request] = await receiver.wait_for()
    headers = {name.title(): value for name, value in request.headers.items()}
    assert [verify_webhook(request.body, headers, secret).event_id for secret in (old, new)] == [event_id] * 2
    for body, given, secret in [
        (request.body + b" ", headers, new),
        (request.body, headers, "whsec_" + "A" * 32),
        (request.body, {}, new),
        (request.body, headers | {"X-Event-Timestamp": "1" + headers["X-Event-Timestamp"]}, new),
        (request.body, headers | {"X-Event-Signature": "é"}, new),
    ]:
        with pytest.raises(PomboError, match="invalid_signature"):
            verify_webhook(body, given, secret)
    with pytest.raises(ValueError, match="signing_secret"):
        verify_webhook(request.body, headers, "")
    later = time.time() + 301
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(PomboError, match="clock"):
        verify_webhook(request.body, headers, new)


def test_both_clients_offer_the_same_calls():
    def calls(kind):
        names = [name for name in dir(kind) if name == "__init__" or not name.startswith("_")]
        return {
            name.replace("aclose", "close"): inspect.signature(getattr(kind, name)).parameters
            for name in names
        }

    assert calls(Client) == calls(AsyncClient)


async def test_the_client_loads_no_server_code_and_survives_a_fork(tenant):
    script = """
import os, sys, pombo
assert "h11" not in sys.modules and "msgspec" not in sys.modules
with pombo.Client() as client:
    client.stats()
    if not os.fork():
        client.publish("from.child", None)
        os._exit(0)
    assert os.wait()[1] == 0
    client.publish("from.parent", None)
print(*sorted(name for name in sys.modules if name.startswith("pombo") and not name.startswith("pombo.client")))
"""
    done = await run(sys.executable, "-c", script, env=clean_env(**tenant.env))
    assert (done.stdout, done.returncode) == ("pombo\n", 0), done.stderr
    await tenant.stats_reach(published=2)


@pytest.mark.parametrize("handed_over", [False, True])
def test_an_interrupt_while_a_call_is_handed_over_leaves_nothing_running(monkeypatch, recwarn, handed_over):
    loop = _loop()
    schedule = loop.call_soon_threadsafe

    def interrupted(callback):
        monkeypatch.undo()
        if handed_over:
            schedule(callback)
        raise KeyboardInterrupt

    before = asyncio.all_tasks(loop)
    monkeypatch.setattr(loop, "call_soon_threadsafe", interrupted)
    with pytest.raises(KeyboardInterrupt):
        _run(asyncio.sleep, 60)
    gc.collect()

    assert asyncio.all_tasks(loop) <= before
    assert not [each for each in recwarn if "never awaited" in str(each.message)]
