"""The account stream, and what both kinds of stream cost and how they end."""

import asyncio
import contextlib
import json
import signal
import time

import psutil
import pytest

from tests.support.stack import eventually
from tests.support.streams import (
    EventStream,
    close_of,
    error_of,
    is_connected,
    new_api,  # noqa: F401
    on,
    open_socket,
    socket_url,
    ticket_url,
    unread_stream,
)
from tests.support.tenant import expect

LARGE = {"type": "large", "data": "x" * 32_000, "tier": "advanced"}


async def stored_ids(db, tenant):
    rows = await db.fetch("SELECT id FROM pombo.events WHERE account_id = $1 ORDER BY seq", tenant.workspace)
    return [f"evt_{row[0]}" for row in rows]


async def test_it_starts_at_the_present_and_shows_each_event_in_the_contracts_shape(tenant):
    await tenant.publish("earlier")
    await tenant.stats_reach(published=1)
    async with EventStream.open(tenant, await ticket_url(tenant)) as stream:
        event_id = await tenant.publish("seat.paused", {"why": "lunch"}, seat="s1")
        assert await stream.wait_for(1) == [event_id]
    envelope = expect(await tenant.http.get(f"/events/{event_id}"), 200)["event"]
    assert json.loads(stream.blocks[-1]["data"]) == {
        "id": event_id,
        "type": "seat.paused",
        "seatUid": "s1",
        "source": envelope["source"],
        "payload": {"why": "lunch"},
        "occurredAt": envelope["time"],
    }
    assert stream.response.headers["content-type"].startswith("text/event-stream")
    assert stream.response.headers["access-control-allow-origin"] == "*"


async def test_line_breaks_of_any_kind_stay_inside_one_event(tenant, pool):
    data = '{\r\n  "z": "a\u2028b\u2029\x85\\n\\ndata: c",\r  "n": [\n\n1.10\n]\n}'
    async with EventStream.open(tenant, await ticket_url(tenant)) as stream:
        expect(await tenant.http.post("/events", content=f'{{"event":{{"type":"a","data":{data}}}}}'), 202)
        await pool.execute("SELECT pombo.record_event($1, 'a', $2, 'api')", tenant.workspace, data)
        await stream.wait_for(2)
    for block in stream.blocks[1:]:
        assert json.loads(block["data"])["payload"] == json.loads(data)
        assert "1.10" in block["data"]


async def test_a_ticket_shows_only_its_seat_and_types(tenant, exits):
    kinds = [("pairing.qr", "s1"), ("pairing.qr", "s2"), ("pairing.qr", None), ("note.added", "s1")]
    shown = [
        ({}, [0, 1, 2, 3]),
        ({"seat": "s1"}, [0]),
        ({"seat": "s1", "types": ["*"]}, [0, 3]),
        ({"types": ["note.*", "pairing.done"]}, [3]),
    ]
    urls = [await ticket_url(tenant, **fields) for fields, _ in shown]
    streams = [await exits.enter_async_context(EventStream.open(tenant, url)) for url in urls]
    ids = await tenant.publish_all([{"type": type, "seat": seat, "data": 0} for type, seat in kinds])
    last = await tenant.publish("pairing.done", seat="s1")
    for url, live, (_, indexes) in zip(urls, streams, shown, strict=True):
        async with EventStream.open(tenant, url, live.blocks[0]["id"]) as resumed:
            for stream in (live, resumed):
                assert await stream.wait_for(len(indexes) + 1) == [*(ids[i] for i in indexes), last]


@pytest.mark.parametrize(
    "fields", [{"ttl_seconds": 0}, {"ttl_seconds": 86_401}, {"seat": "a b"}, {"types": []}, {"sit": "s1"}]
)
async def test_a_bad_ticket_request_is_refused(tenant, fields):
    assert error_of(await tenant.http.post("/tickets", json=fields)) == (400, "invalid_body")


async def test_a_tickets_url_follows_a_proxy_that_ends_tls(tenant):
    response = await tenant.http.post("/tickets", headers={"x-forwarded-proto": "https", "host": "a.example"})
    assert expect(response, 201)["url"].startswith(f"https://a.example/accounts/{tenant.workspace}/events?")


async def test_head_opens_no_stream(tenant):
    assert (await tenant.http.head(await ticket_url(tenant))).status_code == 200
    await asyncio.wait_for(tenant.stats(), 5)  # on the same connection


async def test_a_reconnection_before_the_first_event_misses_nothing(tenant):
    url = await ticket_url(tenant)
    async with EventStream.open(tenant, url) as stream:
        position = stream.last_event_id
    first, second = await tenant.publish(), await tenant.publish()
    await tenant.stats_reach(published=2)
    async with EventStream.open(tenant, f"{url}&last_event_id={position}") as stream:
        assert await stream.wait_for(2) == [first, second]
    async with EventStream.open(tenant, f"{url}&last_event_id={position}", first) as stream:
        assert await stream.wait_for(1) == [second]


async def test_simple_parsers_see_no_event_in_the_opening(tenant):
    async with tenant.http.stream("GET", await ticket_url(tenant)) as response:
        assert await anext(response.aiter_text()) == f"retry: 1000\nid: pos_0_{tenant.workspace}\n\n"

    as_event_source = {"accept": "text/event-stream"}
    async with tenant.http.stream("GET", await ticket_url(tenant), headers=as_event_source) as response:
        lines = (await anext(response.aiter_text())).removesuffix("\n\n").split("\n")
    fields = dict(line.split(": ", 1) for line in lines)
    assert (fields["event"], "data" in fields) == ("position", False)
    assert json.loads(lines[-1].removeprefix("data:")) == {"position": fields["id"]}


async def test_an_unknown_position_resets_to_the_present(tenant, new_tenant):
    stranger, url = await new_tenant(), await ticket_url(tenant)
    foreign, _ = await stranger.publish(), await tenant.publish()
    await asyncio.gather(stranger.stats_reach(published=1), tenant.stats_reach(published=1))
    async with EventStream.open(stranger, await ticket_url(stranger)) as stream:
        foreign_position = stream.last_event_id
    for unknown in (foreign, foreign_position, "evt_" + "0" * 26, f"pos_99_{tenant.workspace}", "?"):
        async with EventStream.open(tenant, url, unknown) as stream:
            assert stream.blocks[0]["event"] == "reset"
        event_id = await tenant.publish()
        async with EventStream.open(tenant, url, stream.last_event_id) as stream:
            assert await stream.wait_for(1) == [event_id]


async def test_an_expired_ticket_says_so_and_a_new_one_resumes(tenant):
    url = await ticket_url(tenant, ttl_seconds=2)
    async with EventStream.open(tenant, url) as stream:
        await eventually(lambda: stream.closed)
    assert stream.blocks[-1]["event"] == "expired"
    refusal = await tenant.http.get(url)
    assert error_of(refusal) == (401, "invalid_credentials")
    assert refusal.headers["access-control-allow-origin"] == "*"
    missed = await tenant.publish()
    async with EventStream.open(tenant, await ticket_url(tenant), stream.last_event_id) as stream:
        assert await stream.wait_for(1) == [missed]


async def test_resuming_has_no_gap_and_no_repeat_with_many_producers_on_two_apis(tenant, db, new_api):  # noqa: F811
    other, url = await new_api(), await ticket_url(tenant)
    seen, hops = [], 0

    async def produce(events_url):
        for size in range(1, 16):
            events = [{"type": "a", "data": "x" * 2000}] * size
            expect(await tenant.http.post(events_url, json={"events": events}), 202)

    async with EventStream.open(tenant, url) as steady, asyncio.TaskGroup() as group:
        for events_url in [tenant.url + "/events", on(other, tenant.url + "/events")] * 6:
            group.create_task(produce(events_url))
        position = steady.last_event_id
        while len(seen) < 1440:
            hops += 1
            async with EventStream.open(tenant, on(other, url) if hops % 2 else url, position) as stream:
                seen += (await stream.wait_for(1))[:60]
            position = seen[-1]
            row = "SELECT count(*) FROM pombo.events WHERE account_id = $1 AND id = $2"
            assert await db.value(row, tenant.workspace, stream.ids[-1][4:]) == 1, "shown before its commit"
        await steady.wait_for(1440)
    assert seen == steady.ids == await stored_ids(db, tenant)


async def test_an_event_is_not_shown_while_its_row_is_uncommitted(tenant, pool):
    subscription = await tenant.subscribe()
    async with EventStream.open(tenant, await ticket_url(tenant)) as stream, pool.acquire() as holder:
        # The store inserts the event and then needs this row.
        async with holder.transaction():
            await holder.execute("SELECT pombo.open_queue($1)", subscription["subscription_id"])
            event_id = await tenant.publish()
            blocked = "SELECT count(*) FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))"
            await eventually(lambda: pool.fetchval(blocked, holder.get_server_pid()))
            async with EventStream.open(tenant, await ticket_url(tenant), stream.last_event_id) as late:
                await pool.execute("SELECT pg_notify('pombo_events', $1)", tenant.workspace)
                await asyncio.sleep(0.3)
                assert stream.ids == late.ids == []
        assert await stream.wait_for(1) == [event_id]


async def test_a_passing_fault_is_answered_with_200_and_retry(tenant, pool):
    url = await ticket_url(tenant)
    async with pool.acquire() as holder, holder.transaction():
        await holder.execute("LOCK pombo.tickets")
        response = await tenant.http.get(url)
    assert (response.status_code, response.text) == (200, "retry: 1000\n\n")
    assert response.headers["content-type"].startswith("text/event-stream")


async def test_a_stalled_reader_is_closed_while_others_get_everything(pombo, tenant, new_tenant):
    """Also shows the keep-alive comment, which takes as long."""
    api, quiet = pombo.role("api"), await new_tenant()
    url, subscription = await ticket_url(tenant), await tenant.subscribe(mode="websocket")
    async with (
        EventStream.open(quiet, await ticket_url(quiet)) as idle,
        EventStream.open(tenant, url) as healthy,
        unread_stream(url) as stalled,
        unread_stream(socket_url(tenant, subscription), tenant.key) as stalled_socket,
    ):
        ids = await tenant.publish_all([LARGE] * 200)
        assert await healthy.wait_for(200) == ids
        assert is_connected(api, stalled) and is_connected(api, stalled_socket)
        await eventually(lambda: not is_connected(api, stalled), 15, interval=0.5)
        await eventually(lambda: not is_connected(api, stalled_socket), 5, interval=0.5)
        async with EventStream.open(tenant, url, ids[0]) as resumed:
            assert await resumed.wait_for(199) == ids[1:]
        assert await eventually(lambda: idle.blocks[1:], 16) == [{"": "keep-alive"}]
        assert not healthy.closed


async def test_1000_streams_are_cheap_and_shutdown_ends_them_within_5_s(tenant, new_tenant, pool, new_api):  # noqa: F811
    api, busy = await new_api(POMBO_DATABASE_POOL_SIZE=4), await new_tenant()
    process = psutil.Process(api.pid)
    url, subscription = on(api, await ticket_url(tenant)), await tenant.subscribe(mode="websocket")
    inbox_url = on(api, socket_url(tenant, subscription))
    busy_inbox_url = on(api, socket_url(busy, await busy.subscribe(mode="websocket")))
    async with contextlib.AsyncExitStack() as streams:
        enter, rss_before = streams.enter_async_context, process.memory_info().rss
        stream = await enter(EventStream.open(tenant, url))
        websocket = await enter(open_socket(tenant, None, url=inbox_url))
        for _ in range(499):
            await asyncio.gather(enter(unread_stream(url)), enter(unread_stream(inbox_url, tenant.key)))
        assert process.memory_info().rss - rss_before < 100e6
        assert error_of(await tenant.http.get(url)) == (429, "too_many_streams")
        postgres_port = await pool.fetchval("SELECT inet_server_port()")
        ports = [held.raddr.port for held in process.net_connections() if held.raddr]
        assert 1 <= ports.count(postgres_port) <= 4 + 1  # the pool, and the one that listens

        busy_url = on(api, await ticket_url(busy))
        await enter(unread_stream(busy_url))
        await enter(unread_stream(busy_inbox_url, busy.key))
        witness = await enter(EventStream.open(busy, busy_url))
        await busy.publish_all([LARGE] * 100)
        await witness.wait_for(100)

        began = time.monotonic()
        api.send_signal(signal.SIGTERM)
        await asyncio.wait_for(api.wait(), 30)
        assert (api.returncode, time.monotonic() - began < 5) == (0, True)
        await eventually(lambda: stream.closed)
        assert (await close_of(websocket))[0] in (1001, 1012)
    assert "ERROR" not in api.log.read_text().upper()
