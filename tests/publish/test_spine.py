"""An event's way from publishing to each kind of receiver."""

import json

from standardwebhooks import Webhook

from tests.support.stack import eventually
from tests.support.tenant import expect


async def test_pull_then_ack_leaves_nothing(tenant):
    subscription = await tenant.subscribe("order.*")
    event_id = await tenant.publish("order.paid", {"order": 7})
    await tenant.publish("orders.paid")

    [message] = await tenant.receive(subscription)

    assert (message["event_id"], message["delivery_count"], message["data"]) == (event_id, 1, {"order": 7})
    assert await tenant.ack(subscription, [message]) == 1
    assert await tenant.pull(subscription) == []
    await tenant.stats_reach(published=2, completed=1, depth=0, retries=0, intake_lag_seconds=0)


async def test_every_way_out_carries_the_same_bytes(pombo, tenant, new_receiver):
    receiver = await new_receiver(answer=500)
    hook = await tenant.subscribe(url=receiver.url, retry={"max_attempts": 1})
    inbox = await tenant.subscribe()
    event_id = await tenant.publish(
        data={"name": "João"},
        idempotency_key='k"\\é\u2028',
        seat="s:1",
        ordering_key="o/1",
        deliver_at="2020-01-01T00:00:00-03:00",
    )

    await eventually(tenant.dead)
    [request] = receiver.requests
    [record] = await pombo.read_topic("events", where=lambda r: event_id.encode() in r.value, count=1)
    [letter] = await pombo.read_topic("dead", where=lambda r: event_id.encode() in r.value, count=1)

    Webhook(hook["signing_secret"]).verify(request.body, dict(request.headers))
    assert record.value == request.body
    assert request.body in letter.value
    assert request.body in (await tenant.http.get("/dead")).content
    assert request.body in (await tenant.http.get("/events")).content
    assert request.body in (await tenant.http.get(f"/events/{event_id}")).content
    assert request.body[:-1] in (await tenant.http.post(f"{tenant.path(inbox)}/pull")).content
    assert json.loads(request.body)["deliver_at"] == "2020-01-01T03:00:00.000Z"
    assert record.key == letter.key == f"{tenant.workspace}/o/1".encode()


async def test_a_replay_goes_only_where_the_event_died(tenant, new_receiver):
    failing, healthy = await new_receiver(500, 500), await new_receiver()
    dying = await tenant.subscribe(url=failing.url, retry={"max_attempts": 2, "initial_seconds": 0.1})
    await tenant.subscribe(url=healthy.url)
    event_id = await tenant.publish()
    [letter] = await eventually(tenant.dead)

    replayed = expect(await tenant.http.post(f"/dead/{event_id}/replay"), 202)

    assert (letter["attempts"], letter["last_error"]) == (2, "webhook_status_500")
    assert replayed["subscriptions"] == [dying["subscription_id"]]
    await tenant.stats_reach(published=1, completed=2, depth=0, retries=1, dlq_inflow=1, retry_rate=0.25)
    assert (len(failing.requests), len(healthy.requests), await tenant.dead()) == (3, 1, [])
