"""Each failure has one kind, and only poison is set aside."""

import json
import sys
import time
from unittest import mock

import pytest
from fastapi import Request

from pombo.errors import BusyError, MisconfiguredError, PoisonError
from pombo.kafka import quarantine
from pombo.kafka.producer import open_producer
from pombo.kafka.records import EventBatch, Record, encode_record
from pombo.model import ids
from pombo.model.events import Event
from pombo.runtime.tasks import background
from pombo.store.writer import Store
from pombo.subscriptions import routing
from pombo_api.operations import Operation, answer
from pombo_processors.consumer.stage import Services
from pombo_processors.store import StoreStage
from tests.support.prometheus import scrape
from tests.support.stack import eventually, run


def new_event(**fields):
    usual = {
        "id": ids.mint(1)[0],
        "type": "a",
        "source": "s",
        "data": b"1",
        "accepted_us": time.time_ns() // 1000,
    }
    return Event(**usual | fields)


@pytest.mark.parametrize(
    ("state", "kind"),
    [
        ("lock_not_available", BusyError),
        ("deadlock_detected", BusyError),
        ("insufficient_privilege", MisconfiguredError),
        ("undefined_column", MisconfiguredError),
        ("not_null_violation", MisconfiguredError),
        ("internal_error", MisconfiguredError),
        ("invalid_text_representation", PoisonError),
    ],
)
async def test_postgres_errors_are_classed_without_their_words(db, state, kind):
    with pytest.raises(kind) as raised:
        await db.fetch(f"DO $$ BEGIN RAISE {state} USING MESSAGE = 'private'; END $$")
    assert "private" not in str(raised.value)


@pytest.mark.parametrize(
    "fields",
    [
        {"id": "7" * 26},
        {"type": ""},
        {"source": "a\nb"},
        {"seat": "\0"},
        {"data": b"{"},
        {"data": b"\xff"},
        {"accepted_us": 2**62},
        {"deliver_at": "soon"},
    ],
    ids=str,
)
async def test_an_event_that_no_publisher_writes_is_poison(tenant, db, fields):
    await tenant.subscribe()
    with pytest.raises(PoisonError):
        await Store(db).append(tenant.workspace, [new_event(**fields)])


async def test_a_bug_in_the_store_is_not_blamed_on_the_events(pombo, db, workspace, monkeypatch):
    async def broken(*_):
        raise ValueError

    monkeypatch.setattr(routing, "judge", broken)
    record = Record("intake", 0, 0, None, encode_record(EventBatch(workspace, [new_event()])))

    with pytest.raises(ValueError):
        await StoreStage(Services(pombo.settings, db, None, None), mock.Mock()).apply([record])


BUGGY_PROCESSOR = """
import sys
from pombo.queue import ledger
from pombo.store.writer import Store
from pombo_cli.main import main

async def bug(*_):
    raise ZeroDivisionError

setattr(*{"store": (Store, "append"), "worker": (ledger, "settle")}[sys.argv.pop()], bug)
main()
"""


@pytest.mark.parametrize("place", ["store", "worker"])
async def test_a_processor_that_meets_a_bug_under_load_exits_and_says_where(new_deployment, receiver, place):
    deployment = await new_deployment()
    await deployment.start_all("api")
    tenant = await deployment.new_tenant()
    await tenant.subscribe(url=receiver.url)

    async def keep_publishing():
        while True:
            await tenant.publish()

    async with background(keep_publishing()):
        ended = await run(sys.executable, "-Pc", BUGGY_PROCESSOR, "process", place, env=deployment.env())

    assert ended.returncode == 1 and "the process failed ZeroDivisionError" in ended.stderr


async def test_a_bug_in_the_api_is_a_500():
    async def broken(call):
        raise KeyError("private")

    request = Request({"type": "http", "headers": [], "query_string": b"", "path_params": {}})
    response = await answer(mock.Mock(), Operation("tag", "GET", "/broken", broken, "nothing"), request)

    assert (response.status_code, json.loads(response.body)["error"]["code"]) == (500, "internal_error")
    assert b"private" not in response.body


async def test_a_table_that_refuses_holds_events_and_poison_does_not(new_deployment):
    deployment = await new_deployment()
    _, processor = await deployment.start_all("api", "process")
    tenant, db = await deployment.new_tenant(), await deployment.db()

    async def counted(kind):
        return (await scrape(processor.url)).by("pombo_errors_total", "kind")[kind]

    await db.fetch("ALTER TABLE pombo.event_types ADD COLUMN owner text NOT NULL")
    await tenant.publish()
    await eventually(lambda: counted("misconfigured"))
    assert " error pombo.runtime.failures work is waiting: Postgres refuses" in processor.log.read_text()
    await db.fetch("ALTER TABLE pombo.event_types DROP COLUMN owner")
    await tenant.stats_reach(published=1)
    assert await quarantine.list_all(deployment.settings) == [] and not await counted("poison")

    async with open_producer(deployment.settings) as producer:
        await producer.send("intake", tenant.workspace.encode(), b"garbage")
    await tenant.publish()
    await tenant.stats_reach(published=2)
    assert await counted("poison") == 1


async def test_the_idempotency_window_is_the_databases_for_http_too(new_deployment):
    deployment = await new_deployment()
    await deployment.start_all("api")
    tenant, db = await deployment.new_tenant(), await deployment.db()
    first = await tenant.publish(idempotency_key="k")
    assert await tenant.publish(idempotency_key="k") == first

    await db.fetch("UPDATE pombo.policy SET idempotency_window = '1 microsecond'")

    assert await tenant.publish(idempotency_key="k") != first
