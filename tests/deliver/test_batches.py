"""Webhooks with `delivery.batch`."""

import asyncio
import itertools
import time

import pytest
from standardwebhooks import Webhook

from pombo import PomboError, verify_webhook, verify_webhook_batch
from tests.support.receiver import Reply
from tests.support.stack import eventually
from tests.support.tenant import expect

QUICK = {"initial_seconds": 0.1, "max_seconds": 0.1}


def members(request, field="data"):
    return [event[field] for event in request.json()["events"]]


async def steer(tenant, hook, action):
    expect(await tenant.http.post(f"{tenant.path(hook)}/{action}"), 200)


async def patch(tenant, hook, **delivery):
    return expect(await tenant.http.patch(tenant.path(hook), json={"delivery": delivery}), 200)


async def with_backlog(tenant, receiver, data, **delivery):
    """A subscription that finds these events waiting, and their ids."""
    hook = await tenant.subscribe(url=receiver.url, **delivery)
    await steer(tenant, hook, "pause")
    ids = await tenant.publish_all([{"type": "a", "data": each} for each in data])
    await tenant.stats_reach(depth=len(ids))
    await steer(tenant, hook, "resume")
    return hook, ids


async def attempts_of(tenant, event_id):
    [delivery] = expect(await tenant.http.get(f"/events/{event_id}"), 200)["deliveries"]
    return [attempt["status"] for attempt in delivery["attempts"]]


async def test_one_event_goes_at_once_as_a_signed_batch(tenant, receiver):
    hook = await tenant.subscribe(url=receiver.url, batch={})
    assert hook["delivery"]["batch"] == {"max_events": 100, "max_bytes": 262_144, "max_wait_seconds": 0}
    text = b'{"z":1.10,"a":"\\ud83e\\uddc0"}'
    expect(await tenant.http.post("/events", content=b'{"event":{"type":"a","data":%b}}' % text), 202)

    [request] = await receiver.wait_for(1)

    secret = hook["signing_secret"]
    assert [each.data_json for each in verify_webhook_batch(request.body, request.headers, secret)] == [text]
    assert list(Webhook(secret).verify(request.body, dict(request.headers))) == ["events"]
    assert request.headers["x-event-count"] == "1"
    assert not {"x-event-id", "x-event-type"} & set(request.headers)
    with pytest.raises(PomboError, match="invalid_signature"):
        verify_webhook_batch(request.body + b" ", request.headers, secret)
    with pytest.raises(ValueError, match="verify_webhook_batch"):
        verify_webhook(request.body, request.headers, secret)


@pytest.mark.parametrize(("max_events", "sizes"), [(100, [50, 100, 100]), (1000, [250])])
async def test_a_backlog_goes_in_full_batches_and_each_member_has_its_attempt(
    tenant, receiver, max_events, sizes
):
    _, ids = await with_backlog(tenant, receiver, range(250), batch={"max_events": max_events})

    await tenant.stats_reach(completed=250, depth=0, retries=0)

    batches = sorted(map(members, receiver.requests))
    assert sorted(map(len, batches)) == sizes and list(itertools.chain(*batches)) == list(range(250))
    assert sorted(int(each.headers["x-event-count"]) for each in receiver.requests) == sizes
    assert len({each.headers["webhook-id"] for each in receiver.requests}) == len(sizes)
    assert await attempts_of(tenant, ids[0]) == await attempts_of(tenant, ids[-1]) == [200]


async def test_no_body_passes_max_bytes_but_that_of_one_larger_event(tenant, receiver):
    data = ["x" * size for size in [10, 700, 300, 5000, *[40] * 30]]
    await with_backlog(tenant, receiver, data, batch={"max_bytes": 2000})

    await tenant.stats_reach(completed=len(data), retries=0)

    assert [members(each) for each in receiver.requests if len(each.body) > 2000] == [[data[3]]]
    assert len(data) / 2 > len(receiver.requests)


async def test_events_wait_for_each_other_and_use_no_attempt_meanwhile(tenant, receiver, pool):
    hook = await tenant.subscribe(url=receiver.url, batch={"max_wait_seconds": 3})
    began = time.monotonic()
    for number in range(3):
        await tenant.publish(data=number)
        await tenant.stats_reach(depth=number + 1)
    sql = "SELECT attempts FROM pombo.queues WHERE subscription = $1"
    assert await pool.fetchval(sql, hook["subscription_id"]) == 0

    [request] = await receiver.wait_for(1)

    assert members(request) == [0, 1, 2] and request.at - began > 2.9


@pytest.mark.parametrize("limit", [{"max_events": 5}, {"max_bytes": 7000}])
async def test_a_full_batch_does_not_wait_and_the_rest_obeys_a_patch(tenant, receiver, limit):
    hook = await tenant.subscribe(url=receiver.url, batch={"max_wait_seconds": 30, **limit})
    await tenant.publish_all([{"type": "a", "data": "x" * 1100}] * 7)

    await tenant.stats_reach(completed=5, depth=2, timeout=15)
    await patch(tenant, hook, batch={"max_wait_seconds": None})

    await tenant.stats_reach(completed=7, timeout=10)
    assert [len(members(each)) for each in receiver.requests] == [5, 2]


async def test_a_waiting_batch_takes_a_scheduled_event_and_a_retry(tenant, receiver):
    receiver.script = [500]
    await tenant.subscribe(url=receiver.url, batch={"max_wait_seconds": 0.2}, retry=QUICK)
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 2))

    await tenant.publish(deliver_at=soon)

    await tenant.stats_reach(completed=1, retries=1)


@pytest.mark.parametrize("status", [400, 413, 415, 422])
async def test_a_refused_batch_is_halved_until_the_bad_event_is_alone(tenant, receiver, status):
    receiver.answer = lambda request: status if 5 in members(request) else 200
    _, ids = await with_backlog(tenant, receiver, range(16), batch={}, retry={"max_attempts": 3, **QUICK})

    await tenant.stats_reach(completed=15, dlq_inflow=1, retries=2)

    refused = [len(batch) for batch in map(members, receiver.requests) if 5 in batch]
    assert refused == [16, 8, 4, 2, 1, 1, 1] and len(receiver.requests) == 11
    assert [(each["event_id"], each["attempts"]) for each in await tenant.dead()] == [(ids[5], 3)]
    assert (await attempts_of(tenant, ids[4]), await attempts_of(tenant, ids[5])) == ([200], [status] * 3)


async def test_another_failure_counts_for_each_member_and_last_attempts_go_alone(tenant, receiver):
    receiver.answer = lambda request: 500 if 2 in members(request) else 200
    _, ids = await with_backlog(tenant, receiver, range(6), batch={}, retry={"max_attempts": 3, **QUICK})

    await tenant.stats_reach(completed=5, dlq_inflow=1)

    first, second, *last = receiver.requests
    assert members(first) == members(second) == list(range(6))
    assert first.headers["webhook-id"] == second.headers["webhook-id"] != last[0].headers["webhook-id"]
    assert sorted(map(members, last)) == [[number] for number in range(6)]
    assert await attempts_of(tenant, ids[0]) == [500, 500, 200]


async def test_max_in_flight_counts_requests_and_halves_too(tenant, receiver):
    receiver.answer = lambda request: Reply(413 if len(members(request)) > 5 else 200, delay_seconds=0.05)
    await with_backlog(tenant, receiver, range(60), batch={"max_events": 10}, max_in_flight=2)

    await tenant.stats_reach(completed=60, retries=0)

    assert receiver.max_in_flight == 2


async def test_the_rate_counts_requests_and_halves_too(tenant, receiver):
    receiver.answer = lambda request: 413 if len(members(request)) > 25 else 200
    began = time.monotonic()
    await with_backlog(tenant, receiver, range(100), batch={}, rate_per_second=4)

    await tenant.stats_reach(completed=100, retries=0, timeout=15)

    assert len(receiver.requests) == 7 and receiver.requests[-1].at - began >= 6 / 4


async def test_no_half_is_sent_once_a_pause_has_answered(tenant, receiver, pool):
    paused = asyncio.Event()

    async def refuse_later(request):
        await paused.wait()
        return 400

    async def is_released():
        return await pool.fetchval(
            "SELECT attempts = 0 FROM pombo.queues WHERE subscription = $1", hook["subscription_id"]
        )

    receiver.script = [refuse_later]
    hook, _ = await with_backlog(tenant, receiver, range(4), batch={})
    await receiver.wait_for(1)
    await steer(tenant, hook, "pause")
    paused.set()

    await eventually(is_released)
    assert len(receiver.requests) == 1
    await steer(tenant, hook, "resume")
    await tenant.stats_reach(completed=4, retries=0)
    assert sorted(map(members, receiver.requests[1:])) == [[0, 1], [2, 3]]


async def test_a_keys_order_holds_through_failures_and_halving(tenant, receiver):
    delivered, statuses = [], itertools.cycle([200, 400, 200, 200, 503, 200, 200])

    def answer(request):
        if (status := next(statuses)) == 200:
            delivered.extend(members(request))
        return status

    receiver.answer = answer
    await tenant.subscribe(url=receiver.url, batch={}, ordered=True, retry={"max_attempts": 100, **QUICK})
    await tenant.publish_all([{"type": "a", "data": n, "ordering_key": f"k{n % 8}"} for n in range(48)])

    await tenant.stats_reach(completed=48)

    assert all([n for n in delivered if n % 8 == key] == list(range(key, 48, 8)) for key in range(8))
    assert max(len(members(each)) for each in receiver.requests) > 1


async def test_a_patch_turns_batches_on_and_off(tenant, receiver, pool):
    hook = await tenant.subscribe(url=receiver.url)
    assert "batch" not in hook["delivery"]

    await patch(tenant, hook, batch={"max_events": 7})
    await patch(tenant, hook, timeout_seconds=5)
    changed = await patch(tenant, hook, batch={"max_bytes": 1000})
    assert changed["delivery"]["batch"] == {"max_events": 7, "max_bytes": 1000, "max_wait_seconds": 0}
    sql = "SELECT spec FROM pombo.subscriptions WHERE id = $1"
    assert "batch" not in await pool.fetchval(sql, hook["subscription_id"])
    await tenant.publish(data=1)
    await tenant.stats_reach(completed=1)

    assert "batch" not in (await patch(tenant, hook, batch=None))["delivery"]
    await tenant.publish(data=2)

    batched, single = await receiver.wait_for(2)
    assert (members(batched), single.json()["data"]) == ([1], 2)
    assert [
        each.data for each in verify_webhook_batch(single.body, single.headers, hook["signing_secret"])
    ] == [2]


async def test_one_attempt_is_accepted_with_a_warning(tenant, receiver):
    hook, _ = await with_backlog(tenant, receiver, range(3), batch={}, retry={"max_attempts": 1})

    assert [each["code"] for each in hook["warnings"]] == ["batch_of_one"]
    assert sorted(map(members, await receiver.wait_for(3))) == [[0], [1], [2]]
    assert "warnings" not in await patch(tenant, hook, retry=None)
    assert (await patch(tenant, hook, retry={"max_attempts": 1}))["warnings"] == hook["warnings"]


async def test_bad_settings_name_their_field(tenant, receiver):
    wrong = {
        "max_events": (1, 1001, 2.5),
        "max_bytes": (0, 4 * 2**20 + 1),
        "max_wait_seconds": (-1, 31),
        "size": (5,),
    }
    hook = {"mode": "webhook", "url": receiver.url}
    cases = [(name, hook | {"batch": {name: value}}) for name in wrong for value in wrong[name]]
    for name, delivery in [
        *cases,
        ("batch", hook | {"batch": True}),
        ("batch", {"mode": "pull", "batch": {}}),
    ]:
        response = await tenant.http.post("/subscriptions", json={"types": ["*"], "delivery": delivery})
        error = expect(response, 400)["error"]
        assert error["code"] == "invalid_delivery" and name in error["message"], delivery
