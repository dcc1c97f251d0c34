"""The events that Pombo publishes about a subscription."""

import asyncio

from tests.support.stack import eventually
from tests.support.tenant import expect

QUICK = {"max_attempts": 3, "initial_seconds": 0.1, "max_seconds": 0.2}
THREE = [{"type": "a", "data": number} for number in range(3)]


async def turn_on(tenant):
    expect(await tenant.http.patch("/settings", json={"notices": True}), 200)


async def notices(tenant, db):
    """All so far, oldest first: a later event of the outbox has been stored, and so have they."""
    sql = "SELECT pombo.record_event($1, 'mark', '0', 'test')"
    mark = await db.value(sql, tenant.workspace)

    async def is_stored():
        return (await tenant.http.get(f"/events/{mark}")).is_success

    await eventually(is_stored)
    page = expect(await tenant.http.get("/events", params={"type": "pombo.*", "limit": 100}), 200)
    return page["events"][::-1]


def kinds(events):
    return [each["type"].rpartition(".")[2] for each in events]


async def test_there_are_none_by_default(tenant, db, new_receiver):
    await tenant.subscribe("a", url=(await new_receiver(answer=500)).url, retry=QUICK)
    await tenant.publish("a")
    await tenant.stats_reach(dlq_inflow=1)
    assert await notices(tenant, db) == []


async def test_each_transition_gives_one_with_two_processors_and_a_kill(new_deployment, new_receiver):
    deployment = await new_deployment()
    _, *processors = await deployment.start_all("api", "process", "process")
    tenant, receiver = await deployment.new_tenant(), await new_receiver(answer=500)
    db = await deployment.db()
    await turn_on(tenant)
    options = {"url": receiver.url, "breaker": {}, "retry": QUICK, "timeout_seconds": 3}
    hooks = [await tenant.subscribe("a", **options) for _ in range(5)]
    hooks.append(await tenant.subscribe("a", customer="acme", **options))

    async def all_show(**fields):
        await asyncio.gather(*(tenant.shows(hook, timeout=90, **fields) for hook in hooks))

    await tenant.publish_all([each | {"customer": "acme"} for each in THREE])
    await all_show(state="failing")
    await processors[0].kill()
    await processors[0].start()
    receiver.answer = 200
    await all_show(state="healthy", depth=0)
    receiver.answer = 410
    await tenant.publish("a", customer="acme")
    await all_show(paused_reason="gone")

    published = await notices(tenant, db)
    for hook in hooks:
        its = [each for each in published if each["data"]["subscription_id"] == hook["subscription_id"]]
        assert kinds(its) == ["failing", "recovered", "paused"]
        assert {(each["source"], each["data"].get("customer"), each.get("customer")) for each in its} == {
            ("pombo", hook.get("customer"), None)
        }
        assert (its[0]["data"]["last_error"], its[2]["data"]["reason"]) == ("webhook_status_500", "gone")


async def test_two_failing_subscriptions_do_not_feed_each_other(tenant, db, new_receiver):
    await turn_on(tenant)
    receivers = [await new_receiver(answer=500) for _ in range(2)]
    hooks = [await tenant.subscribe("a", "pombo.*", url=each.url, retry=QUICK) for each in receivers]

    await tenant.publish("a")

    # On each die the event, and the other's two notices.
    await tenant.stats_reach(published=5, dlq_inflow=6, depth=0)
    assert sorted(kinds(await notices(tenant, db))) == ["dead", "dead", "failing", "failing"]
    unnoticed = "SELECT sum(unnoticed_dead) FROM pombo.queues WHERE workspace = $1"
    assert await db.value(unnoticed, tenant.workspace) == 0
    for hook in hooks:
        expect(
            await tenant.http.post(f"{tenant.path(hook)}/rewind", json={"since": "2020-01-01T00:00:00Z"}), 202
        )
    await tenant.stats_reach(dlq_inflow=12, depth=0)
    for receiver, other in zip(receivers, reversed(hooks), strict=True):
        about = {each.json()["data"]["subscription_id"] for each in receiver.requests if each.json()["data"]}
        assert about == {other["subscription_id"]}


async def test_dead_letters_are_told_at_most_once_a_minute_and_all_are_counted(tenant, db):
    await turn_on(tenant)
    inbox = await tenant.subscribe("a", retry={"max_attempts": 1})
    await tenant.publish_all(THREE * 2)
    ids = [each["event_id"] for each in await tenant.receive(inbox, 6)]
    for some in (ids[:1], ids[1:3], ids[3:]):
        expect(await tenant.http.post(f"{tenant.path(inbox)}/nack", json={"ids": some}), 200)
    assert [each["data"]["count"] for each in await notices(tenant, db)] == [1]

    a_minute_on = """UPDATE pombo.queues SET dead_noticed_at = dead_noticed_at - interval '1 minute',
                            next_due_at = next_due_at - interval '1 minute' WHERE workspace = $1"""
    await db.fetch(a_minute_on, tenant.workspace)

    async def counts_the_rest():
        return [each["data"]["count"] for each in await notices(tenant, db)] == [1, 5]

    await eventually(counts_the_rest)
