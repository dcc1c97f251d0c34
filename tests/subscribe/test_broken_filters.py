"""A stored filter that this release cannot compile holds its events, and says so."""

import pytest

from tests.support.stack import eventually
from tests.support.tenant import expect

EVEN = "event.data % 2 == 0"


async def break_filter(pool, subscription):
    await pool.execute(
        """WITH changed AS (UPDATE pombo.subscriptions SET spec = (spec::jsonb || '{"filter": "event.data ==="}')::json
                            WHERE id = $1 RETURNING workspace)
           UPDATE pombo.heads h SET routing_version = routing_version + 1 FROM changed WHERE h.workspace = changed.workspace""",
        subscription["subscription_id"],
    )


async def shown(tenant, subscription):
    return expect(await tenant.http.get(tenant.path(subscription)), 200)


@pytest.mark.parametrize("ordered", [False, True], ids=["unordered", "ordered"])
async def test_its_events_wait_for_the_repair_and_then_pass_through_it(tenant, pool, receiver, ordered):
    hook = await tenant.subscribe(url=receiver.url, filter=EVEN, ordered=ordered)
    pulled, other = await tenant.subscribe(filter=EVEN, ordered=ordered), await tenant.subscribe()
    before = await tenant.publish(data=0)
    await receiver.wait_for(1)
    await tenant.ack(pulled, await tenant.receive(pulled))
    for subscription in (hook, pulled):
        await break_filter(pool, subscription)

    count = 12 if ordered else 700
    published = await tenant.publish_all(
        [{"type": "t", "data": n + 1, "ordering_key": "k"} for n in range(count)]
    )
    await tenant.stats_reach(published=1 + count, completed=2, depth=1 + 3 * count)

    assert await tenant.pull(pulled) == [] and receiver.event_ids == [before]
    assert len(await tenant.pull(other)) == 10
    [warning] = (await shown(tenant, hook))["warnings"]
    assert warning["code"] == "filter_broken" and "does not compile" in warning["message"]

    for subscription in (hook, pulled):
        expect(await tenant.http.patch(tenant.path(subscription), json={"filter": EVEN}), 200)

    matching, got = published[1::2], []
    while len(got) < len(matching):
        messages = await tenant.receive(pulled, 1 if ordered else 50)
        await tenant.ack(pulled, messages)
        got += [each["event_id"] for each in messages]
    await tenant.stats_reach(completed=2 + count, depth=1 + count)
    assert got == matching
    assert (list if ordered else sorted)(receiver.event_ids[1:]) == matching
    assert "warnings" not in await shown(tenant, hook)


async def test_a_rewind_waits_for_the_repair(tenant, pool):
    published = await tenant.publish_all([{"type": "t", "data": n} for n in range(4)])
    await tenant.stats_reach(published=4)
    subscription = await tenant.subscribe()
    await break_filter(pool, subscription)
    since = {"since": "2020-01-01T00:00:00Z"}
    expect(await tenant.http.post(tenant.path(subscription) + "/rewind", json=since), 202)

    async def warns():
        return (await shown(tenant, subscription)).get("warnings")

    await eventually(warns)
    expect(await tenant.http.patch(tenant.path(subscription), json={"filter": EVEN}), 200)

    assert [each["event_id"] for each in await tenant.receive(subscription, 2)] == published[::2]
    await tenant.stats_reach(depth=2)
