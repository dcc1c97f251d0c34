"""Erasing a person's events: from every state, for good, and nobody else's."""

import asyncio
import json
from datetime import timedelta

import asyncpg
import pytest

from pombo import AsyncClient, PomboError
from pombo.accounts import keys
from pombo.erasure import requests, sweep
from pombo.kafka import quarantine
from pombo.kafka.producer import open_producer
from pombo.kafka.records import EventBatch
from pombo.model import times
from pombo.postgres import partitions
from pombo.publish.batcher import send_batch
from pombo.store.writer import Store
from tests.support.dead_letters import kill
from tests.support.erasure import (
    Person,
    echo,
    erase,
    logs_with,
    new_marker,
    plant_stored,
    routes_with,
    set_aside,
    tables_with,
    until_done,
)
from tests.support.receiver import Reply
from tests.support.schemas import declare
from tests.support.search import aged_event
from tests.support.senders import Line, waha_message
from tests.support.sources import Source
from tests.support.stack import eventually
from tests.support.streams import EventStream, error_of, ticket_url
from tests.support.tenant import expect
from tests.support.terminal import Terminal

KEPT = ("event_id", "type", "source", "time", "tenant")
LONG_AGO = "2020-01-01T00:00:00Z"


async def shown(tenant, event_id):
    return expect(await tenant.http.get(f"/events/{event_id}"), 200)


async def store(db, workspace, events):
    while events:
        events = (await Store(db).append(workspace, events))[0].left


class Case:
    """A workspace with a person who is erased, and another who is not."""

    def __init__(self, deployment, tenant, by):
        self.deployment, self.tenant, self.by = deployment, tenant, by
        self.person, self.other = Person(tenant), Person(tenant)

    async def plant_stored(self, new_receiver):
        tenant = self.tenant
        await declare(tenant, "echoed", schema={"type": "object", "additionalProperties": False})
        self.url = await ticket_url(tenant)
        self.subscriptions = await plant_stored(tenant, new_receiver, self.other, self.person)
        self.before = [(await shown(tenant, id))["event"] for id in self.person.ids]

    async def plant_unstored(self):
        for each in (self.person, self.other):
            await each.publish("pending")
            await each.record(await self.deployment.db(), "pending")
        self.aside = [self.person.unsent("pending"), self.other.unsent("pending")]
        await set_aside(self.deployment, self.tenant.workspace, *self.aside)

    async def erase(self):
        subject = self.person.ids if self.by == "ids" else self.person.marker
        self.erasure = await erase(self.tenant, **{self.by: subject})

    async def places_of(self, person):
        known = {"event_id": person.ids, "subscription_id": self.subscriptions.values(), "type": ["echoed"]}
        return {
            *await tables_with(self.deployment, person.marker),
            *await routes_with(self.tenant, person.marker, erasure_id=[self.erasure["erasure_id"]], **known),
            *logs_with(self.deployment, person.marker),
        }

    async def check(self):
        tenant, person, other = self.tenant, self.person, self.other
        done = await until_done(tenant, self.erasure)
        assert (done["events"], "warnings" in done) == (len(person.ids), False)
        assert times.parse_time(done["kafka_clear_at"]) - times.parse_time(done["done_at"]) == timedelta(
            7 + 1
        )
        assert await self.places_of(person) == set()
        assert await self.places_of(other) >= {
            *(
                "events",
                "backlog",
                "dead_letters",
                "attempts",
                "idempotency_keys",
                "event_type_days",
                "customer_heads",
            ),
            *("/events", "/events/{event_id}", "/dead", "/subscriptions/{subscription_id}/attempts"),
        }
        for was in self.before:
            history = await shown(tenant, was["event_id"])
            gone = {"idempotency_key": None, "erased": True, "data": None}
            assert history["event"] == {name: was[name] for name in KEPT} | gone
            assert [each["state"] for each in history["deliveries"]] == ["delivered"] * (
                was["type"] == "echoed"
            )
        await tenant.stats_reach(published=22, depth=8, scheduled=1)

    async def check_stream(self, stream):
        """It has been open since before the erasure, so its API process has held every event."""
        first = (await stream.wait_for(24))[0]
        async with EventStream.open(self.tenant, self.url, first) as resumed:
            assert await resumed.wait_for(23) == stream.ids[1:]
        blocks = [each for each in resumed.blocks if each.get("event") == "event"]
        assert self.person.marker not in str(blocks)
        assert {each["id"] for each in blocks if json.loads(each["data"]).get("erased")} == set(
            self.person.ids
        )

    async def check_nothing_returns(self):
        tenant, person, pending = self.tenant, self.person, self.subscriptions["pending"]
        await tenant.stats_reach(published=24, depth=9)
        repeats = [
            {"type": "pending", "data": 1, "idempotency_key": f"{person.marker}-{n}"} for n in (1, 10, 11)
        ]
        accepted = expect(await tenant.http.post("/events", json={"events": repeats}), 202)["accepted"]
        assert [(each["event_id"], each["duplicate"]) for each in accepted] == [
            (person.ids[n], True) for n in (0, 9, 10)
        ]
        path = tenant.path(pending)
        assert expect(await tenant.http.post(f"{path}/resend", json={"ids": person.ids}), 202) == {
            "queued": 0
        }
        expect(await tenant.http.post(f"{path}/rewind", json={"since": LONG_AGO}), 202)
        await tenant.shows(pending, rewinding=False, depth=5)
        assert await self.places_of(person) == set()
        assert (await until_done(tenant, self.erasure))["events"] == len(person.ids)

        ours = tenant.workspace.encode()
        records = await self.deployment.read_topic(
            "events", where=lambda r: dict(r.headers)["ce_workspace"] == ours, count=24
        )
        assert {int(dict(each.headers)["ce_sequence"]) for each in records} == set(range(1, 25))
        for record in records:
            if (id := json.loads(record.value)["event_id"]) in person.ids[9:]:
                assert person.marker not in str(record)
                assert record.value.decode() in (await tenant.http.get(f"/events/{id}")).text

        later = await tenant.publish("later", 1, seat=person.marker, customer=person.marker)
        await tenant.stats_reach(published=25)
        assert (await shown(tenant, later))["event"]["data"] == 1


async def test_a_marker_in_every_state_is_gone_from_everywhere(new_deployment, new_receiver, exits):
    pombo = await new_deployment(POMBO_LOG_LEVEL="debug")
    _, processor = await pombo.start_all("api", "process")
    cases = [Case(pombo, await pombo.new_tenant(), by) for by in ("seat", "customer", "ids")]
    streams = [
        await exits.enter_async_context(EventStream.open(each.tenant, await ticket_url(each.tenant)))
        for each in cases
    ]

    async def each_does(step, *arguments):
        await asyncio.gather(*(step(case, *arguments) for case in cases))

    await each_does(Case.plant_stored, new_receiver)
    await processor.stop()
    await each_does(Case.plant_unstored)
    aside = await quarantine.list_all(pombo.settings)
    await each_does(Case.erase)
    assert [each.erasure["state"] for each in cases] == ["running"] * 3
    assert "outbox_v2" in await tables_with(pombo, cases[0].person.marker)
    await processor.start()
    await each_does(Case.check)

    set_aside_now = b"".join(each.value for each in await pombo.read_topic("aside"))
    for case in cases:
        assert (
            case.person.marker.encode() in set_aside_now,
            case.other.marker.encode() in set_aside_now,
        ) == (False, True)
    assert [each.id for each in await quarantine.list_all(pombo.settings)] == [each.id for each in aside]
    await quarantine.replay(pombo.settings)
    async with open_producer(pombo.settings) as producer:  # as when `intake` is read again
        for record in await pombo.read_topic("intake"):
            await producer.send("intake", record.key, record.value)
        for case in cases:
            await send_batch(producer, EventBatch(case.tenant.workspace, case.aside))
    await asyncio.gather(*map(Case.check_stream, cases, streams))
    await each_does(Case.check_nothing_returns)


async def test_what_waits_at_the_gateway_is_erased_and_a_crash_is_survived(new_deployment):
    pombo = await new_deployment()
    *_, processor = await pombo.start_all()
    tenant, marker, db = await pombo.new_tenant(), new_marker(), await pombo.db()
    line = await Line.open(pombo, tenant, seat=marker)
    source = await Source.create(pombo, tenant, customer=marker)
    await line.send("waha", waha_message(line.identity, body="first"))
    await line.messages(1)
    await store(
        db,
        tenant.workspace,
        [aged_event(0, data=b'"%b"' % marker.encode(), customer=marker) for _ in range(3000)],
    )
    await tenant.stats_reach(published=3001)
    await processor.stop()
    await line.send("waha", waha_message(line.identity, body=marker))
    await source.send(json.dumps({"name": marker}).encode())
    of_customer, of_seat = await erase(tenant, customer=marker), await erase(tenant, seat=marker)

    # A page, and then one that dies after all its changes, just before it would commit.
    await sweep.advance(db)
    async with db.transaction() as holder:
        await holder.execute("SELECT FROM pombo.erasures FOR UPDATE")
        dying = asyncio.create_task(sweep.advance(db))
        ending = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                    WHERE datname = current_database() AND wait_event_type = 'Lock'"""
        await eventually(lambda: db.value(ending))
        await dying
    assert await db.value("SELECT count(*) FROM pombo.events WHERE pombo.is_erased(head)") == 500
    await processor.start()

    assert [(await until_done(tenant, each))["events"] for each in (of_customer, of_seat)] == [3001, 2]
    await tenant.stats_reach(published=3003, depth=0)
    assert await tables_with(pombo, marker) == {"channels", "sources"}  # which are settings
    assert len(await line.messages()) == 1


async def test_an_attempt_that_is_under_way_leaves_no_response(pombo, tenant, new_receiver):
    """The other members of its batch have the same response, and come from other moments."""
    person, may_answer = Person(tenant), asyncio.Event()

    async def held(request):
        await may_answer.wait()
        return Reply(500, body=request.body)

    slow, quick = await new_receiver(held), await new_receiver(answer=echo(200))
    retry = {"initial_seconds": 0.1, "max_seconds": 0.1}
    hooks = [
        await tenant.subscribe(
            url=each.url, batch={"max_events": 2, "max_wait_seconds": 10}, timeout_seconds=30, retry=retry
        )
        for each in (slow, quick)
    ]
    await person.publish("order.paid")
    await asyncio.sleep(0.05)  # into another bucket of ids
    other = await tenant.publish()
    await slow.wait_for(1)
    await tenant.stats_reach(completed=2)
    assert "attempts" in await tables_with(pombo, person.marker)

    await until_done(tenant, await erase(tenant, seat=person.marker))
    may_answer.set()
    expect(
        await tenant.http.patch(tenant.path(hooks[0]), json={"delivery": {"batch": {"max_wait_seconds": 0}}}),
        200,
    )

    await tenant.stats_reach(completed=3, depth=0)
    assert [each["event_id"] for request in slow.requests[1:] for each in request.json()["events"]] == [other]
    assert await tables_with(pombo, person.marker) == set()


async def test_the_ledger_goes_on_around_erased_deliveries_amid_resends(tenant, db):
    ordered, plain = await tenant.subscribe(ordered=True), await tenant.subscribe()
    theirs = await tenant.subscribe(customer="ana")
    events = [{"type": "t", "data": n, "ordering_key": "cart", "customer": "ana"} for n in range(300)]
    ids = await tenant.publish_all(events)
    erased, kept = [id for n, id in enumerate(ids) if n % 3 < 2], ids[2::3]
    await tenant.receive(ordered)
    await tenant.ack(theirs, await tenant.receive(theirs, 300))
    erasure = await erase(tenant, ids=erased)
    done = asyncio.create_task(until_done(tenant, erasure))
    while not done.done():
        expect(await tenant.http.post(f"{tenant.path(theirs)}/resend", json={"ids": ids[:100]}), 202)
        await asyncio.sleep(0.05)

    assert (await done)["events"] == 200
    await tenant.stats_reach(depth=100 + 100 + 33)
    for subscription, wanted in ((ordered, kept[:1]), (plain, kept), (theirs, kept[:33])):
        assert [each["event_id"] for each in await tenant.pull(subscription, max=100)] == wanted


async def test_copies_that_outlive_their_events_are_found(new_deployment):
    pombo = await new_deployment()
    await pombo.start_all("api")
    tenant, db = await pombo.new_tenant(), await pombo.db()
    person, other = Person(tenant), Person(tenant)
    made = [
        await tenant.subscribe(customer=customer, retry={"max_attempts": 1}) for customer in (None, "ana")
    ]
    events = [each.unsent("t") for each in (person, other)]
    for event in events:
        event.customer, event.idempotency_key = "ana", None
    await store(db, tenant.workspace, events)
    for subscription in made:
        await kill(tenant, subscription, 2)
    expect(await tenant.http.post("/dead/replay", json={"subscription_id": made[1]["subscription_id"]}), 202)
    await db.fetch("UPDATE pombo.policy SET horizon = $1", events[1].id + "~")
    await partitions.EVENTS.drop_before(db, times.now() + timedelta(1))
    assert await tables_with(pombo, person.marker) == {"dead_letters", "dead_outbox", "backlog"}

    erasure = await erase(tenant, seat=person.marker)
    while await sweep.advance(db):
        pass

    assert await tables_with(pombo, person.marker) == {"erasures"}  # until it is done
    assert await tables_with(pombo, other.marker) == {"dead_letters", "dead_outbox", "backlog"}
    assert (await requests.get(db, tenant.workspace, erasure["erasure_id"])).events == 1


async def test_only_the_own_workspace_is_erased_and_only_with_the_permission(new_tenant, db, receiver):
    tenant, neighbour = await new_tenant(), await new_tenant()
    receiver.answer = echo(200)
    await neighbour.subscribe(url=receiver.url)
    id = await neighbour.publish(data="theirs", seat="ana")
    await neighbour.stats_reach(completed=1)
    before = await shown(neighbour, id)
    erasures = [await erase(tenant, ids=[id]), await erase(tenant, seat="ana")]

    usual = {"authorization": f"Bearer {(await keys.create(db, {'workspace': tenant.workspace})).key}"}
    assert error_of(await tenant.http.post("/erasures", json={"seat": "a"}, headers=usual)) == (
        403,
        "forbidden",
    )
    for body in (
        {},
        {"seat": "a", "customer": "a"},
        {"ids": []},
        {"ids": [id] * 1001},
        {"seat": ""},
        {"type": "a"},
    ):
        assert error_of(await tenant.http.post("/erasures", json=body)) == (400, "invalid_body")
    assert error_of(await tenant.http.post("/erasures", json={"ids": ["7"]})) == (400, "invalid_id")
    for unknown in (erasures[0]["erasure_id"], "%00"):
        assert error_of(await neighbour.http.get(f"/erasures/{unknown}")) == (404, "erasure_not_found")
    assert [(await until_done(tenant, each))["events"] for each in erasures] == [0, 0]
    assert await shown(neighbour, id) == before


async def test_for_everything_else_the_table_stays_append_only(tenant, pool):
    await tenant.publish()
    await tenant.stats_reach(published=1)
    for erasing in ("", "UPDATE"):
        for change in ("UPDATE pombo.events SET payload = '1'", "DELETE FROM pombo.events"):
            with pytest.raises(asyncpg.RaiseError, match="append-only"):
                await pool.execute(
                    f"SET LOCAL pombo.erasing = '{erasing}'; {change} WHERE account_id = '{tenant.workspace}'"
                )


async def test_the_client_and_the_command(tenant, tmp_path):
    terminal = Terminal(tenant, tmp_path)
    async with AsyncClient(*tenant.env.values()) as client:
        ids = [await client.publish("t", 1, customer=name) for name in ("ana", "bia", "caio")]
        first = await client.erase(event_ids=ids[0])
        misspelt = await client.erase(customer="Caio")
        printed = await terminal.json("erasure", "create", "--customer", "bia", "--wait")
        assert (printed["state"], printed["events"]) == ("done", 1)
        assert (await client.get_erasure(first.erasure_id, wait_seconds=30)).events == 1
        assert [(each.erased, each.data) async for each in client.events()] == [
            (False, 1),
            (True, None),
            (True, None),
        ]
        with pytest.raises(PomboError, match="exactly one"):
            await client.erase()
    shown = await terminal.run("erasure", "show", first.erasure_id)
    assert ("kafka_clear_at" in shown.stdout, shown.stderr) == (True, "")
    assert "found no event" in (await terminal.run("erasure", "show", misspelt.erasure_id, "--wait")).stderr
    assert "exactly one" in (await terminal.run("erasure", "create", exit_code=2)).output


async def test_the_command_takes_ids_as_a_file_holds_them(tenant, tmp_path):
    terminal = Terminal(tenant, tmp_path)
    a, b, c, d = [await tenant.publish() for _ in range(4)]
    await tenant.stats_reach(published=4)
    printed = await terminal.json("erasure", "create", f"\ufeff{a}\r", f"{b},{c}\r\n{d}", "\r", "--wait")
    assert printed["events"] == 4
    await terminal.run("erasure", "create", "\r", "--customer", "ana", exit_code=2)
