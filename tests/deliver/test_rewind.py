"""A rewind queues kept events again."""

import asyncio

import pytest

from tests.support.consumers import MODES, Consumer, keyed, rewound
from tests.support.stack import eventually
from tests.support.tenant import expect

LONG_AGO = {"since": "2020-01-01T00:00:00Z"}


@pytest.mark.parametrize("mode", MODES)
async def test_a_rewind_backfills_what_matches_now_and_repeats_nothing_pending(tenant, mode, exits):
    await tenant.publish_all([{"type": type, "data": data} for type, data in (("a", 0), ("a", 1), ("b", 2))])
    consumer = await Consumer.start(tenant, mode, exits, "a", filter="event.data > 0")
    await tenant.publish_all([{"type": "a", "data": 3}, {"type": "a", "data": 4}])
    await consumer.gets(3, 4)
    await consumer.accept(3)
    await tenant.stats_reach(completed=1)

    await consumer.rewind()

    await consumer.gets(1, 3)
    await tenant.stats_reach(published=5, depth=3, retries=0)


async def test_since_is_inclusive_and_until_is_exclusive(tenant):
    witness = await tenant.subscribe()
    moments = []
    for number in range(4):
        await tenant.publish(data=number)
        [message] = await tenant.receive(witness)
        moments.append(message["time"])
    subscription = await tenant.subscribe()

    span = {"since": moments[1], "until": moments[3]}
    expect(await tenant.http.post(f"{tenant.path(subscription)}/rewind", json=span), 202)
    await rewound(tenant, subscription)

    assert [message["data"] for message in await tenant.pull(subscription)] == [1, 2]


async def test_a_bad_range_is_refused(tenant):
    subscription = await tenant.subscribe()

    for body in (
        {},
        {"since": "yesterday"},
        {"since": "2026-01-01T00:00:00"},
        {"since": 0},
        {"since": "2026-01-02T00:00:00Z", "until": "2026-01-01T00:00:00Z"},
        {**LONG_AGO, "from": "2026-01-01T00:00:00Z"},
    ):
        response = await tenant.http.post(f"{tenant.path(subscription)}/rewind", json=body)
        assert expect(response, 400)["error"]["code"] == "invalid_body", body


async def test_a_rewind_waits_for_a_lagging_store_and_survives_a_kill(new_deployment):
    deployment = await new_deployment()
    await deployment.migrate()
    _, upkeep = await asyncio.gather(deployment.start("api"), deployment.start("process", "upkeep"))
    tenant, db = await deployment.new_tenant(), await deployment.db()
    old = await tenant.publish_all(keyed(*(f"-{number}" for number in range(3500))))
    rewinding, newcomer = await tenant.subscribe(), await tenant.subscribe()
    answer = expect(await tenant.http.post(f"{tenant.path(rewinding)}/rewind", json=LONG_AGO), 202)
    assert answer["rewinding"] is True
    await eventually(lambda: db.value("SELECT intake_offset FROM pombo.rewinds"))

    # Holds the rewind in its second page, so that the kill comes in the middle.
    async with db.connection(timeout_seconds=120) as connection:
        await connection.execute(
            """CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
                   $$ BEGIN PERFORM pg_advisory_xact_lock(6); RETURN NEW; END $$;
               CREATE TRIGGER stall BEFORE UPDATE OF after_seq ON pombo.rewind_cursors
                   FOR EACH ROW WHEN (OLD.after_seq > 0) EXECUTE FUNCTION stall();
               SELECT pg_advisory_lock(6)"""
        )
        await deployment.start("process", "store")
        await tenant.stats_reach(published=3500, depth=1000)
        await upkeep.kill()
        await connection.execute("SELECT pg_advisory_unlock(6)")
    assert expect(await tenant.http.get(tenant.path(rewinding)), 200)["rewinding"] is True
    live = await tenant.publish()
    await upkeep.start()
    await rewound(tenant, rewinding)

    await tenant.stats_reach(published=3501, depth=3502)
    pulled = [message["event_id"] for message in await tenant.receive(rewinding, 3501, lease_seconds=300)]
    assert [id for id in pulled if id != live] == old
    assert [message["event_id"] for message in await tenant.pull(newcomer)] == [live]


async def test_live_webhooks_do_not_wait_behind_rewound_ones(tenant, receiver):
    await tenant.publish_all([{"type": "a", "data": "old"}] * 1000)
    subscription = await tenant.subscribe(url=receiver.url, rate_per_second=10)
    expect(await tenant.http.post(f"{tenant.path(subscription)}/rewind", json=LONG_AGO), 202)
    await receiver.wait_for()

    live = await tenant.publish()

    await eventually(lambda: live in receiver.event_ids)
    assert len(receiver.requests) < 500
