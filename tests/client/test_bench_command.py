"""`pombo bench` counts honestly. How fast anything is, `make bench` shows."""

import asyncio
import contextlib
import json
from functools import partial

import pytest

from pombo_cli.bench import generator
from pombo_cli.bench.load import MIN_SIZE, Events, Load
from pombo_cli.bench.target import Pombo
from tests.bench import jetstream, kafka, outpost, peers
from tests.support.relay import Relay, address
from tests.support.stack import eventually
from tests.support.tenant import expect
from tests.support.terminal import Terminal


async def subscriptions(tenant):
    return expect(await tenant.http.get("/subscriptions"), 200)["subscriptions"]


def stand_in(deliver):
    """A target that hands each event to `deliver(tally, number, data)`."""

    @contextlib.asynccontextmanager
    async def target(load, tally):
        async def publish(numbers, data):
            for number, each in zip(numbers, data, strict=True):
                await deliver(tally, number, each)

        yield generator.Ends([publish] * load.connections)

    return target


@pytest.mark.parametrize("size", [MIN_SIZE, 256, 16_384])
def test_events_are_json_of_exactly_the_size(size):
    data = Events(size).data(range(99_999_990, 100_000_000))
    assert {len(each) for each in data} == {size}
    assert len({json.loads(each)["n"] for each in data}) == 10


async def test_missing_and_repeated_events_are_counted_and_strangers_are_not():
    async def deliver(tally, number, data):
        tally.note_delivered(data * {3: 0, 4: 0, 5: 4}.get(number, 1) + Events(256).data(range(3, 4))[0])

    result = await generator.run(stand_in(deliver), Load(count=10, batch=3, patience_seconds=0.1))
    assert (result.accepted, result.delivered, result.missing, result.repeated) == (10, 8, 2, 3)


async def test_a_stall_is_charged_to_every_event_that_was_due_in_it():
    async def deliver(tally, number, data):
        await asyncio.sleep(0.3 if number == 0 else 0)
        tally.note_delivered(data)

    result = await generator.run(stand_in(deliver), Load(count=100, batch=1, connections=1, rate=1000))
    assert result.delivery_latency_ms["p50"] >= 200


@pytest.mark.parametrize(
    ("load", "delivered"),
    [
        (Load("accept", count=250, size=16_384, keys=True), None),
        (Load("pull", count=250, fanout=2), 500),
        (Load("webhook", count=50, batch=1, fanout=3, keys=True, rate=500), 150),
        (Load("webhook", count=250, webhook_batch=100), 250),
    ],
)
async def test_its_counts_are_the_servers(tenant, load, delivered):
    result = await generator.run(Pombo(*tenant.env.values()), load)
    assert (result.accepted, result.delivered, result.missing, result.repeated) == (
        load.count,
        delivered,
        0,
        0,
    )
    assert (await tenant.stats())["published"] == load.count
    assert await subscriptions(tenant) == []


async def test_the_command_fails_when_events_go_missing(tenant, tmp_path, new_receiver):
    relay = Relay(tenant)

    async def swallow_one_call(request):
        if b"-000000000" in request.body:
            request.body = request.body.replace(b"bench.event", b"elsewhere")
        return await relay.pass_on(request)

    front = await new_receiver(answer=swallow_one_call)
    arguments = ("bench", "--mode", "webhook", "-n", 30, "--batch", 10, "--patience-seconds", 2, "--json")
    async with Terminal(tenant, tmp_path).start(*arguments, POMBO_URL=address(front)) as process:
        report = json.loads((await process.communicate())[0])
    assert (process.returncode, report["accepted"], report["missing"]) == (1, 30, 30 - report["delivered"])
    assert report["missing"] >= 10


async def test_a_terminated_run_deletes_its_subscriptions(tenant, tmp_path):
    async def has_published():
        return (await tenant.stats())["published"]

    async with Terminal(tenant, tmp_path).start("bench", "--rate", 100) as process:
        await eventually(has_published)
        assert len(await subscriptions(tenant)) == 1
        process.terminate()
        assert await process.wait() == 1
    assert await subscriptions(tenant) == []


async def test_the_brokers_take_the_same_load_in_turns(servers, tmp_path):
    order = []
    async with jetstream.server(tmp_path) as nats:
        targets = {"pombo": nats, "kafka": partial(kafka.target, servers.kafka)}
        runs = await peers.compare(
            peers.WORKS["pull"], targets, 2, 0.002, lambda side, run: order.append(side)
        )
    assert order == ["pombo", "kafka", "kafka", "pombo"]
    assert [(run["delivered"], run["missing"]) for side in runs.values() for run in side] == [(200, 0)] * 4


async def test_outpost_is_sent_its_own_calls(new_receiver, tenant):
    urls = []

    async def answer(request):
        if request.target.endswith("/destinations"):
            urls.append(request.json()["config"]["url"])
        elif request.target == "/api/v1/publish":
            for url in urls:
                await tenant.http.post(url, json=request.json()["data"])
        return 200

    mock = await new_receiver(answer=answer)
    result = await generator.run(
        partial(outpost.target, address(mock), "key"), Load("webhook", count=5, fanout=2)
    )
    assert (result.delivered, result.missing) == (10, 0)
    assert [request.method for request in mock.requests] == ["PUT", *["POST"] * 7, "DELETE"]


def test_a_ratio_is_the_median_of_paired_ratios():
    rates = {"pombo": (10, 40, 90), "kafka": (10, 10, 45)}
    runs = {side: [{"delivered_per_second": rate} for rate in rates[side]] for side in rates}
    [row] = peers.summarize(peers.WORKS["pull"], runs)
    assert (row["pombo"], row["theirs"], row["ratio"]) == (40, 10, 2)
