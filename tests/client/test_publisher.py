"""The buffered publishers against the real API."""

import asyncio
import gc
import inspect
import sys
import threading

import pytest

from pombo import AsyncClient, Client, PomboError
from pombo.client import AsyncPublisher, Publisher
from tests.support.receiver import Reply, hang
from tests.support.relay import Relay, address, refuse
from tests.support.stack import clean_env, eventually, run


@pytest.fixture
def new_publisher(tenant, exits):
    def new_publisher(front=None, kind=AsyncClient, client=None, **options):
        url = address(front) if front else tenant.env["POMBO_URL"]
        publisher = kind(url, tenant.workspace, tenant.key, **client or {}).publisher(
            **{"timeout_seconds": 20, "max_in_flight": 1} | options
        )
        exits.push_async_callback(AsyncPublisher.aclose, publisher)
        return publisher

    return new_publisher


@pytest.fixture
async def gate(tenant, new_receiver):
    """An address of the API at which calls wait until `gate.open.set()`."""

    async def answer(request):
        await front.open.wait()
        return await Relay(tenant).pass_on(request)

    front = await new_receiver(answer=answer)
    front.open = asyncio.Event()
    return front


@pytest.fixture
async def stored(tenant):
    """`await stored(n)`: the data of all the workspace's events, which must be `n`, in their order."""
    inbox = await tenant.subscribe()

    async def stored(count):
        await tenant.stats_reach(published=count, intake_lag_seconds=0)
        return [message["data"] for message in await tenant.receive(inbox, count)]

    return stored


def calls(front):
    return [[event["data"] for event in request.json()["events"]] for request in front.requests]


def code_of(result):
    return result.exception() and result.exception().code


async def test_events_share_calls_and_each_has_its_own_result(new_publisher, gate, stored, caplog):
    gate.open.set()
    publisher = new_publisher(gate, max_wait_seconds=600)
    bad = {3: ("Bad", 1), 120: ("a", object()), 121: ("a", "x" * 20_000), 122: ("a", "x" * 6_000_000)}
    results = [await publisher.publish(*bad.get(n, ("a", n))) for n in range(250)]
    first, again = [await publisher.publish("a", "keyed", idempotency_key="k") for _ in range(2)]
    assert await publisher.flush() == 4
    assert {n: code_of(each) for n, each in enumerate(results) if code_of(each)} == {
        3: "invalid_type",
        120: "invalid_event",
        121: "payload_too_large",
        122: "payload_too_large",
    }
    assert [len(each) for each in calls(gate)] == [100, 100, 50]
    assert ((await first).duplicate, (await again).duplicate) == (False, True)
    assert (await first).event_id == (await again).event_id
    assert await stored(247) == [*(n for n in range(250) if n not in bad), "keyed"]
    assert caplog.text.count("an event was rejected") == 4
    assert await publisher.flush() == 0


async def test_a_lone_event_leaves_by_itself_with_its_fields_and_its_data_as_it_was(new_publisher, tenant):
    inbox, publisher, data = await tenant.subscribe(), new_publisher(), {"lines": [1]}
    fields = {"customer": "acme", "seat": "s", "ordering_key": "k", "idempotency_key": "i"}
    result = await publisher.publish("a", data, tier=None, **fields)
    data["lines"].append(2)
    [message] = await tenant.receive(inbox)
    assert message | fields | {"data": {"lines": [1]}, "event_id": (await result).event_id} == message
    with pytest.raises(TypeError, match="orderingkey"):
        await publisher.publish("a", 1, orderingkey="k")


async def test_retries_outlast_the_clients_and_neither_repeat_nor_reorder(
    new_publisher, new_receiver, tenant, stored
):
    relay = Relay(tenant)
    script = relay.lose_answer, refuse(503, "service_unavailable"), relay.pass_on, refuse(429, "rate_limited")
    front = await new_receiver(*script, answer=relay.pass_on)
    async with new_publisher(front, client={"retries": 0}, max_wait_seconds=600) as publisher:
        results = [await publisher.publish("a", n, ordering_key="k") for n in range(250)]
    assert [each[0] for each in calls(front)] == [0, 0, 0, 100, 100, 200]
    assert not any(each.result().duplicate for each in results)
    assert await stored(250) == list(range(250))


@pytest.mark.parametrize(
    ("fields_of", "together"),
    [
        (lambda n: {}, [100, 200, 300, 400]),
        (lambda n: {"ordering_key": f"k{n // 100}"}, [100, 200, 300, 400]),
        (lambda n: {"ordering_key": "k"} if n in (150, 400) else {}, [100, 200, 300]),
        (lambda n: {"idempotency_key": "k"} if n in (199, 200) else {}, [100]),
    ],
)
async def test_calls_go_together_only_if_they_share_no_key(
    new_publisher, new_receiver, tenant, fields_of, together
):
    relay, turns = Relay(tenant), asyncio.Semaphore(0)

    async def answer(request):
        await turns.acquire()
        return await relay.pass_on(request)

    front = await new_receiver(answer=answer)
    publisher = new_publisher(front, max_in_flight=4, max_wait_seconds=600)
    for number in range(650):
        await publisher.publish("a", number, **fields_of(number))
        if number == 99:
            await front.wait_for()
    turns.release()
    await front.wait_for(1 + len(together))
    await asyncio.sleep(0.1)
    assert sorted(each[0] for each in calls(front)[1:]) == together
    for _ in range(9):
        turns.release()
    assert await publisher.flush() == 0
    assert sorted(number for each in calls(front) for number in each) == list(range(650))


async def test_without_keys_a_call_that_may_have_arrived_fails_loudly_and_later_ones_go_on(
    new_publisher, new_receiver, tenant, stored, caplog
):
    relay = Relay(tenant)
    front = await new_receiver(relay.lose_answer, answer=relay.pass_on)
    publisher = new_publisher(front, client={"idempotency_keys": False}, max_wait_seconds=600)
    results = [await publisher.publish("a", n) for n in range(101)]
    with pytest.raises(PomboError, match="connection_failed: publishing 100 of the events failed"):
        await publisher.flush()
    assert [code_of(each) for each in results] == ["connection_failed"] * 100 + [None]
    assert "publishing 100 of the events failed" in caplog.text
    assert await stored(101) == list(range(101))


async def test_closing_raises_for_a_wrong_key_and_then_nothing_is_taken(tenant):
    client = Client(tenant.env["POMBO_URL"], tenant.workspace, "wrong")
    with pytest.raises(PomboError, match="invalid_credentials"), client.publisher() as publisher:
        publisher.publish("a", 1)
    with pytest.raises(RuntimeError, match="closed"):
        publisher.publish("a", 2)
    assert publisher.close() == 0


async def test_an_event_that_spoils_its_whole_call_fails_alone(new_publisher, new_receiver, tenant, stored):
    front = await new_receiver(
        answer=lambda request: Reply(413) if b'"spoiler"' in request.body else Relay(tenant).pass_on(request)
    )
    publisher = new_publisher(front, max_wait_seconds=600)
    results = [await publisher.publish("a", "spoiler" if n == 7 else n) for n in range(20)]
    with pytest.raises(PomboError, match="publishing 1 of"):
        await publisher.flush()
    assert [n for n, each in enumerate(results) if code_of(each)] == [7]
    assert await stored(19) == [n for n in range(20) if n != 7]


async def test_large_events_go_in_calls_that_a_proxy_takes(new_publisher, gate):
    gate.open.set()
    async with new_publisher(gate, max_wait_seconds=600) as publisher:
        for _ in range(100):
            await publisher.publish("a", "x" * 15_000)
    assert [len(each) for each in calls(gate)] == [66, 34]


@pytest.mark.parametrize("bound", [{"max_events": 3}, {"max_bytes": 70}])
async def test_a_full_buffer_makes_callers_wait_in_turn(new_publisher, gate, stored, bound):
    publisher = new_publisher(gate, max_wait_seconds=600, **bound)
    callers = [asyncio.create_task(publisher.publish("a", n)) for n in range(10)]
    await gate.wait_for()
    assert [each.done() for each in callers] == [True] * 3 + [False] * 7
    callers.pop(5).cancel()
    await asyncio.sleep(0)
    closing = asyncio.create_task(publisher.aclose())
    gate.open.set()
    await asyncio.gather(closing, *callers)
    assert await stored(9) == [0, 1, 2, 3, 4, 6, 7, 8, 9]


async def test_an_event_over_the_bound_goes_alone(new_publisher, stored):
    async with new_publisher(max_bytes=1) as publisher:
        for number in range(3):
            await publisher.publish("a", number)
    assert await stored(3) == [0, 1, 2]


async def test_cancelling_a_wait_loses_no_event(new_publisher, gate, stored):
    publisher = new_publisher(gate)
    result = await publisher.publish("a", 1)
    waits = [asyncio.ensure_future(each) for each in (result, publisher.flush(), publisher.aclose())]
    await gate.wait_for()
    assert all(each.cancel() for each in waits)
    await asyncio.wait(waits)
    gate.open.set()
    assert not (await result).duplicate
    assert await stored(1) == [1]


async def test_waits_end_when_pombo_is_silent_and_only_closing_gives_events_up(new_publisher, new_receiver):
    publisher = new_publisher(await new_receiver(answer=hang), max_events=1, timeout_seconds=0.2)
    result = await publisher.publish("a", 1)
    with pytest.raises(PomboError, match="buffer_full"):
        await publisher.publish("a", 2)
    with pytest.raises(PomboError, match="publish_timeout"):
        await publisher.flush()
    with pytest.raises(TimeoutError):
        result.result(0)
    with pytest.raises(PomboError, match="publish_timeout: publishing 1 of"):
        await publisher.aclose()
    assert code_of(result) == "publish_timeout"


async def test_threads_share_a_publisher_and_each_keeps_its_order(new_publisher, stored):
    publisher = new_publisher(kind=Client, max_events=50)

    def publish(name):
        results = [publisher.publish("a", [name, n]) for n in range(200)]
        publisher.flush()
        return {each.result(0).event_id for each in results}

    ids = await asyncio.gather(*(asyncio.to_thread(publish, name) for name in "abcd"))
    assert len(set().union(*ids)) == 800
    events = await stored(800)
    assert all([n for by, n in events if by == name] == list(range(200)) for name in "abcd")


async def test_callbacks_end_before_a_flush_and_cannot_deadlock_it(new_publisher, caplog):
    publisher, seen = new_publisher(kind=Client, max_wait_seconds=600), []
    result = publisher.publish("a", 1)
    result.add_done_callback(lambda _: publisher.flush())
    result.add_done_callback(seen.append)
    publisher.flush()
    assert seen == [result]
    assert "cannot wait for it" in caplog.text


async def test_a_callback_that_ends_the_thread_leaves_no_result_hanging(new_publisher):
    publisher = new_publisher(kind=Client, max_wait_seconds=600)
    first, second = publisher.publish("a", 1), publisher.publish("a", 2)
    first.add_done_callback(sys.exit)
    with pytest.raises(PomboError, match="the publisher has stopped"):
        publisher.flush()
    assert (code_of(first), code_of(second)) == (None, "internal_error")


async def test_a_forgotten_publisher_sends_its_events_and_ends_its_thread(tenant, stored):
    before = set(threading.enumerate())
    Client(*tenant.env.values()).publisher(max_wait_seconds=600).publish("a", 1)
    gc.collect()
    assert await stored(1) == [1]
    await eventually(
        lambda: "pombo-publisher" not in {each.name for each in {*threading.enumerate()} - before}
    )


async def test_each_process_that_ends_without_closing_sends_its_own_events(tenant, stored):
    script = """
import asyncio, multiprocessing, os, sys, pombo
publisher = pombo.Client().publisher(max_wait_seconds=600)
publisher.publish("a", "parent")
if not os.fork():
    publisher.publish("a", "child")
    sys.exit()
os.wait()
worker = multiprocessing.get_context("fork").Process(target=publisher.publish, args=("a", "worker"))
worker.start()
worker.join()
other = pombo.AsyncClient().publisher(max_wait_seconds=600)
asyncio.run(other.publish("a", "asyncio"))
raise SystemExit(3)
"""
    by_name = tenant.env["POMBO_URL"].replace("127.0.0.1", "localhost")  # which is looked up while exiting
    done = await run(sys.executable, "-c", script, env=clean_env(**tenant.env | {"POMBO_URL": by_name}))
    assert (done.returncode, done.stderr) == (3, "")
    assert sorted(await stored(4)) == ["asyncio", "child", "parent", "worker"]


async def test_an_exit_during_an_outage_says_what_it_loses(tenant, new_receiver):
    script = "import pombo; p = pombo.Client().publisher(timeout_seconds=0.2); p.publish('a', 1)"
    silent = address(await new_receiver(answer=hang))
    done = await run(sys.executable, "-c", script, env=clean_env(**tenant.env | {"POMBO_URL": silent}))
    assert "publishing 1 of the events failed: publish_timeout" in done.stderr


@pytest.mark.parametrize("option", ["max_events", "max_bytes", "max_wait_seconds", "timeout_seconds"])
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=option):
        Client("http://localhost", "w", "k").publisher(**{option: -1})


def test_both_publishers_take_what_the_client_takes():
    def methods(kind):
        names = [name for name in dir(kind) if not name.startswith("_")]
        return {name.replace("aclose", "close"): inspect.signature(getattr(kind, name)) for name in names}

    assert methods(Publisher) == methods(AsyncPublisher)
    [fields] = methods(Publisher)["publish"].parameters["fields"].annotation.__args__
    # A trace belongs to a call, and a publisher's events share their calls.
    assert fields.__annotations__ | {"traceparent": str | None} == {
        name: each.annotation
        for name, each in inspect.signature(AsyncClient.publish).parameters.items()
        if each.kind is each.KEYWORD_ONLY
    }
