"""`POST /subscriptions/{id}/test`."""

import asyncio

from pombo import verify_webhook, verify_webhook_batch
from pombo.accounts import keys
from tests.support.receiver import Reply
from tests.support.streams import error_of, new_api, on  # noqa: F401
from tests.support.tenant import expect


def send_test(caller, subscription, **options):
    return caller.http.post(caller.path(subscription) + "/test", **options)


async def test_a_test_is_signed_as_any_request_and_leaves_no_trace(tenant, new_receiver):
    receiver = await new_receiver(Reply(200, body=b"thanks"), answer=410)
    hook = await tenant.subscribe("other", url=receiver.url, headers={"x-team": "a"}, breaker={})
    before = expect(await tenant.http.post(tenant.path(hook) + "/pause"), 200)
    data = b'{"z":1.10,"a":"\\u00e9"}'
    result = expect(await send_test(tenant, hook, content=b'{"type":"order.paid","data":%b}' % data), 200)
    assert result == {
        "status": 200,
        "error": None,
        "duration_ms": result["duration_ms"],
        "response": "thanks",
    }
    [request] = receiver.requests
    event = verify_webhook(request.body, request.headers, hook["signing_secret"])
    assert (event.type, event.source, request.headers["x-team"]) == (
        "order.paid",
        "pombo",
        "a",
    ) and data in request.body

    for _ in range(3):
        assert expect(await send_test(tenant, hook), 200)["error"] == "webhook_status_410"
    assert receiver.requests[-1].json()["type"] == "pombo.test"
    await receiver.stop()
    result = expect(await send_test(tenant, hook), 200)
    assert (result["status"], result["error"]) == (None, "webhook_connection_failed")
    assert expect(await tenant.http.get(tenant.path(hook)), 200) == before
    assert expect(await tenant.http.get(tenant.path(hook) + "/attempts"), 200)["attempts"] == []
    assert (await tenant.stats())["published"] == 0


async def test_a_customers_batched_webhook_gets_a_batch_of_one(tenant, receiver, new_customer):
    acme = await new_customer(tenant, "acme")
    hook = await acme.subscribe(url=receiver.url, batch={"max_wait_seconds": 30})
    assert expect(await send_test(acme, hook, json={"data": None}), 200)["status"] == 200
    [request] = receiver.requests
    assert len(verify_webhook_batch(request.body, request.headers, hook["signing_secret"])) == 1
    assert [(each["customer"], each["data"]) for each in request.json()["events"]] == [("acme", None)]


async def test_what_cannot_be_tested_is_refused_and_nothing_is_sent(tenant, db, receiver):
    hook, inbox = await tenant.subscribe(url=receiver.url), await tenant.subscribe()
    assert error_of(await send_test(tenant, inbox)) == (409, "wrong_delivery_mode")
    for body in ({"type": "A B"}, {"type": ""}, {"type": 1}, {"source": "x"}, {"data": "x" * 40_000}, []):
        assert error_of(await send_test(tenant, hook, json=body)) == (400, "invalid_body")
    key = await keys.create(db, {"workspace": tenant.workspace, "permissions": ["subscription.write"]})
    headers = {"authorization": f"Bearer {key.key}"}
    refusal = await send_test(tenant, hook, json={"data": {}}, headers=headers)
    assert error_of(refusal) == (403, "forbidden") and "event.publish" in refusal.text
    assert receiver.requests == []
    assert expect(await send_test(tenant, hook, json={"type": "a"}, headers=headers), 200)["status"] == 200


async def test_a_test_reaches_only_what_its_webhook_could(tenant, receiver, new_api):  # noqa: F811
    own, customers = (
        await tenant.subscribe(url=receiver.url),
        await tenant.subscribe(url=receiver.url, customer="acme"),
    )
    api = await new_api(POMBO_CUSTOMER_WEBHOOK_ALLOW=None)
    url = on(api, tenant.url)
    blocked = expect(await tenant.http.post(url + tenant.path(customers) + "/test"), 200)
    assert (blocked["status"], blocked["error"], receiver.connections) == (None, "url_destination_blocked", 0)
    assert expect(await tenant.http.post(url + tenant.path(own) + "/test"), 200)["status"] == 200


async def test_a_flood_is_cut_off_and_waiting_tests_hold_up_nobody_else(
    tenant, receiver, new_receiver, new_customer
):
    may_answer = asyncio.Event()

    async def slowly(request):
        await may_answer.wait()
        return 200

    slow = await new_receiver(answer=slowly)
    acme, other = await new_customer(tenant, "acme"), await new_customer(tenant, "other")
    hooks = [await acme.subscribe(url=slow.url, timeout_seconds=30) for _ in range(2)]
    waiting = asyncio.gather(*(send_test(acme, hooks[0]) for _ in range(10)))
    await slow.wait_for(10)
    assert error_of(await send_test(acme, hooks[1])) == (429, "rate_limited")
    await acme.stats()
    for caller in (other, tenant):
        hook = await caller.subscribe(url=receiver.url)
        answers = await asyncio.gather(*(send_test(caller, hook) for _ in range(30)))
        refused = [each for each in answers if each.status_code == 429]
        assert 10 <= len(receiver.requests) == 30 - len(refused) < 20 and refused[0].headers["retry-after"]
        receiver.requests.clear()
    may_answer.set()
    assert {each.status_code for each in await waiting} == {200}
    expect(await send_test(acme, hooks[1]), 200)
