"""WebSocket subscriptions."""

import asyncio
import json
import time

import pytest

from tests.support.consumers import held_lease
from tests.support.stack import eventually
from tests.support.streams import close_of, error_of, frames, handshake_refusal, open_socket, socket_url
from tests.support.tenant import expect


@pytest.fixture
async def subscription(tenant):
    return await tenant.subscribe(mode="websocket")


def ids_of(envelopes):
    return [envelope["event_id"] for envelope in envelopes]


def ack(websocket, ids):
    return websocket.send(json.dumps({"ack": ids}))


async def test_a_frame_is_the_envelope_and_an_ack_completes_it(tenant, subscription):
    async with open_socket(tenant, subscription) as websocket:
        assert websocket.subprotocol == "inovacc.v1"
        assert tenant.key not in str(websocket.response.headers)
        data = '{"z":1.10,"a":"\\u00e9\u2028é"}'
        await tenant.http.post("/events", content=f'{{"event":{{"type":"a","data":{data}}}}}')
        frame = await asyncio.wait_for(websocket.recv(), 30)
        assert frame.endswith(f'"data":{data}}}')
        assert frame in (await tenant.http.get("/events")).text
        await ack(websocket, [json.loads(frame)["event_id"]])
    await tenant.stats_reach(completed=1, depth=0, retries=0)


async def test_a_server_may_send_its_key_as_a_header(tenant, subscription):
    event_id = await tenant.publish()
    headers = {"authorization": f"Bearer {tenant.key}"}
    async with open_socket(
        tenant, subscription, subprotocols=["inovacc.v1"], additional_headers=headers
    ) as websocket:
        assert ids_of(await frames(websocket, 1)) == [event_id]


async def test_only_what_is_unacknowledged_comes_again_after_the_lease(tenant):
    subscription = await tenant.subscribe(mode="websocket", lease_seconds=5)
    async with open_socket(tenant, subscription) as websocket:
        began = time.monotonic()
        first, second = await tenant.publish_all([{"type": "a", "data": n} for n in range(2)])
        assert ids_of(await frames(websocket, 2)) == [first, second]
        await ack(websocket, [first])
        assert ids_of(await frames(websocket, 1)) == [second]
        assert time.monotonic() - began >= 5
        await ack(websocket, [second])
        await tenant.stats_reach(completed=2, depth=0, retries=1)


async def test_a_socket_holds_at_most_100_unacknowledged_frames(tenant, subscription):
    ids = await tenant.publish_all([{"type": "a", "data": n} for n in range(150)])
    await tenant.stats_reach(depth=150)
    async with open_socket(tenant, subscription) as websocket:
        assert ids_of(await frames(websocket, 100)) == ids[:100]
        await ack(websocket, ids[:10])
        assert ids_of(await frames(websocket, 10)) == ids[100:110]
        assert ids_of(await tenant.pull(subscription, max=100)) == ids[110:]


async def test_what_was_leased_for_a_socket_that_has_closed_uses_no_attempt(tenant, pool):
    subscription = await tenant.subscribe(mode="websocket", lease_seconds=300, retry={"max_attempts": 1})
    ids = await tenant.publish_all([{"type": "a", "data": n} for n in range(3)])
    await tenant.stats_reach(depth=3)

    async with held_lease(pool, subscription) as until_it_waits, open_socket(tenant, subscription):
        await until_it_waits()

    again = await tenant.receive(subscription, 3, timeout=10)
    assert [(each["event_id"], each["delivery_count"]) for each in again] == [(id, 1) for id in ids]


async def test_sockets_and_pulls_share_one_inbox(tenant, subscription):
    got = [[], [], []]

    async def stream(websocket, mine):
        async for frame in websocket:
            mine.append(json.loads(frame)["event_id"])
            await ack(websocket, mine[-1:])

    async def pull(mine):
        while True:
            if messages := await tenant.pull(subscription, wait_seconds=5):
                mine += ids_of(messages)
                await tenant.ack(subscription, messages)

    async with (
        open_socket(tenant, subscription) as one,
        open_socket(tenant, subscription) as two,
        asyncio.TaskGroup() as group,
    ):
        readers = list(map(group.create_task, [stream(one, got[0]), stream(two, got[1]), pull(got[2])]))
        ids = await tenant.publish_all([{"type": "a", "data": n} for n in range(1000)])
        await tenant.stats_reach(completed=1000, retries=0)
        for reader in readers:
            reader.cancel()
    assert all(got)
    assert sorted(got[0] + got[1] + got[2]) == sorted(ids)


async def test_a_client_frame_may_have_49152_bytes(tenant, subscription):
    event_id = await tenant.publish()
    async with open_socket(tenant, subscription) as websocket:
        await frames(websocket, 1)
        await websocket.send(json.dumps({"ack": [event_id]}).ljust(49_152))
        await tenant.stats_reach(completed=1)
        await websocket.send(" " * 49_153)
        assert (await close_of(websocket))[0] == 1009


@pytest.mark.parametrize(
    ("frame", "code"),
    [("ack", "invalid_body"), ('{"ack": "evt_1"}', "invalid_body"), ('{"ack": ["é"]}', "invalid_id")],
)
async def test_a_bad_frame_closes_with_its_cause_and_earlier_acks_count(tenant, subscription, frame, code):
    event_id = await tenant.publish()
    async with open_socket(tenant, subscription) as websocket:
        await frames(websocket, 1)
        await ack(websocket, [event_id])
        await websocket.send(frame)
        status, reason = await close_of(websocket)
    assert (status, reason.partition(":")[0]) == (1008, code)
    assert (await tenant.stats())["completed"] == 1


async def test_an_ack_cannot_reach_another_subscription(tenant, subscription):
    other = await tenant.subscribe()
    event_id = await tenant.publish()
    await tenant.receive(other)
    async with open_socket(tenant, subscription) as websocket:
        await frames(websocket, 1)
        await ack(websocket, [event_id, event_id])
        await tenant.stats_reach(completed=1, depth=1)
    assert await tenant.ack(other, [event_id]) == 1


async def test_deleting_the_subscription_closes_its_sockets(tenant, subscription):
    async with open_socket(tenant, subscription) as one, open_socket(tenant, subscription) as two:
        expect(await tenant.http.delete(tenant.path(subscription)), 204)
        for websocket in (one, two):
            status, reason = await close_of(websocket)
            assert (status, reason.partition(":")[0]) == (1008, "subscription_not_found")


async def test_a_refused_handshake_has_the_usual_body(tenant, new_tenant, subscription):
    url, stranger = socket_url(tenant, subscription), await new_tenant()
    pull = await tenant.subscribe()
    webhook = await tenant.subscribe(url="http://127.0.0.1:1/")
    for opening, refusal in [
        (open_socket(tenant, subscription, subprotocols=["inovacc.v1"]), (401, "invalid_credentials")),
        (open_socket(tenant, subscription, key="ask_0"), (401, "invalid_credentials")),
        (open_socket(tenant, subscription, key=stranger.key), (403, "forbidden")),
        (open_socket(tenant, subscription, origin="https://a.example"), (403, "secret_key_in_browser")),
        (open_socket(stranger, subscription), (404, "subscription_not_found")),
        (open_socket(tenant, pull), (409, "wrong_delivery_mode")),
        (open_socket(tenant, webhook), (409, "wrong_delivery_mode")),
        (open_socket(tenant, None, url=url + "?key=1"), (400, "invalid_query")),
        (open_socket(tenant, None, url=url + "s"), (404, "not_found")),
        (open_socket(tenant, subscription, subprotocols=[f"bearer.{tenant.key}"]), (426, "upgrade_required")),
    ]:
        assert await handshake_refusal(opening) == refusal
    assert error_of(await tenant.http.get(tenant.path(subscription) + "/stream")) == (426, "upgrade_required")

    async def logged_statuses():
        calls = expect(await tenant.http.get("/activity"), 200)["activity"]
        return {call["status"] for call in calls if call["route"].endswith("/stream")} == {400, 403, 409, 426}

    await eventually(logged_statuses)
