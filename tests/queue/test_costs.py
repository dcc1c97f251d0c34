"""What an operation locks, reads and writes does not grow with age, with others' events, or with waiting."""

import asyncio
import random
import time
from datetime import timedelta

import pytest

from pombo.destinations.registry import Destinations
from pombo.model import ids, times
from pombo.model.events import Event
from pombo.postgres import partitions
from pombo.queue import ledger
from pombo.runtime.tasks import background
from pombo.store.writer import Store
from pombo.subscriptions import registry
from pombo_api.consume import pull, tail
from pombo_api.consume.connections import HeldConnection
from tests.support.days import assert_searches_find_all
from tests.support.stack import eventually

DAYS = 40
MINT = ids._Mint()
LOCKED_DAYS = """SELECT count(DISTINCT relation) FROM pg_locks
                 WHERE pid = pg_backend_pid() AND relation::regclass::text ~ '^pombo.events_[0-9]{8}$'"""
EVENTS_READ = """SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables
                 WHERE relname ~ '^events_[0-9]{8}$'"""
LEASE = "SELECT event_ids FROM pombo.lease($1, NULL, 100, 0, 30, 1, false)"


@pytest.fixture(scope="module")
async def db(deployment):
    db = await deployment.db()
    for age in range(DAYS):
        await partitions.EVENTS.ensure(db, (times.now() - timedelta(age)).date())
    await partitions.ATTEMPTS.ensure_today(db)
    return db


@pytest.fixture
def subscribe(deployment, db, workspace):
    async def subscribe(type="*", **delivery):
        fields = {"types": [type], "delivery": {"mode": "pull", **delivery}}
        made = await registry.create(db, None, Destinations(deployment.settings), workspace, fields, 10)
        return made.subscription_id

    return subscribe


def one_call(types, age_days=0, seat=None):
    now_us = time.time_ns() // 1000
    made = MINT.at(now_us // 1000 - age_days * 86_400_000, len(types))
    return [
        Event(id, type, "t", b"1", now_us + 1000, seat=seat) for id, type in zip(made, types, strict=True)
    ]


async def measured(db, measure, sql, *arguments):
    """A statement's rows, and how much it adds to a measure of its transaction."""
    async with db.transaction() as connection:
        before = await connection.fetchval(measure)
        rows = await connection.fetch(sql, *arguments)
        return rows, await connection.fetchval(measure) - before


async def test_searches_find_late_events_and_pass_over_gaps(db, workspace):
    chance = random.Random(1)
    for n in range(60):
        age = chance.randrange(12) if n % 4 == 0 else (59 - n) // 5
        types = chance.choices(["a.x", "a.y", "b"], k=2) if n else ["rare"]
        await Store(db).append(workspace, one_call(types, age, chance.choice([None, "s1", "s2"])))
    searches = db, workspace, ["*", "a.*", "b", "rare", "none"], ["s1", "nobody"]
    whole = await assert_searches_find_all(*searches)
    await db.fetch(f"TRUNCATE pombo.events_{times.now() - timedelta(6):%Y%m%d}")
    assert 0 < await assert_searches_find_all(*searches) < whole == 119


@pytest.mark.parametrize("age", [0, 20])
async def test_an_operation_locks_only_the_days_that_it_needs(db, workspace, subscribe, age):
    await Store(db).append(workspace, [each for n in range(21, DAYS) for each in one_call(["other"], n)])
    subscription = await subscribe("rare", retry={"max_attempts": 1})
    await Store(db).append(workspace, [event := one_call(["rare"], age, "s1")[0]])
    await db.fetch("SELECT pombo.claim_keys($1, '{k}', ARRAY[$2], '1 day')", workspace, event.id)
    again = f"'{event.id}', '', '', '', '', '', '', '', ''"
    for call in (
        f"lease('{subscription}', NULL, 100, 0, 30, 1, false) WHERE event_ids IS NOT NULL",
        f"nack('{subscription}', '{{{event.id}}}', NULL, 0) n WHERE n = 1",
        f"enqueue_again(pombo.open_queue('{subscription}'), '{{{event.id}}}', NULL, NULL) queued WHERE queued",
        f"store('{workspace}', 0, 0, '[]', '{{}}', 1, {again}) WHERE existing IS NOT NULL",
        f"claim_keys('{workspace}', '{{k}}', '{{another}}', '1 day') WHERE stored",
        f"events_with_ids('{workspace}', '{{{event.id}}}')",
        f"events_following('{workspace}', {DAYS - 21}, 250)",
        f"scan_ids('{workspace}', '', '~', 100) WHERE first_seq IS NOT NULL",
        f"newest_events('{workspace}', '*', NULL, '', '~', 1)",
        f"newest_events('{workspace}', 'rare', NULL, '', '~', 50)",
        f"newest_events('{workspace}', '*', 's1', '', '~', 50)",
    ):
        rows, locked = await measured(db, LOCKED_DAYS, f"SELECT FROM pombo.{call}")
        assert rows and locked <= 3, call  # its own day, today, and yesterday just after midnight


@pytest.mark.parametrize("age", [0, 20])
async def test_a_subscription_reads_only_its_own_events(db, workspace, subscribe, age):
    subscription = await subscribe("rare", retry={"max_attempts": 1})
    events = [each for _ in range(10) for each in one_call(["rare", *["other"] * 97, "rare", "rare"], age)]
    await Store(db).append(workspace, events)
    wanted = [event.id for event in events if event.type == "rare"]

    [(leased,)], read = await measured(db, EVENTS_READ, LEASE, subscription)
    assert (sorted(leased.split()), read) == (sorted(wanted), 30)
    _, read = await measured(db, EVENTS_READ, "SELECT pombo.nack($1, $2, NULL, 0)", subscription, wanted)
    dead = await db.value("SELECT dead_letters FROM pombo.queues WHERE subscription = $1", subscription)
    assert (dead, read) == (30, 30)


async def test_a_lease_that_finds_nothing_takes_no_transaction_id(db, workspace, subscribe):
    async def writes():
        return (await measured(db, "SELECT count(txid_current_if_assigned())", LEASE, subscription))[1]

    subscription = await subscribe()
    assert not await writes()
    await Store(db).append(workspace, one_call(["a"]))
    assert await writes()
    await writes()  # learns that all is leased
    assert not await writes()


async def test_those_who_wait_share_one_poll_which_makes_up_for_lost_notifications(
    db, workspace, subscribe, monkeypatch
):
    """Nothing listens here, so every notification is lost."""
    calls = []

    def counted(function):
        async def call(*arguments):
            result = await function(*arguments)
            calls.append(function.__name__)
            return result

        return call

    for module, name in ((ledger, "lease"), (ledger, "worth_leasing"), (tail.reader, "read_after")):
        monkeypatch.setattr(module, name, counted(getattr(module, name)))
    for module in (pull, tail):
        monkeypatch.setattr(module, "_POLL_SECONDS", 0.02)
    consumers, tails = pull.PullConsumers(db), tail.Tails(db)
    found = [await consumers.find(workspace, await subscribe()) for _ in range(3)]

    async with background(consumers.run(), tails.run()):
        with tails.follow(workspace, 0, HeldConnection(None)) as followed:
            waits = asyncio.gather(
                *(consumers.wait_for(each, 1, 30, HeldConnection(None), 30) for each in found)
            )
            await eventually(lambda: calls.count("worth_leasing") > 10)
            assert (calls.count("lease"), calls.count("read_after")) == (3, 1)

            await Store(db).append(workspace, one_call(["a"]))
            assert [len(each.messages) for each in await waits] == [1, 1, 1]
            await eventually(lambda: followed.after(0))
