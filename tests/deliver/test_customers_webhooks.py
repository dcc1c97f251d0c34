"""Routing by customer, and the dispatcher that sends customers' webhooks many subscriptions at a time."""

import asyncio
import random
import time
from collections import defaultdict
from datetime import timedelta

import pytest

from pombo import stats, verify_webhook
from pombo.accounts import workspaces
from pombo.destinations.registry import Destinations
from pombo.model import ids, times
from pombo.model.events import Event
from pombo.queue import many, sweeps, totals
from pombo.queue.messages import Attempt, Message
from pombo.store.writer import Store
from pombo.subscriptions import registry
from pombo.subscriptions.cipher import Cipher
from pombo_processors.deliver.sockets import MAX_OF_CUSTOMER
from tests.support.receiver import hang
from tests.support.tenant import expect

KINDS = [{}, {"ordered": True}, {"batch": {}}, {"max_in_flight": 1}, {"rate_per_second": 1000}]


async def counted(pombo, tenant, way):
    text = (await tenant.http.get(f"{pombo.role('process').url}/metrics")).text
    return float(text.partition(f'pombo_worker_leases_total{{way="{way}"}} ')[2].split()[0])


async def test_each_customer_gets_all_of_its_events_and_no_others(pombo, tenant, receiver):
    dice, names = random.Random(1), [f"c{number}" for number in range(15)]
    hooks = {
        name: await tenant.subscribe(
            url=f"{receiver.url}/{name}", customer=name, **KINDS[number % len(KINDS)]
        )
        for number, name in enumerate(names)
    }
    everything, inbox = (
        await tenant.subscribe(),
        await tenant.subscribe(customer="c0", filter="event.data < 100.0"),
    )
    dispatched = await counted(pombo, tenant, "dispatched")
    customers = [dice.choice([*names, "stranger", None]) for _ in range(400)]
    events = [
        {"type": "a", "data": n} | ({"customer": name} if name else {}) for n, name in enumerate(customers)
    ]

    await tenant.publish_all(events)

    pulled = [n for n in range(100) if customers[n] == "c0"]
    await tenant.stats_reach(completed=sum(name in hooks for name in customers), depth=400 + len(pulled))
    got = defaultdict(list)
    for request in receiver.requests:
        body = request.json()
        got[request.target.rpartition("/")[2]] += [each["data"] for each in body.get("events", [body])]
    assert {name: sorted(got[name]) for name in names} == {
        name: [n for n, each in enumerate(customers) if each == name] for name in names
    }
    assert [each["data"] for each in await tenant.receive(inbox, len(pulled))] == pulled
    await tenant.shows(everything, depth=400)
    assert await counted(pombo, tenant, "dispatched") > dispatched
    request = next(each for each in receiver.requests if each.target.endswith("/c0"))
    assert verify_webhook(request.body, request.headers, hooks["c0"]["signing_secret"]).type == "a"
    own = expect(await tenant.http.get("/stats", params={"customer": "c1"}), 200)
    assert own["published"] == own["completed"] == customers.count("c1")


async def test_a_change_holds_for_the_next_event(tenant, new_receiver):
    first, second = await new_receiver(), await new_receiver()
    await tenant.publish(customer="acme")
    await tenant.stats_reach(published=1)
    hook = await tenant.subscribe("a", url=first.url, customer="acme")
    one = await tenant.publish("a", customer="acme")
    await tenant.stats_reach(completed=1)

    change = {"types": ["b"], "delivery": {"url": second.url, "headers": {"x-team": "red"}}}
    expect(await tenant.http.patch(tenant.path(hook), json=change), 200)
    secret = expect(await tenant.http.post(f"{tenant.path(hook)}/rotate-secret"), 200)["signing_secret"]
    _, two = [await tenant.publish(type, customer="acme") for type in "ab"]
    [request] = await second.wait_for()
    for each in (secret, hook["signing_secret"]):
        assert verify_webhook(request.body, request.headers, each).event_id == two
    assert (first.event_ids, request.headers["x-team"]) == ([one], "red")

    await tenant.stats_reach(completed=2)
    expect(await tenant.http.delete(tenant.path(hook)), 204)
    await tenant.publish("b", customer="acme")
    await tenant.stats_reach(published=5, completed=2, depth=0)


async def test_a_breaker_is_their_default(tenant, receiver):
    async def breaker(**delivery):
        return (await tenant.subscribe(url=receiver.url, customer="acme", **delivery))["delivery"].get(
            "breaker"
        )

    assert await breaker() == {"pause_after_seconds": 432_000}
    assert await breaker(breaker=False) is await breaker(retry={"max_attempts": 2}) is None


async def test_failures_are_retried_and_an_outage_is_ridden_out(tenant, new_receiver):
    receiver = await new_receiver(500, 200, answer=500)
    retry = {"max_attempts": 3, "initial_seconds": 0.1, "max_seconds": 0.3}
    hook = await tenant.subscribe(url=receiver.url, customer="acme", retry=retry)
    await tenant.publish(customer="acme")
    await tenant.stats_reach(completed=1, retries=1)

    await tenant.publish_all([{"type": "a", "data": 0, "customer": "acme"}] * 20)
    await tenant.shows(hook, state="failing")
    await receiver.wait_for(len(receiver.requests) + 4)
    receiver.answer = 200
    await tenant.stats_reach(completed=21, dlq_inflow=0)


async def test_a_scheduled_event_and_a_paused_subscription_wait(tenant, receiver):
    hook = await tenant.subscribe(url=receiver.url, customer="acme")
    due = times.now() + timedelta(seconds=1)
    await tenant.publish(customer="acme", deliver_at=times.format_time(due))
    await receiver.wait_for()
    assert times.now() >= due - timedelta(milliseconds=1)

    expect(await tenant.http.post(f"{tenant.path(hook)}/pause"), 200)
    await tenant.publish(customer="acme")
    await tenant.stats_reach(completed=1, depth=1)
    assert len(receiver.requests) == 1
    expect(await tenant.http.post(f"{tenant.path(hook)}/resume"), 200)
    await tenant.stats_reach(completed=2)


async def test_a_customer_whose_receivers_hang_holds_a_bounded_number_of_sockets(tenant, new_receiver):
    stuck, quick = await new_receiver(answer=hang), await new_receiver()
    for number in range(20):
        await tenant.subscribe(
            url=stuck.url, customer="greedy", max_in_flight=256, timeout_seconds=10 + number % 2
        )
    await tenant.subscribe(url=quick.url, customer="quiet")
    await tenant.publish_all([{"type": "a", "data": 0, "customer": "greedy"}] * 30)
    await stuck.wait_for(MAX_OF_CUSTOMER // 2)

    await tenant.publish(customer="quiet")

    await tenant.stats_reach(completed=1)
    assert stuck.max_in_flight <= MAX_OF_CUSTOMER
    expect(await tenant.http.delete("/customers/greedy"), 204)


async def test_their_urls_have_their_own_allow_list_and_their_work_reaches_another_process(
    new_deployment, receiver
):
    deployment = await new_deployment()
    await deployment.start_all("api")
    strict = {"POMBO_CUSTOMER_WEBHOOK_ALLOW": None}
    _, api = await asyncio.gather(deployment.start("process", "store"), deployment.start("api", **strict))
    tenant = await deployment.new_tenant()
    body = {"types": ["*"], "customer": "acme", "delivery": {"mode": "webhook", "url": receiver.url}}
    expect(
        await tenant.http.post(f"{api.url}/v1/workspaces/{tenant.workspace}/subscriptions", json=body), 400
    )
    pooled, _ = [await tenant.subscribe(url=receiver.url, customer=name) for name in ("acme", None)]
    ordered = await tenant.subscribe(url=receiver.url, customer="acme", ordered=True)
    await tenant.publish(customer="acme")
    await tenant.stats_reach(depth=3)

    await deployment.start("process", "deliver", **strict)

    for hook in (pooled, ordered):
        await tenant.shows(hook, last_error="url_destination_blocked")
    await tenant.stats_reach(completed=1)
    assert len(receiver.requests) == 1


class Ledger:
    """A workspace's customers on a Pombo that runs no process."""

    def __init__(self, deployment, db, workspace):
        self.db, self.workspace = db, workspace
        self._keys = Cipher(deployment.settings), Destinations(deployment.settings)

    async def subscribe(self, customer):
        fields = {
            "types": ["*"],
            "customer": customer,
            "delivery": {"mode": "webhook", "url": "http://127.0.0.1:9"},
        }
        return (await registry.create(self.db, *self._keys, self.workspace, fields, 20)).subscription_id

    async def store(self, *customers, age_seconds=0):
        at_us = time.time_ns() // 1000 + 1
        events = [Event(ids.mint(1)[0], "a", "test", b"1", at_us, customer=each) for each in customers]
        await Store(self.db).append(self.workspace, events)
        older = (
            "UPDATE pombo.backlog SET queued_at = queued_at - make_interval(secs => $2) WHERE first_id = $1"
        )
        await self.db.fetch(older, events[0].id, age_seconds)

    async def lease(self, subscriptions, most=100):
        token, rows = await many.lease(self.db, self.workspace, subscriptions, most)
        leased = [
            (row["subscription"], Attempt(Message(row["id"], 1, token, 0, b""), 1, status=200))
            for row in rows
            if row["id"]
        ]
        return leased, {row["subscription"]: row["needs"] for row in rows if row["needs"]}

    async def figures(self):
        return await stats.read(self.db, self.workspace, 0)


@pytest.fixture
async def idle(deployment):
    db = await deployment.db()
    return Ledger(deployment, db, (await workspaces.create(db, f"w{time.time_ns()}")).id)


async def test_many_queues_are_leased_and_completed_around_one_that_is_locked(idle):
    hooks = small, locked, deep = [await idle.subscribe(name) for name in ("small", "locked", "deep")]
    await idle.store("small", "small", "locked", *["deep"] * (many.MAX_DEPTH + 1))
    lock = "SELECT FROM pombo.queues WHERE subscription = $1 FOR UPDATE"

    async with idle.db.transaction() as holder:
        await holder.execute(lock, locked)
        leased, needs = await idle.lease(hooks)
    assert ([id for id, _ in leased], needs) == ([small, small], {locked: "later", deep: "worker"})
    leased += (await idle.lease([small, locked]))[0]
    async with idle.db.transaction() as holder:
        await holder.execute(lock, locked)
        assert await many.complete(idle.db, idle.workspace, leased) == (leased[2:], [])
    assert await many.complete(idle.db, idle.workspace, leased) == ([], leased[:2])

    assert await idle.lease([small]) == ([], {})
    figures = await idle.figures()
    assert (figures.completed, figures.depth) == (3, many.MAX_DEPTH + 1)
    logged = "SELECT count(*) FROM pombo.attempts WHERE subscription = ANY ($1)"
    assert await idle.db.value(logged, hooks) == 3
    assert await idle.db.value("SELECT next_due_at FROM pombo.queues WHERE subscription = $1", small) is None


async def test_the_totals_outlast_backends_and_subscriptions(idle):
    first, _ = [await idle.subscribe(name) for name in "ab"]
    await idle.store("a", "b", "b")
    await many.complete(idle.db, idle.workspace, (await idle.lease([first]))[0])
    await registry.delete(idle.db, idle.workspace, first)
    await idle.db.fetch(
        "UPDATE pombo.customer_totals SET backend = -backend WHERE workspace = $1", idle.workspace
    )

    await totals.fold(idle.db)

    rows = await idle.db.fetch(
        "SELECT backend, completed FROM pombo.customer_totals WHERE workspace = $1", idle.workspace
    )
    figures = await idle.figures()
    assert ([tuple(row) for row in rows], figures.completed, figures.depth) == ([(0, 1)], 1, 2)


async def test_the_sweep_finds_every_customers_work_a_page_at_a_time(idle, monkeypatch):
    monkeypatch.setattr(sweeps, "PAGE", 40)
    hooks = [await idle.subscribe(f"c{number:03}") for number in range(110)]
    await idle.store("c000", "c050")
    await idle.store("c109", age_seconds=1000)
    assert (await idle.figures()).oldest_pending_age_seconds < 1000

    due, pages, others = [], sweeps.Pages(), sweeps.Pages()
    while not due or not pages.is_at_start:
        due += await sweeps.customers_due(idle.db, pages, 1)
        await sweeps.note_oldest(idle.db, others)

    assert [each.subscription for each in due if each.workspace == idle.workspace] == [
        hooks[n] for n in (0, 50, 109)
    ]
    assert (await idle.figures()).oldest_pending_age_seconds >= 1000
