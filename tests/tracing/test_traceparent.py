"""A publish call's `traceparent`, on every way that its events leave."""

import asyncio
import json

import pytest
from websockets.asyncio.client import connect

from pombo import AsyncClient, Client
from pombo.errors import PoisonError
from pombo.model.events import Event
from pombo.model.ids import mint
from pombo.store import reader
from pombo.store.writer import Store
from tests.support.erasure import erase, tables_with, until_done
from tests.support.stack import POMBO, clean_env, eventually, run
from tests.support.tenant import expect
from tests.support.traces import new_traceparent, publish_traced

QUICK = {"initial_seconds": 0.1, "max_seconds": 0.1}


async def publish_mixed(tenant, **fields):
    """Two traces and an event without one. Returns each id's trace."""
    first, second = new_traceparent(), new_traceparent("00")
    traces = dict.fromkeys(await publish_traced(tenant, first, 2, **fields), first)
    traces[await tenant.publish(**fields)] = None
    return traces | dict.fromkeys(await publish_traced(tenant, second, **fields), second)


def traces_of(messages):
    assert all(each.get("traceparent", "absent") for each in messages)
    return {each["event_id"]: each.get("traceparent") for each in messages}


async def headers_at(receiver, count):
    await eventually(lambda: len(receiver.requests) >= count)
    assert not any(b"traceparent" in each.body for each in receiver.requests)
    return {each.event_id: each.headers.get("traceparent") for each in receiver.requests}


@pytest.mark.parametrize("owner", [{}, {"customer": "ana"}], ids=["own", "customers"])
async def test_a_webhook_has_it_in_a_header(tenant, receiver, owner):
    await tenant.subscribe(url=receiver.url, **owner)
    traces = await publish_mixed(tenant, **owner)
    assert await headers_at(receiver, 4) == traces
    # A worker that is now running gets its deliveries from the store, without a lease of its own.
    traces |= await publish_mixed(tenant, **owner)
    assert await headers_at(receiver, 8) == traces


async def test_retries_replays_resends_and_rewinds_keep_it(tenant, new_receiver):
    receiver, trace = await new_receiver(500, 500), new_traceparent()
    made = await tenant.subscribe(url=receiver.url, retry={**QUICK, "max_attempts": 2})
    [event_id] = await publish_traced(tenant, trace)
    await eventually(tenant.dead)
    expect(await tenant.http.post(f"/dead/{event_id}/replay"), 202)
    await tenant.stats_reach(completed=1)
    await tenant.http.post(f"{tenant.path(made)}/resend", json={"ids": [event_id]})
    await tenant.stats_reach(completed=2)
    await tenant.http.post(f"{tenant.path(made)}/rewind", json={"since": "2020-01-01T00:00:00Z"})
    await tenant.stats_reach(completed=3)
    assert [each.headers.get("traceparent") for each in receiver.requests] == [trace] * 5


async def test_a_subscriptions_own_header_stays_and_a_batch_has_none(tenant, new_receiver):
    fixed, batched = await new_receiver(), await new_receiver()
    await tenant.subscribe(url=fixed.url, headers={"TraceParent": "mine"})
    await tenant.subscribe(url=batched.url, batch={})
    await publish_traced(tenant, new_traceparent())
    await tenant.stats_reach(completed=2)
    assert fixed.requests[0].headers.get_list("traceparent") == ["mine"]
    assert "traceparent" not in batched.requests[0].headers


async def test_a_pulled_message_has_it_also_after_an_ack_in_the_same_call(tenant):
    inbox = await tenant.subscribe()
    traces = await publish_mixed(tenant)
    await tenant.stats_reach(depth=4)
    first = await tenant.pull(inbox, max=1)
    rest = await tenant.pull(inbox, ack={"receipts": [first[0]["receipt"]]})
    assert traces_of(first + rest) == traces


async def test_a_websockets_frame_has_it(tenant):
    made = await tenant.subscribe(mode="websocket")
    traces = await publish_mixed(tenant)
    url = f"ws{tenant.url.removeprefix('http')}{tenant.path(made)}/stream"
    async with connect(url, subprotocols=["inovacc.v1", f"bearer.{tenant.key}"], proxy=None) as socket:
        assert traces_of([json.loads(await asyncio.wait_for(socket.recv(), 30)) for _ in traces]) == traces


async def test_a_record_on_kafka_has_it_in_a_header(pombo, db, tenant):
    await tenant.subscribe(mode="kafka", topic="orders")
    traces = await publish_mixed(tenant)
    for topic in "events", f"out.{tenant.workspace}.orders":
        records = await pombo.read_topic(
            topic, where=lambda each: tenant.workspace.encode() in each.value, count=4
        )
        headers = [{name: value.decode() for name, value in each.headers} for each in records]
        assert {each["ce_id"]: each.get("traceparent") for each in headers} == traces
        assert not any(b"traceparent" in each.value for each in records)
    # From which the topic catches up after a crash.
    stored = await reader.read_after(db, tenant.workspace, 0, 10)
    assert {"evt_" + event.id: event.traceparent for _, event in stored} == traces


async def test_a_malformed_or_doubled_header_fails_no_call(tenant):
    inbox, good = await tenant.subscribe(), new_traceparent().encode()
    for values in [b""], [b'"},\xe9'], [good.upper()], [good, new_traceparent().encode()]:
        headers = [(b"traceparent", each) for each in values]
        expect(
            await tenant.http.post("/events", json={"event": {"type": "a", "data": 1}}, headers=headers), 202
        )
    assert list(traces_of(await tenant.receive(inbox, 4)).values()) == [None] * 4


async def test_the_store_refuses_one_that_no_api_would_write(db, workspace):
    with pytest.raises(PoisonError, match="traceparent"):
        await Store(db).append(workspace, [Event(mint(1)[0], "a", "test", b"1", 0, traceparent='"')])


async def test_history_shows_the_first_calls_until_the_event_is_erased(pombo, tenant):
    trace = new_traceparent()
    [event_id] = await publish_traced(tenant, trace, idempotency_key="k")
    await tenant.stats_reach(published=1)
    await publish_traced(tenant, new_traceparent(), idempotency_key="k")
    shown = expect(await tenant.http.get(f"/events/{event_id}"), 200)
    assert shown["traceparent"] == trace and "traceparent" not in shown["event"]
    assert await tables_with(pombo, trace)

    await until_done(tenant, await erase(tenant, ids=[event_id]))

    assert "traceparent" not in expect(await tenant.http.get(f"/events/{event_id}"), 200)
    assert not await tables_with(pombo, trace)


async def test_the_python_client_sends_and_reads_it(tenant):
    inbox, trace, arguments = await tenant.subscribe(), new_traceparent(), list(tenant.env.values())
    async with AsyncClient(*arguments) as client:
        event_id = await client.publish("a", 1, traceparent=trace + "\r\n")
        await client.publish("a", 2, traceparent="é\r\nx: y")
        with Client(*arguments) as blocking:
            await asyncio.to_thread(
                blocking.publish_many, [{"type": "a", "data": 3}] * 101, traceparent=trace
            )
        await tenant.stats_reach(depth=103)
        messages = [each for _ in range(2) for each in await client.pull(inbox["subscription_id"], max=100)]
        assert [each.traceparent for each in messages] == [trace, None] + [trace] * 101
        assert (await client.get_event(event_id)).traceparent == trace


async def test_the_command_sends_it_and_warns_of_a_malformed_one(tenant):
    inbox, trace, env = await tenant.subscribe(), new_traceparent(), clean_env(**tenant.env)
    one, file, bad = await asyncio.gather(
        run(*POMBO, "publish", "one", "--traceparent", trace, env=env),
        run(*POMBO, "publish", "-f", "-", "--traceparent", trace, env=env, stdin=b'{"type":"file","data":1}'),
        run(*POMBO, "publish", "bad", "--traceparent", "7", env=env),
    )
    assert (one.stderr, file.stderr, bad.returncode) == ("", "", 0)
    assert "--traceparent is ignored" in bad.stderr
    got = {each["type"]: each.get("traceparent") for each in await tenant.receive(inbox, 3)}
    assert got == {"one": trace, "file": trace, "bad": None}
