"""Webhook requests, and receivers that misbehave."""

import asyncio
import hashlib
import hmac
import itertools

import pytest
from standardwebhooks import Webhook

from pombo.destinations import retry
from pombo.model import signing
from pombo.queue.messages import Attempt, Message
from tests.support.receiver import Reply, hang
from tests.support.stack import eventually
from tests.support.tenant import expect

ONCE = {"max_attempts": 1}


def signature(secret, request):
    signed = request.headers["x-event-timestamp"].encode() + b"." + request.body
    return "v1=" + hmac.new(secret.encode(), signed, hashlib.sha256).hexdigest()


async def attempts_of(tenant, event_id):
    """Those of the event's one delivery, once it has ended."""

    async def ended():
        [delivery] = expect(await tenant.http.get(f"/events/{event_id}"), 200)["deliveries"]
        return delivery["state"] != "pending" and delivery["attempts"]

    return await eventually(ended)


def raw(*pieces, then=None):
    async def answer(request):
        for piece in pieces:
            request.writer.write(piece)
            await request.writer.drain()
        if then:
            await then(request)

    return answer


async def drip(request):
    while True:
        request.writer.write(b"x")
        await request.writer.drain()
        await asyncio.sleep(0.1)


async def test_a_request_is_signed_both_ways_and_keeps_its_query(tenant, receiver):
    query = "?a=%7e+b&c='\"<>|{}&d=%zz&"
    secret = (await tenant.subscribe(url=receiver.url + query + "#fragment"))["signing_secret"]
    event_id = await tenant.publish("order.paid", {"total": 1})

    [request] = await receiver.wait_for()

    assert Webhook(secret).verify(request.body, dict(request.headers))["event_id"] == event_id
    assert request.headers["x-event-signature"] == signature(secret, request)
    assert "x-event-signature-previous" not in request.headers
    assert (request.event_id, request.headers["x-event-type"]) == (event_id, "order.paid")
    assert (request.method, request.target) == ("POST", "/hook" + query)
    assert request.headers["content-type"] == "application/json"


async def test_a_rotated_secret_signs_beside_the_new_one_until_the_overlap_ends(tenant, receiver):
    subscription = await tenant.subscribe(url=receiver.url)
    rotate = f"{tenant.path(subscription)}/rotate-secret"
    await tenant.publish()
    await receiver.wait_for()

    old, new = subscription["signing_secret"], expect(await tenant.http.post(rotate), 200)["signing_secret"]
    await tenant.publish()
    during = (await receiver.wait_for(2))[1]
    last = expect(await tenant.http.post(rotate, json={"overlap_seconds": 0}), 200)["signing_secret"]
    await tenant.publish()
    after = (await receiver.wait_for(3))[2]

    assert during.headers["x-event-signature"] == signature(new, during)
    assert during.headers["x-event-signature-previous"] == signature(old, during)
    assert all(Webhook(secret).verify(during.body, dict(during.headers)) for secret in (old, new))
    assert after.headers["x-event-signature"] == signature(last, after)
    assert "x-event-signature-previous" not in after.headers
    assert " " not in after.headers["webhook-signature"]


async def test_a_callers_own_secret_signs_is_encrypted_and_is_not_rotated(tenant, receiver, db):
    secret = signing.new_secret()
    subscription = await tenant.subscribe(url=receiver.url, secret=secret)
    await tenant.publish()

    [request] = await receiver.wait_for()

    assert request.headers["x-event-signature"] == signature(secret, request)
    row = await db.row("SELECT * FROM pombo.subscriptions WHERE id = $1", subscription["subscription_id"])
    assert secret[6:] not in str(list(row)) + (await tenant.http.get("/subscriptions")).text
    for target, code in (
        (subscription, "secret_not_managed"),
        (await tenant.subscribe(), "wrong_delivery_mode"),
    ):
        assert (
            expect(await tenant.http.post(f"{tenant.path(target)}/rotate-secret"), 409)["error"]["code"]
            == code
        )


async def test_each_misbehaviour_has_its_outcome_and_later_events_flow(new_tenant, new_receiver):
    elsewhere = await new_receiver()
    ok = b"HTTP/1.1 200 OK\r\n"
    cases = [
        (hang, None, "webhook_timeout"),
        (raw(b"HTTP/1.1 200 OK\r\nx-slow: ", then=drip), None, "webhook_timeout"),
        (raw(ok + b"content-length: 9999\r\n\r\n", then=drip), 200, None),
        (Reply(302, {"location": elsewhere.url}), 302, "webhook_status_302"),
        (Reply(200, {"set-cookie": "a=b"}), 200, None),
        (raw(ok + b"content-length: 52428800\r\n\r\n", *[b"x" * 2**20] * 50), 200, None),
        (Reply(500, body=bytes(range(256))), 500, "webhook_status_500"),
        (Reply(200, {"content-encoding": "gzip"}, b"not gzip"), 200, None),
        (Reply(429, {"retry-after": "\xb2"}), 429, "webhook_status_429"),
        (raw(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n", then=hang), 204, None),
        (raw(ok + b"transfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"), 200, None),
        (raw(b"HTTP/1.0 200 OK\r\n\r\nuntil the close"), 200, None),
        (raw(b"HTTP/1.1 200 OK\nContent-Length: 0\n\n"), 200, None),
        (raw(ok + b"x: y\r\n" * 50_000), None, "webhook_connection_failed"),
        (raw(b"\x00\xffnot HTTP"), None, "webhook_connection_failed"),
        (raw(), None, "webhook_connection_failed"),
    ]

    async def outcome(answer):
        tenant, receiver = await new_tenant(), await new_receiver(answer)
        await tenant.subscribe(url=receiver.url, timeout_seconds=2, retry=ONCE)
        event_id = await tenant.publish()
        await receiver.wait_for()
        [attempt] = await attempts_of(tenant, event_id)
        await receiver.stop()
        await receiver.start()
        await tenant.publish()
        assert "cookie" not in (await receiver.wait_for(2))[1].headers
        assert len(attempt["response"] or "") <= 4096
        return attempt["status"], attempt["error"]

    assert await asyncio.gather(*(outcome(case[0]) for case in cases)) == [case[1:] for case in cases]
    assert elsewhere.requests == []


async def test_a_kept_connection_that_the_receiver_drops_costs_no_attempt(tenant, new_receiver):
    receiver = await new_receiver(200, raw())
    await tenant.subscribe(url=receiver.url, retry=ONCE, max_in_flight=1)

    await tenant.publish_all([{"type": "a", "data": number} for number in range(20)])

    await tenant.stats_reach(completed=20, retries=0)
    assert receiver.connections == 2


async def test_retries_back_off_and_honour_retry_after(tenant, new_receiver):
    receiver = await new_receiver(
        500, 500, Reply(429, {"retry-after": "1"}), Reply(503, {"retry-after": "9999"})
    )
    await tenant.subscribe(url=receiver.url, retry={"initial_seconds": 0.1, "max_seconds": 1.2})
    await tenant.publish()

    requests = await receiver.wait_for(5)

    gaps = [later.at - earlier.at for earlier, later in itertools.pairwise(requests)]
    assert all(gap >= least for gap, least in zip(gaps, [0.1, 0.2, 1, 1.2], strict=True)), gaps
    await tenant.stats_reach(completed=1, retries=4, dlq_inflow=0)


@pytest.mark.parametrize(
    ("count", "jitter", "retry_after", "seconds"),
    [
        (1, 0, 0, 10),
        (2, 1, 0, 22),
        (7, 0, 0, 600),
        (100, 0, 0, 600),
        (1, 0, 3, 10),
        (1, 0, 45, 45),
        (1, 0, 1e9, 600),
    ],
)
def test_the_default_backoff(count, jitter, retry_after, seconds):
    attempt = Attempt(Message("", count, 0, 0, b""), 0, retry_after_seconds=retry_after)

    assert retry.backoff_seconds(retry.WebhookRetry(), attempt, jitter) == pytest.approx(seconds)


async def test_a_hanging_receiver_fills_its_own_sockets_and_no_others(tenant, new_receiver):
    stuck, healthy = await new_receiver(answer=hang), await new_receiver()
    await tenant.subscribe(url=stuck.url, max_in_flight=3, timeout_seconds=30)
    await tenant.subscribe(url=healthy.url)

    published = await tenant.publish_all([{"type": "a", "data": number} for number in range(300)])

    await tenant.stats_reach(completed=300, depth=300)
    assert sorted(healthy.event_ids) == published
    assert len(stuck.requests) == 3


async def test_customers_whose_receivers_have_never_answered_leave_sockets_to_the_others(
    new_deployment, new_receiver
):
    """The workspace has 128, of which 32 are kept."""
    pombo = await new_deployment(POMBO_WEBHOOK_SOCKETS=256)
    await pombo.start_all("api", "process")
    tenant, stuck, healthy = await pombo.new_tenant(), await new_receiver(answer=hang), await new_receiver()

    async def send(customers, receiver, count):
        for name in customers:
            await tenant.subscribe(url=receiver.url, customer=name, max_in_flight=40, timeout_seconds=30)
            await tenant.publish_all([{"type": "a", "data": 0, "customer": name}] * count)

    await send([f"early{number}" for number in range(8)], stuck, 40)
    await stuck.wait_for(80)
    await send([f"late{number}" for number in range(20)], stuck, 5)
    await send(["quiet"], healthy, 5)

    await healthy.wait_for(5)
    assert len(stuck.requests) < 128, "so no request had to time out first"
