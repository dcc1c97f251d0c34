"""A receiver's health, and what a breaker does while it is failing."""

import asyncio
import itertools
from collections import defaultdict

import pytest

from pombo.model import times
from tests.support.receiver import Reply, hang
from tests.support.stack import eventually
from tests.support.tenant import expect

QUICK = {"max_attempts": 3, "initial_seconds": 0.1}
SLOW = {"max_attempts": 3, "initial_seconds": 3600, "max_seconds": 3600}
THREE = [{"type": "a", "data": number} for number in range(3)]


def events_of(requests):
    bodies = [request.json() for request in requests]
    return [event for body in bodies for event in body.get("events", [body])]


async def test_health_shows_from_the_third_failure_until_a_success(tenant, new_receiver):
    receiver = await new_receiver(answer=503)
    hook = await tenant.subscribe(url=receiver.url, retry=SLOW)
    fresh = {"state": "healthy", "since": hook["created_at"]}
    assert hook["health"] == fresh | dict.fromkeys(("last_error", "last_success_at", "next_attempt_at"))
    assert hook["paused_reason"] is None and "breaker" not in hook["delivery"]
    assert "health" not in await tenant.subscribe("other")

    await tenant.publish_all(THREE[:2])
    await eventually(lambda: len(receiver.requests) == 2)
    health = (await tenant.shows(hook, last_error="webhook_status_503"))["health"]
    assert health.items() >= fresh.items()
    assert 3500 < (times.parse_time(health["next_attempt_at"]) - times.now()).total_seconds() < 4000

    await tenant.publish()
    failing = (await tenant.shows(hook, state="failing"))["health"]
    receiver.answer = 200
    await tenant.publish()  # without a breaker it is sent at once
    recovered = (await tenant.shows(hook, state="healthy"))["health"]
    assert fresh["since"] < failing["since"] < recovered["since"] == recovered["last_success_at"]


async def test_between_probes_nothing_is_due_but_the_pause(tenant, db, new_receiver):
    receiver = await new_receiver(answer=503)
    hook = await tenant.subscribe(url=receiver.url, breaker={}, retry=SLOW | {"initial_seconds": 0.1})
    await tenant.publish_all(THREE)
    resting = """SELECT next_due_at = pause_at FROM pombo.queues q
                 WHERE subscription = $1 AND failed_probes > 1 AND probe_until IS NULL"""

    async def has_probed():
        return await db.fetch(resting, hook["subscription_id"])

    assert (await eventually(has_probed))[0][0]


@pytest.mark.parametrize(
    ("delivery", "named"),
    [
        ({"breaker": {}, "retry": {"max_attempts": 2}}, "max_attempts"),
        ({"breaker": {"pause_after_seconds": 0.5}}, "pause_after_seconds"),
        ({"breaker": {"pause_after": 5}}, "pause_after"),
        ({"breaker": True}, "{}"),
    ],
)
async def test_a_bad_breaker_is_refused(tenant, receiver, delivery, named):
    body = {"types": ["*"], "delivery": {"mode": "webhook", "url": receiver.url, **delivery}}
    error = expect(await tenant.http.post("/subscriptions", json=body), 400)["error"]
    assert error["code"] == "invalid_delivery" and named in error["message"]


@pytest.mark.parametrize("batch", [None, {}], ids=["single", "batches"])
async def test_an_outage_gets_a_few_probes_and_loses_nothing_across_a_kill(
    new_deployment, new_receiver, batch
):
    deployment = await new_deployment()
    _, processor = await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    receivers = [await new_receiver(answer=503) for _ in range(2)]
    hooks = [
        await tenant.subscribe(
            url=each.url, breaker={}, retry=QUICK, batch=batch, ordered=ordered, timeout_seconds=5
        )
        for each, ordered in zip(receivers, (False, True), strict=True)
    ]
    events = [{"type": "a", "data": number, "ordering_key": f"k{number % 500}"} for number in range(10_000)]

    published = await tenant.publish_all(events[:5000])
    for hook in hooks:
        await tenant.shows(hook, state="failing")
    await processor.kill()
    before = [len(each.requests) for each in receivers]
    published += await tenant.publish_all(events[5000:])
    await processor.start()
    await tenant.stats_reach(published=10_000, depth=20_000, timeout=90)
    for each, count in zip(receivers, before, strict=True):
        await each.wait_for(count + 2, timeout=90)
    # The schedule lasts 0.3 s, so this is over ten times that.
    await eventually(lambda: receivers[0].requests[-1].at - receivers[0].requests[0].at > 3)

    for each, count in zip(receivers, before, strict=True):
        probes = each.requests[count:]
        assert count <= 32 + 10 and len(probes) <= 10 and len(events_of(probes)) == len(probes)
        each.requests, each.answer = [], 200
    for hook in hooks:
        assert expect(await tenant.http.post(f"{tenant.path(hook)}/retry"), 202) == {"due": 1}
    await tenant.stats_reach(completed=20_000, depth=0, dlq_inflow=0, timeout=120)
    for each in receivers:
        assert sorted(event["event_id"] for event in events_of(each.requests)) == sorted(published)
    by_key = defaultdict(list)
    for event in events_of(receivers[1].requests):
        by_key[event["ordering_key"]].append(event["data"])
    assert all(numbers == sorted(numbers) for numbers in by_key.values())


async def test_probes_go_one_at_a_time_in_turn_and_their_waits_double(tenant, new_receiver):
    receiver = await new_receiver(answer=500)
    await tenant.subscribe(url=receiver.url, breaker={}, retry=QUICK, max_in_flight=4)
    await tenant.publish_all([{"type": "a", "data": number} for number in range(20)])

    probes = (await receiver.wait_for(10))[6:10]  # at most six go before the third failure is known

    assert len({each.event_id for each in probes}) == 4
    gaps = [later.at - earlier.at for earlier, later in itertools.pairwise(probes)]
    assert all(gap >= least for gap, least in zip(gaps, (0.2, 0.4, 0.8), strict=True))


async def test_an_event_that_always_fails_dies_and_the_others_go_on(tenant, new_receiver):
    receiver = await new_receiver(answer=lambda request: 500 if request.json()["data"] == "bad" else 200)
    hook = await tenant.subscribe(url=receiver.url, breaker={}, retry={**QUICK, "max_attempts": 5})
    bad = await tenant.publish(data="bad")
    await tenant.shows(hook, state="failing")
    good = []

    async def has_died():
        good.append(await tenant.publish(data="good"))
        return await tenant.dead()

    [letter] = await eventually(has_died, timeout=60, interval=0.3)
    assert (letter["event_id"], letter["attempts"]) == (bad, 5)
    await tenant.publish(data="good")
    await tenant.stats_reach(completed=len(good) + 1, depth=0, dlq_inflow=1)
    await tenant.shows(hook, state="healthy")


@pytest.mark.parametrize("status", [400, 413, 415, 422])
async def test_a_refusal_blames_the_event(tenant, new_receiver, status):
    receiver = await new_receiver(answer=status)
    hook = await tenant.subscribe(url=receiver.url, breaker={}, retry=QUICK)
    await tenant.publish_all(THREE)
    await tenant.stats_reach(dlq_inflow=3)
    await tenant.shows(hook, state="healthy", since=hook["created_at"], last_error=f"webhook_status_{status}")
    assert len(receiver.requests) == 9


async def test_gone_pauses_at_once_and_events_keep_queueing(tenant, new_receiver):
    receiver = await new_receiver(410)
    hook = await tenant.subscribe(url=receiver.url, breaker={}, retry=SLOW)
    first = await tenant.publish()
    await tenant.shows(hook, paused=True, paused_reason="gone", next_attempt_at=None)
    later = await tenant.publish_all(THREE)
    await tenant.stats_reach(depth=4)
    assert receiver.event_ids == [first]

    assert expect(await tenant.http.post(f"{tenant.path(hook)}/resume"), 200)["paused_reason"] is None
    await tenant.stats_reach(completed=4, retries=0)
    assert sorted(receiver.event_ids[1:]) == [first, *later]
    assert expect(await tenant.http.post(f"{tenant.path(hook)}/pause"), 200)["paused_reason"] == "user"


async def test_it_pauses_after_failing_for_long_even_between_probes(tenant, new_receiver):
    receiver = await new_receiver(answer=500)
    hook = await tenant.subscribe(url=receiver.url, breaker={"pause_after_seconds": 1}, retry=SLOW)
    await tenant.publish_all(THREE)
    await tenant.shows(hook, state="failing", paused_reason="failing")
    assert len(receiver.requests) == 3

    change = {"delivery": {"breaker": {"pause_after_seconds": 3600}}}
    expect(await tenant.http.patch(tenant.path(hook), json=change), 200)
    receiver.answer = 200
    expect(await tenant.http.post(f"{tenant.path(hook)}/resume"), 200)
    await tenant.shows(hook, state="healthy", paused=False)


@pytest.mark.parametrize("breaker", [None, {}], ids=["retries", "breaker"])
async def test_a_new_url_is_tried_at_once(tenant, new_receiver, breaker):
    old, new = await new_receiver(answer=Reply(503, {"retry-after": 3600})), await new_receiver()
    hook = await tenant.subscribe(url=old.url, breaker=breaker, retry=SLOW)
    published = await tenant.publish_all(THREE)
    await tenant.shows(hook, state="failing")

    expect(await tenant.http.patch(tenant.path(hook), json={"delivery": {"url": new.url}}), 200)

    await tenant.stats_reach(completed=3)
    assert sorted(new.event_ids) == published


async def test_without_its_breaker_a_failing_subscription_retries_as_usual(tenant, new_receiver):
    receiver = await new_receiver(answer=500)
    hook = await tenant.subscribe(url=receiver.url, breaker={}, retry=QUICK)
    await tenant.publish_all(THREE)
    await tenant.shows(hook, state="failing")
    patched = expect(await tenant.http.patch(tenant.path(hook), json={"delivery": {"breaker": None}}), 200)
    assert "breaker" not in patched["delivery"]
    await tenant.stats_reach(dlq_inflow=3)


async def test_a_backlog_drains_from_a_few_requests_at_once(tenant, new_receiver):
    receiver = await new_receiver(answer=500)
    hook = await tenant.subscribe(url=receiver.url, breaker={}, retry=SLOW)
    await tenant.publish_all([{"type": "a", "data": number} for number in range(100)])
    await tenant.shows(hook, state="failing", depth=100)
    await eventually(lambda: not receiver.in_flight)
    receiver.script, receiver.answer = [200] * 4, hang

    expect(await tenant.http.post(f"{tenant.path(hook)}/retry"), 202)

    await tenant.stats_reach(completed=4)
    await eventually(lambda: receiver.in_flight == 5)
    await asyncio.sleep(0.5)  # in which the rate would allow many more
    assert receiver.in_flight == 5


async def test_retention_bounds_a_backlog_that_does_not_drain(new_deployment, new_receiver):
    deployment = await new_deployment(
        POMBO_EVENT_RETENTION_DAYS=4 / 86_400, POMBO_RETENTION_INTERVAL_SECONDS=0.2
    )
    await deployment.start_all("api", "process")
    tenant, down, gone = (
        await deployment.new_tenant(),
        await new_receiver(answer=500),
        await new_receiver(410),
    )
    hooks = [await tenant.subscribe(url=each.url, breaker={}, retry=SLOW) for each in (down, gone)]
    gone.answer = 410
    await tenant.publish_all(THREE)
    await tenant.shows(hooks[0], state="failing")
    await tenant.shows(hooks[1], paused_reason="gone")

    await tenant.stats_reach(depth=0, dlq_inflow=6)

    assert {letter["last_error"] for letter in await tenant.dead()} == {"expired"}
    metrics = (await tenant.http.get(f"{deployment.url}/metrics")).text
    for name, hook in zip(("failing", "paused_by_breaker"), hooks, strict=True):
        labels = f'subscription="{hook["subscription_id"]}",workspace="{tenant.workspace}"'
        assert f"pombo_subscription_{name}{{{labels}}} 1.0" in metrics
