"""What a consume loop holds, and what becomes of it after a stop, a crash or a slow handler."""

import asyncio
import contextlib
import signal
import sys
import threading
import time
from subprocess import PIPE

import pytest

from pombo import AsyncClient, Client, PomboError
from pombo.accounts import keys
from tests.support.consumers import keyed
from tests.support.relay import Relay, address, refuse
from tests.support.stack import clean_env, eventually, run
from tests.support.tenant import expect

ONE_ATTEMPT = {"max_attempts": 1}


@pytest.fixture
async def arguments(db, tenant):
    """Of a client whose key may only consume."""
    fields = {"workspace": tenant.workspace, "permissions": ["events:subscription.consume"], "rate": 0}
    return tenant.env["POMBO_URL"], tenant.workspace, (await keys.create(db, fields)).key


@pytest.fixture
async def client(arguments):
    async with AsyncClient(*arguments) as client:
        yield client


@pytest.fixture
async def front(tenant, new_receiver):
    """Records the calls of `watched`."""
    return await new_receiver(answer=Relay(tenant).pass_on)


@pytest.fixture
async def watched(tenant, front):
    async with AsyncClient(address(front), tenant.workspace, tenant.key) as client:
        yield client


def bodies(front, action):
    return [request.json() for request in front.requests if request.target.endswith(action)]


async def filled(tenant, count, **delivery):
    id = (await tenant.subscribe(**delivery))["subscription_id"]
    await tenant.publish_all([{"type": "a", "data": number} for number in range(count)])
    await tenant.stats_reach(depth=count)
    return id


async def available(tenant, id):
    return [(each["data"], each["delivery_count"]) for each in await tenant.pull(id, max=100)]


async def end_leases(tenant, id):
    """As their time would, and sooner."""
    ids = [event["event_id"] for event in expect(await tenant.http.get("/events"), 200)["events"]]
    expect(await tenant.http.post(f"{tenant.path(id)}/nack", json={"ids": ids}), 200)


CRASHING = """
import os, sys, pombo
def handle(message):
    print(message.data, flush=True)
    if str(message.data) in sys.argv[2:]:
        os._exit(9)
pombo.Client().consume(sys.argv[1], handle, idle_seconds=0)
"""


async def test_a_crash_on_the_first_message_costs_the_others_nothing(tenant):
    id = await filled(tenant, 10)
    done = await run(sys.executable, "-c", CRASHING, id, 0, env=clean_env(**tenant.env))
    assert done.returncode == 9, done.stderr
    assert await available(tenant, id) == [(number, 1) for number in range(1, 10)]


@pytest.mark.parametrize(("max_attempts", "fatal"), [(1, [4]), (2, [3, 5])])
async def test_only_the_messages_that_crash_a_quick_handler_die(tenant, max_attempts, fatal):
    id, seen = await filled(tenant, 10, retry={"max_attempts": max_attempts}), set()
    for _ in range(max_attempts * len(fatal) + 1):
        done = await run(sys.executable, "-c", CRASHING, id, *fatal, env=clean_env(**tenant.env))
        seen.update(map(int, done.stdout.split()))
        await end_leases(tenant, id)
    assert seen == set(range(10))
    assert sorted(letter["event"]["data"] for letter in await tenant.dead()) == fatal


async def test_a_last_attempt_is_held_only_while_it_is_handled(client, tenant):
    id = await filled(tenant, 7, retry={"max_attempts": 2})
    first = await client.pull(id)
    await client.nack(id, [first[1], first[5]])
    await client.release(id, first)
    stayed_free, completed = [], {}

    async def look(message):
        others = await client.pull(id)
        await client.release(id, others)
        if 5 not in completed and message.data != 5:
            stayed_free.append(5 in [each.data for each in others])
        completed[message.data] = (await tenant.stats())["completed"]

    assert await client.consume(id, look, limit=7) == 7
    assert len(stayed_free) >= 5 and all(stayed_free)
    assert completed[2] == 2, "a last attempt is acknowledged before the next message starts"


@pytest.mark.parametrize("options", [{}, {"batch": 10}], ids=["default", "batch"])
async def test_a_stop_uses_no_attempt_of_what_has_not_started(client, tenant, options):
    id, stop = await filled(tenant, 10, retry=ONE_ATTEMPT), asyncio.Event()
    assert await client.consume(id, lambda _: stop.set(), stop=stop, **options) == 1
    assert await available(tenant, id) == [(number, 1) for number in range(1, 10)]
    await tenant.stats_reach(completed=1, dlq_inflow=0)


async def test_a_loop_that_is_cancelled_during_a_pull_releases_its_messages(tenant, new_receiver):
    id, relay = await filled(tenant, 3, retry=ONE_ATTEMPT), Relay(tenant)

    async def cancel_before_answering(request):
        reply = await relay.pass_on(request)
        loop.cancel()
        return reply

    front = await new_receiver(cancel_before_answering, answer=relay.pass_on)
    async with AsyncClient(address(front), tenant.workspace, tenant.key) as client:
        loop = asyncio.create_task(client.consume(id, pytest.fail, batch=10))
        await asyncio.wait([loop])
    assert loop.cancelled()
    assert await available(tenant, id) == [(0, 1), (1, 1), (2, 1)]


async def test_ctrl_c_lets_the_threads_finish_and_releases_the_rest(tenant):
    id = await filled(tenant, 10, retry=ONE_ATTEMPT)
    script = """
import os, signal, sys, pombo
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
def handle(message):
    os.write(1, b".")
    os.read(0, 1)
pombo.Client().consume(sys.argv[1], handle, concurrency=2, batch=10)
"""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, id, env=clean_env(**tenant.env), stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    try:
        await asyncio.wait_for(process.stdout.readexactly(2), 30)
        process.send_signal(signal.SIGINT)
        rest = await tenant.receive(id, 8)
    finally:
        _, errors = await asyncio.wait_for(process.communicate(b""), 30)
    assert errors.endswith(b"KeyboardInterrupt\n")
    assert [(each["data"], each["delivery_count"]) for each in rest] == [(n, 1) for n in range(2, 10)]
    await tenant.stats_reach(completed=2, dlq_inflow=0)


async def test_long_jobs_are_shared_between_workers(client, tenant):
    id, both = await filled(tenant, 10), asyncio.Barrier(2)

    async def handle(message):
        await both.wait()

    async with asyncio.timeout(30):
        assert await asyncio.gather(*(client.consume(id, handle, limit=5) for _ in range(2))) == [5, 5]
    await tenant.stats_reach(completed=10, retries=0)


async def test_a_handler_that_slows_down_lets_go_of_what_waits_behind_it(client, tenant):
    id, taken = await filled(tenant, 7), []

    async def handle(message):
        if message.data == 3:
            taken.extend(await tenant.receive(id, 3))

    assert await client.consume(id, handle, idle_seconds=0) == 4
    assert [(each["data"], each["delivery_count"]) for each in taken] == [(4, 1), (5, 1), (6, 1)]


async def test_a_quick_handler_gets_full_pulls(watched, front, tenant):
    id, seen = await filled(tenant, 400), []
    await watched.consume(id, lambda message: seen.append(message.data), idle_seconds=0)
    sizes = [body["max"] for body in bodies(front, "/pull")]
    assert (seen, sizes[0], max(sizes)) == (list(range(400)), 1, 100)


async def test_acks_go_with_the_next_pull(watched, front, tenant):
    id = await filled(tenant, 30)
    await watched.consume(id, lambda _: None, batch=10, idle_seconds=0)
    assert any("ack" in body for body in bodies(front, "/pull"))
    acks = [body["ack"] for body in bodies(front, "/pull") if "ack" in body] + bodies(front, "/ack")
    assert sum(len(ack["receipts"]) for ack in acks) == (await tenant.stats())["completed"] == 30


async def test_an_ack_does_not_wait_for_a_slow_handler(client, tenant):
    id = await filled(tenant, 2)

    async def handle(message):
        if message.data == 1:
            await tenant.stats_reach(completed=1, timeout=10)

    await client.consume(id, handle, batch=2, limit=2)
    assert (await tenant.stats())["completed"] == 2


@pytest.mark.parametrize("status", [503, 403])
async def test_the_acks_of_a_failed_pull_are_sent_again(tenant, new_receiver, status):
    id, relay = await filled(tenant, 3, lease_seconds=300), Relay(tenant)
    front = await new_receiver(relay.pass_on, refuse(status, "not_now"), answer=relay.pass_on)
    async with AsyncClient(address(front), tenant.workspace, tenant.key, retries=0) as client:
        with pytest.raises(PomboError) if status == 403 else contextlib.nullcontext():
            await client.consume(id, lambda _: None, batch=3, idle_seconds=1)
    assert "ack" in front.requests[1].json()
    assert (await tenant.stats())["completed"] == 3


async def test_a_pull_takes_more_acks_than_one_call_does(client, tenant):
    id = await filled(tenant, 1002, lease_seconds=300)
    done = [message for most in [100] * 10 + [1] for message in await client.pull(id, max=most)]
    assert [each.data for each in await client.pull(id, ack=iter(done))] == [1001]
    assert (await tenant.stats())["completed"] == 1001


async def test_leases_are_the_subscriptions_unless_one_is_given(watched, front, client, tenant):
    id = await filled(tenant, 3, lease_seconds=300)
    leases = []
    for options in ({}, {"lease_seconds": 7}):
        await client.consume(id, lambda message: leases.append(message.lease_seconds), limit=1, **options)
    assert leases == [300, 7]

    expect(await tenant.http.patch(tenant.path(id), json={"delivery": {"lease_seconds": 5}}), 200)
    await watched.consume(id, lambda _: eventually(lambda: bodies(front, "/extend")), limit=1)
    assert bodies(front, "/extend")[0]["lease_seconds"] == 5
    await tenant.stats_reach(completed=3, retries=0)


@pytest.mark.parametrize("blocking", [False, True], ids=["tasks", "threads"])
async def test_concurrency_runs_that_many_handlers_and_no_more(client, arguments, tenant, blocking):
    id, running, counts = await filled(tenant, 14), set(), []
    together = threading.Barrier(4, timeout=30)

    def handle(message):
        running.add(message.data)
        counts.append(len(running))
        together.wait()
        running.remove(message.data)

    if blocking:
        with Client(*arguments) as client:
            handled = await asyncio.to_thread(client.consume, id, handle, concurrency=4, limit=12)
    else:
        handled = await client.consume(id, lambda m: asyncio.to_thread(handle, m), concurrency=4, limit=12)
    assert (handled, max(counts)) == (12, 4)
    assert await available(tenant, id) == [(12, 1), (13, 1)]
    await tenant.stats_reach(completed=12)


async def test_concurrent_handlers_keep_each_keys_order_and_are_not_idle_meanwhile(client, tenant):
    id, seen = (await tenant.subscribe(ordered=True))["subscription_id"], []
    names = [f"{key}{number}" for number in range(5) for key in "ab"]
    await tenant.publish_all(keyed(*names))
    await tenant.stats_reach(depth=10)

    async def handle(message):
        await asyncio.sleep(0.02)
        seen.append(message.data)

    assert await client.consume(id, handle, concurrency=4, idle_seconds=0) == 10
    assert sorted(seen, key=lambda name: name[0]) == sorted(names)


async def test_a_last_attempt_has_a_head_start_on_the_next_pull(watched, front, tenant):
    id, began = await filled(tenant, 2, retry=ONE_ATTEMPT), []

    async def handle(message):
        began.append(time.monotonic())
        await eventually(lambda: len(began) == 2)

    await watched.consume(id, handle, concurrency=2, limit=2)
    assert front.requests[1].at - began[0] >= 0.015


async def test_one_workers_error_ends_the_loop(client, arguments, tenant):
    id = await filled(tenant, 1)
    with Client(*arguments) as blocking:
        await asyncio.to_thread(pytest.raises, SystemExit, blocking.consume, id, sys.exit, concurrency=3)
    assert await available(tenant, id) == [(0, 2)]
    with pytest.raises(PomboError, match="subscription_not_found"):
        await client.consume("sub_unknown", print, concurrency=3)
    with pytest.raises(ValueError, match="concurrency"):
        await client.consume(id, print, concurrency=0)
