"""Each kind of source, with requests as its sender makes them."""

import base64
import hmac
import json
import time
from functools import partial
from urllib.parse import urlencode

import pytest

from tests.support.sources import (
    SECRET,
    Source,
    github_headers,
    padded,
    slack_headers,
    standard_headers,
    stripe_headers,
)
from tests.support.stack import eventually
from tests.support.tenant import expect

WRONG = "whsec_YW5vdGhlciBzZWNyZXQ="
PADDLE = {
    "header": "Paddle-Signature",
    "separator": ";",
    "prefix": "h1=",
    "signed": "{time}:{body}",
    "time": "signature.ts",
    "type": "body.event_type",
    "id": "body.event_id",
}


@pytest.fixture
def new_source(pombo, tenant):
    return partial(Source.create, pombo, tenant)


def digest(secret, text, algorithm="sha256"):
    return hmac.digest(secret.encode(), text, algorithm)


def shopify_headers(body, secret=SECRET, start="X-", topic="orders/paid"):
    fields = {
        "Hmac-Sha256": base64.b64encode(digest(secret, body)).decode(),
        "Topic": topic,
        "Event-Id": "e1",
    }
    return {f"{start}Shopify-{name}": value for name, value in fields.items()}


def paddle_headers(body, secret=SECRET, age_seconds=0):
    at = int(time.time() - age_seconds)
    return {"Paddle-Signature": f"ts={at};h1={digest(secret, b'%d:%b' % (at, body)).hex()};h1=00"}


def mercadopago_headers(body, secret=SECRET, manifest="request-id:r1;ts:17;"):
    return {"x-signature": f"ts=17, v1={digest(secret, manifest.encode()).hex()}", "x-request-id": "r1"}


# The kind, its options, its signer, a body, the type that it becomes, and whether it signs a time.
SENDERS = {
    "stripe": (
        "stripe",
        {},
        stripe_headers,
        {"id": "evt_1", "type": "invoice.paid"},
        "stripe.invoice.paid",
        True,
    ),
    "github": (
        "github",
        {},
        partial(github_headers, event="pull_request", id="d1"),
        {"action": "opened"},
        "github.pull_request.opened",
        False,
    ),
    "shopify": ("shopify", {}, shopify_headers, {"id": 1}, "shopify.orders.paid", False),
    "newer shopify": ("shopify", {}, partial(shopify_headers, start=""), {}, "shopify.orders.paid", False),
    "slack": (
        "slack",
        {},
        slack_headers,
        {"type": "event_callback", "event_id": "Ev1", "event": {"type": "app_mention"}},
        "slack.app_mention",
        True,
    ),
    "standard": ("standard", {}, standard_headers, {"type": "User Made!"}, "standard.user_made_", True),
    "svix": ("standard", {}, partial(standard_headers, family="svix"), {}, "standard.unknown", True),
    "mercadopago": (
        "mercadopago",
        {},
        mercadopago_headers,
        {"id": 12, "type": "payment", "action": "payment.created"},
        "mercadopago.payment.created",
        False,
    ),
    "paddle": (
        "hmac",
        {"verifier": PADDLE, "type_prefix": "paddle"},
        paddle_headers,
        {"event_id": "evt_1", "event_type": "transaction.paid"},
        "paddle.transaction.paid",
        True,
    ),
}


@pytest.mark.parametrize("sender", SENDERS)
async def test_a_signed_request_is_one_event_and_any_other_is_401(tenant, new_source, sender):
    kind, options, sign, fields, type, has_time = SENDERS[sender]
    source, subscription = await new_source(kind, **options), await tenant.subscribe()
    body = json.dumps(fields | {"note": "ação"}, ensure_ascii=False).encode()

    refused = {
        "wrong secret": await source.post(body, sign(body, WRONG)),
        "has no header": await source.post(body, {}),
    }
    if kind != "mercadopago":  # which does not sign its body
        refused["does not match"] = await source.post(body + b" ", sign(body))
    if has_time:
        refused["s ago"] = await source.post(body, sign(body, age_seconds=310))
        refused["in the future"] = await source.post(body, sign(body, age_seconds=-310))
        sign = partial(sign, age_seconds=240)
    assert {
        cause: (each.status_code, cause in each.text) for cause, each in refused.items()
    } == dict.fromkeys(refused, (401, True))

    for _ in range(2):
        assert (await source.post(body, sign(body))).status_code == 200
    await source.counts_reach(accepted=1, duplicate=1)
    [message] = await tenant.receive(subscription)
    assert (message["type"], message["source"], message["data"]) == (type, f"source:{kind}", json.loads(body))
    assert (await tenant.stats())["published"] == 1


async def test_any_of_several_signatures_will_do(new_source):
    stripe, standard, body = await new_source("stripe"), await new_source("standard"), b"{}"
    header = stripe_headers(body)["Stripe-Signature"].replace("v1=", "v1=00,v0=11,v1=")
    assert (await stripe.post(body, {"Stripe-Signature": header})).status_code == 200
    only_old = stripe_headers(body)["Stripe-Signature"].replace("v1=", "v0=")
    assert (await stripe.post(body, {"Stripe-Signature": only_old})).status_code == 401
    for odd in (b"t=\xff,v1=\xe9", b"t=" + b"9" * 5000 + b",v1=", b",,=,"):
        assert (await stripe.post(body, {"Stripe-Signature": odd})).status_code == 401
    headers = standard_headers(body)
    headers["webhook-signature"] = "v1,AAAA v1a,BBBB " + headers["webhook-signature"]
    assert (await standard.post(body, headers)).status_code == 200


async def test_slack_gets_its_challenge_only_if_it_signs(tenant, new_source):
    source, body = await new_source("slack"), b'{"type":"url_verification","challenge":"3eZb"}'
    assert "3eZb" not in (await source.post(body, slack_headers(body, WRONG))).text
    answer = await source.post(body, slack_headers(body))
    assert (answer.status_code, answer.text) == (200, "3eZb")
    await source.post(b"{}", slack_headers(b"{}"))
    await source.counts_reach(accepted=1)
    await tenant.stats_reach(published=1)


async def test_mercadopago_signs_its_id_in_either_case(new_source):
    source = await new_source("mercadopago")
    for id, status in (("AB1", 200), ("ab1", 200), ("AB2", 401)):
        headers = mercadopago_headers(b"", manifest=f"id:{id};request-id:r1;ts:17;")
        assert (await source.post(b"{}", headers, **{"data.id": "AB1"})).status_code == status


async def test_pombo_takes_its_own_webhooks(pombo, tenant, new_tenant):
    other = await new_tenant()
    source, inbox = (
        await Source.create(pombo, other, "standard", type_prefix="upstream"),
        await other.subscribe(),
    )
    await tenant.subscribe(url=source.url, secret=SECRET)
    event_id = await tenant.publish("order.paid", 7)
    [message] = await other.receive(inbox)
    assert (message["type"], message["data"]["event_id"]) == ("upstream.order.paid", event_id)


async def test_a_configured_sender_without_ids_may_send_an_array(tenant, new_source):
    verifier = {"header": "X-Sig", "algorithm": "sha512", "encoding": "base64", "type": "header.X-Kind"}
    source, subscription = await new_source("hmac", verifier=verifier), await tenant.subscribe()
    headers = {"X-Sig": base64.b64encode(digest(SECRET, b"[1]", "sha512")), "X-Kind": "Mail.Opened"}
    for _ in range(2):
        await source.post(b"[1]", headers)
    assert [(each["type"], each["data"]) for each in await tenant.receive(subscription, 2)] == [
        ("hmac.mail.opened", [1])
    ] * 2


async def test_the_body_is_kept_as_published_data_is(tenant, new_source):
    source, subscription = await new_source(customer="acme"), await tenant.subscribe(customer="acme")
    await source.send(b'\n{"z": 1.10,\r\n  "action": "cut\\ud83d", "a": "\\u0000", "z": 1e999}\n')

    async def pulled():
        text = (await tenant.http.post(f"{tenant.path(subscription)}/pull")).content
        return b"evt_" in text and text

    text = await eventually(pulled)
    assert b'"customer":"acme","data":{"z": 1.10,"action": "cut\\ud83d", "a": "\\u0000", "z": 1e999}' in text
    assert b'"type":"github.push.cut_"' in text


async def test_a_signed_body_that_cannot_be_an_event_is_refused_unquoted(new_source):
    source, most = await new_source(), 512 * 1024
    bad = [b"", b"mark", b'["mark"]', b'{"mark":\xff}', b'{"mark":"\x01"}', b"payload=mark", b'{"mark":1}x']
    bad += [b'{"mark":%b%b}' % (b"[" * depth, b"]" * depth) for depth in (64, 100_000)]
    too_large = [padded(most + 1), b"payload=" + padded(most + 1)]
    for body in (*bad, *too_large):
        answer = await source.post(body, github_headers(body))
        assert answer.status_code == (413 if body in too_large else 400) and "mark" not in answer.text
    assert str(most) in (await source.refusal("payload_too_large"))["message"]
    await source.send(urlencode({"payload": json.dumps({"a": "{" * (most - 9)})}).encode())
    await source.counts_reach(accepted=1)


async def test_an_id_drops_resends_only_within_its_source(pombo, tenant, new_source):
    first, second, shop = await new_source(), await new_source(name="second"), await new_source("shopify")
    for source in (first, second, first):
        await source.send(b"{}", id="same")
    for topic in ("orders/paid", "orders/updated"):
        await shop.post(b"{}", shopify_headers(b"{}", topic=topic))
    await first.counts_reach(accepted=1, duplicate=1)
    expect(await tenant.http.delete(first.path), 204)
    again = await new_source()
    assert (await first.post(b"{}", github_headers(b"{}"))).status_code == 404
    await again.send(b"{}", id="same")
    await again.counts_reach(accepted=1, duplicate=0)
    await tenant.stats_reach(published=5)


async def test_the_old_secret_works_for_its_overlap(tenant, new_source):
    source = await new_source()

    async def answers(old, new):
        return [
            (await source.post(b"{}", github_headers(b"{}", secret))).status_code
            for secret in (SECRET, "next")
        ] == [old, new]

    for _ in range(2):  # a repeated call keeps the old one
        expect(await tenant.http.patch(source.path, json={"secret": "next"}), 200)
    await eventually(lambda: answers(200, 200))
    expect(await tenant.http.patch(source.path, json={"overlap_seconds": 1}), 200)
    await eventually(lambda: answers(401, 200))
    expect(await tenant.http.patch(source.path, json={"secret": SECRET, "overlap_seconds": 0}), 200)
    await eventually(lambda: answers(200, 401))


async def test_refusals_are_counted_in_a_record_a_second(pombo, tenant, new_source):
    began, source = time.monotonic(), await new_source()
    for _ in range(200):
        await source.post(b'{"card":"mark"}', github_headers(b"{}", WRONG))
    shown = await source.counts_reach(refused=201, accepted=0)  # one is the fixture's
    assert shown["last_refusal"]["cause"] == "wrong_secret" and "mark" not in str(shown)
    seconds = time.monotonic() - began
    records = await pombo.read_topic(
        "source.requests", where=lambda each: each.key == tenant.workspace.encode()
    )
    assert len(records) <= seconds + 1 and not any(b"mark" in each.value for each in records)
