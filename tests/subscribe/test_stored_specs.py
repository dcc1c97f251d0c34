"""A stored subscription may have been written by another release."""

import json

import pytest

from tests.support.tenant import expect


async def stored_text(pool, subscription):
    return json.loads(
        await pool.fetchval(
            "SELECT spec FROM pombo.subscriptions WHERE id = $1", subscription["subscription_id"]
        )
    )


async def store_as(pool, subscription, spec):
    await pool.execute(
        """WITH changed AS (UPDATE pombo.subscriptions SET spec = $2 WHERE id = $1 RETURNING workspace)
           UPDATE pombo.heads h SET routing_version = routing_version + 1 FROM changed WHERE h.workspace = changed.workspace""",
        subscription["subscription_id"],
        json.dumps(spec),
    )


async def test_defaults_are_shown_but_not_stored(tenant, pool, receiver):
    pulled = await tenant.subscribe(lease_seconds=30)
    hook = await tenant.subscribe(url=receiver.url, timeout_seconds=10, retry={"max_attempts": 2})

    assert await stored_text(pool, pulled) == {"types": ["*"], "delivery": {"mode": "pull"}}
    assert await stored_text(pool, hook) == {
        "types": ["*"],
        "delivery": {"mode": "webhook", "url": receiver.url, "retry": {"max_attempts": 2}},
    }
    assert hook["delivery"]["retry"] == {"max_attempts": 2, "initial_seconds": 10, "max_seconds": 600}


@pytest.mark.parametrize("mode", ["pull", "webhook"])
async def test_unknown_fields_stop_nothing_and_outlive_a_patch(tenant, pool, receiver, mode):
    delivery = {"mode": mode} | ({"url": receiver.url} if mode == "webhook" else {})
    subscription = await tenant.subscribe(**delivery)
    newer = {
        "types": ["*"],
        "owner": "ana",
        "delivery": delivery | {"jitter": {}, "retry": {"curve": [1, 2]}},
    }
    await store_as(pool, subscription, newer)

    event_id = await tenant.publish()
    if mode == "pull":
        assert [each["event_id"] for each in await tenant.receive(subscription)] == [event_id]
    else:
        assert [each.event_id for each in await receiver.wait_for(1)] == [event_id]

    patched = expect(await tenant.http.patch(tenant.path(subscription), json={"name": "new"}), 200)
    assert patched["delivery"] == subscription["delivery"]
    assert await stored_text(pool, subscription) == newer | {"name": "new"}


async def test_a_value_beyond_this_releases_limits_is_read(tenant, pool):
    subscription = await tenant.subscribe()
    await store_as(
        pool, subscription, {"types": ["*"] * 50, "delivery": {"mode": "pull", "lease_seconds": 900}}
    )

    await tenant.publish()

    assert len(await tenant.receive(subscription)) == 1
    assert expect(await tenant.http.get(tenant.path(subscription)), 200)["delivery"]["lease_seconds"] == 900


async def test_a_mode_of_a_newer_release_is_queued_and_listed_and_stops_nobody(tenant, pool):
    newer, known = await tenant.subscribe(), await tenant.subscribe()
    await store_as(pool, newer, {"types": ["*"], "delivery": {"mode": "pigeon", "loft": 7}})

    await tenant.publish()

    assert len(await tenant.receive(known)) == 1
    listed = expect(await tenant.http.get(tenant.path(newer)), 200)
    assert (listed["delivery"]["mode"], listed["depth"]) == ("pigeon", 1)
    refused = expect(await tenant.http.patch(tenant.path(newer), json={"name": "n"}), 503)
    assert "newer Pombo" in refused["error"]["message"]


async def test_unknown_extensions_outlive_a_patch_and_stay_out_of_the_spec(tenant, pool, receiver):
    hook = await tenant.subscribe(url=receiver.url, batch={})
    id, spec = hook["subscription_id"], await stored_text(pool, hook)
    unknown = {"owner": "ana", "delivery": {"jitter": {}, "retry": {"curve": [1, 2]}}}
    newer = unknown | {"delivery": unknown["delivery"] | {"batch": {"codec": "zstd"}}}
    await pool.execute(
        "UPDATE pombo.subscription_extensions SET fields = $2 WHERE subscription = $1", id, json.dumps(newer)
    )

    async def extensions_after(**delivery):
        expect(await tenant.http.patch(tenant.path(hook), json={"delivery": delivery}), 200)
        sql = "SELECT fields FROM pombo.subscription_extensions WHERE subscription = $1"
        return json.loads(await pool.fetchval(sql, id))

    assert (await extensions_after(batch={"max_events": 5}))["delivery"]["batch"] == {
        "codec": "zstd",
        "max_events": 5,
    }
    assert await extensions_after(batch=None, retry={"max_attempts": 2}) == unknown
    assert await stored_text(pool, hook) == spec | {
        "delivery": spec["delivery"] | {"retry": {"max_attempts": 2}}
    }
