"""One worker, on the real ledger, with a destination of the test's own."""

import asyncio
import contextlib
import time
from collections import Counter

import pytest
from prometheus_client import REGISTRY

from pombo.destinations.batch import Batch
from pombo.destinations.registry import Destinations
from pombo.destinations.webhook.spec import ListedWebhook
from pombo.model import ids
from pombo.model.events import Event
from pombo.queue import ledger
from pombo.queue.messages import Attempt
from pombo.queue.starts import START_SECONDS, Grant
from pombo.runtime.tasks import background
from pombo.store.writer import Store
from pombo.subscriptions import registry
from pombo.subscriptions.cipher import Cipher
from pombo_processors.deliver.shared import BULK, Shared
from pombo_processors.deliver.sockets import Sockets
from pombo_processors.deliver.worker import Worker
from pombo_processors.wakeups import Wakeups
from tests.support.stack import eventually

SOCKETS = 100


class Recorder:
    """Stands for `Destinations`, and for the destination that it opens."""

    def __init__(self):
        self.batches, self.is_open, self.gate = [], False, asyncio.Event()
        self.gate.set()

    def open(self, endpoint):
        self.is_open = True
        return self

    async def send(self, messages):
        self.batches.append([each.id for each in messages])
        await self.gate.wait()
        return [Attempt(each, int(time.time() * 1000), status=200) for each in messages]

    def close(self):
        self.is_open = False


class Bench:
    def __init__(self, db, workspace, hook, cipher):
        self.db, self.workspace, self.hook, self.destination = db, workspace, hook, Recorder()
        self.shared = Shared(db, cipher, self.destination, Wakeups(None), Sockets(SOCKETS))
        self.worker = Worker(self.shared, hook)
        self._counted_before = self._counted()

    def _counted(self):
        ways = "on_demand", "prefetched", "on_insert", "released"
        return {way: REGISTRY.get_sample_value("pombo_worker_leases_total", {"way": way}) for way in ways}

    def counted(self, way):
        return self._counted()[way] - self._counted_before[way]

    async def store(self, count, offer_of=lambda *_: None, data=b"1"):
        events = [Event(id, "a", "test", data, time.time_ns() // 1000) for id in ids.mint(count)]
        _, [queued] = await Store(self.db).append(self.workspace, events, offer_of)
        return queued

    async def figures(self):
        sql = "SELECT depth, attempts, completed FROM pombo.queues WHERE subscription = $1"
        return tuple(await self.db.row(sql, self.hook))

    async def reaches(self, *figures):
        async def matches():
            assert await self.figures() == figures
            return True

        await eventually(matches)

    @contextlib.asynccontextmanager
    async def running(self):
        task = asyncio.create_task(self.worker.run())
        yield
        self.worker.close()
        self.destination.gate.set()
        await asyncio.wait_for(task, 30)
        assert self.shared.sockets.free == SOCKETS and not self.destination.is_open


@pytest.fixture
async def db(deployment):
    return await deployment.db()


@pytest.fixture
async def bench(deployment, db, workspace):
    delivery = {
        "mode": "webhook",
        "url": "http://127.0.0.1:9",
        "max_in_flight": 2,
        "retry": {"max_attempts": 1},
    }
    cipher, destinations = Cipher(deployment.settings), Destinations(deployment.settings)
    made = await registry.create(
        db, cipher, destinations, workspace, {"types": ["*"], "delivery": delivery}, 1
    )
    return Bench(db, workspace, made.subscription_id, cipher)


async def test_a_quick_receivers_deliveries_are_prefetched(bench):
    await bench.store(300)
    async with bench.running():
        await bench.reaches(0, 300, 300)
    assert bench.counted("prefetched") > 0


async def test_a_destination_gets_batches_of_up_to_its_size(bench, monkeypatch):
    monkeypatch.setattr(ListedWebhook, "batching", lambda _: Batch(max_events=7))
    monkeypatch.setattr(ListedWebhook, "SHARES_OUTCOME", False)
    await bench.store(50)
    async with bench.running():
        await bench.reaches(0, 50, 50)
    sent = [id for batch in bench.destination.batches for id in batch]
    assert len(set(sent)) == len(sent) == 50 and max(map(len, bench.destination.batches)) == 7


async def test_an_idle_healthy_worker_has_new_deliveries_leased_on_insert(bench):
    assert bench.worker.offer(1) is None
    await bench.store(1)
    async with bench.running():
        offer = await eventually(lambda: bench.worker.offer(2))
        queued = await bench.store(2, lambda *_: offer)

        assert not bench.worker.take(queued.leased, Grant(offer.revision, time.monotonic() - START_SECONDS))
        assert not bench.worker.take(queued.leased, Grant(offer.revision + 1, time.monotonic()))
        assert bench.worker.take(queued.leased, Grant(offer.revision, time.monotonic()))
        await bench.reaches(0, 3, 3)
    assert (bench.counted("on_demand"), bench.counted("on_insert")) == (1, 2)


async def test_what_cannot_start_before_its_grant_lapses_is_released(bench):
    await bench.store(1)
    async with bench.running():
        offer = await eventually(lambda: bench.worker.offer(1))
        bench.destination.gate.clear()
        queued = await bench.store(10, lambda *_: offer)
        assert bench.worker.take(queued.leased, Grant(offer.revision, time.monotonic()))

        await bench.reaches(10, 1 + 2, 1)
        await eventually(lambda: bench.counted("released") == 8)


async def test_a_postgres_that_is_always_slow_to_lease_still_lets_attempts_go(bench, monkeypatch):
    lease = ledger.lease

    async def slow(*arguments, **options):
        leased = await lease(*arguments, **options)
        await asyncio.sleep(START_SECONDS)
        return leased

    monkeypatch.setattr(ledger, "lease", slow)
    await bench.store(2)
    async with bench.running():
        await bench.reaches(0, 2, 2)


async def in_batches(deployment, bench, max_in_flight, **batch):
    change = {"delivery": {"max_in_flight": max_in_flight, "retry": None, "batch": batch}}
    destinations = Destinations(deployment.settings)
    await registry.patch(bench.db, bench.shared.cipher, destinations, bench.workspace, bench.hook, change)


async def test_batches_that_are_leased_on_insert_follow_on_a_busy_socket(deployment, bench):
    await in_batches(deployment, bench, 1, max_events=10)
    await bench.store(1)
    async with bench.running():
        await bench.reaches(0, 1, 1)
        offer = await eventually(lambda: bench.worker.offer(10))
        assert bench.worker.offer(1000) is None
        lots = [await bench.store(10, lambda *_: offer) for _ in range(3)]

        assert all(bench.worker.take(lot.leased, Grant(offer.revision, time.monotonic())) for lot in lots)
        await bench.reaches(0, 31, 31)
    assert bench.destination.batches[1:] == [[each.id for each in lot.leased] for lot in lots]
    assert bench.counted("on_insert") == 30


async def test_batches_under_way_hold_at_most_half_of_the_memory_for_them(deployment, bench):
    await in_batches(deployment, bench, 32, max_events=1000, max_bytes=100_000)
    budget = bench.shared.free_batch_bytes = 2_000_000
    await bench.store(200, data=b'"%b"' % (b"x" * 30_000))
    bench.destination.gate.clear()
    async with bench.running():
        await eventually(lambda: bench.destination.batches)
        _, leased, _ = await bench.figures()
        assert 3 < leased <= budget / 2 / 30_000

        bench.destination.gate.set()
        await bench.reaches(0, 200, 200)
    assert bench.shared.free_batch_bytes == budget


async def test_a_workspaces_bulk_leases_and_settles_go_one_at_a_time(deployment, db, workspace, monkeypatch):
    running, most = Counter(), Counter()

    def counting(name, is_bulk):
        call = getattr(ledger, name)

        async def counted(*arguments, **options):
            key = name, is_bulk(*arguments)
            running[key] += 1
            most[key] = max(most[key], running[key])
            await asyncio.sleep(0.02)
            try:
                return await call(*arguments, **options)
            finally:
                running[key] -= 1

        monkeypatch.setattr(ledger, name, counted)

    cipher, destinations = Cipher(deployment.settings), Destinations(deployment.settings)
    fields = {"types": ["*"], "delivery": {"mode": "webhook", "url": "http://127.0.0.1:9", "batch": {}}}
    made = [await registry.create(db, cipher, destinations, workspace, fields, 3) for _ in range(3)]
    await db.fetch("UPDATE pombo.queues SET last_success_at = now() WHERE workspace = $1", workspace)
    shared = Shared(db, cipher, Recorder(), Wakeups(None), Sockets(SOCKETS))
    workers = {each.subscription_id: Worker(shared, each.subscription_id) for each in made}
    counting("lease", lambda _, id, *rest: workers[id]._is_behind)
    counting("settle", lambda _, id, attempts, *rest: len(attempts) >= BULK)
    events = [Event(id, "a", "test", b"1", time.time_ns() // 1000) for id in ids.mint(4000)]
    while events:
        events = list((await Store(db).append(workspace, events))[0].left)

    async def are_delivered():
        return not await db.value("SELECT sum(depth) FROM pombo.queues WHERE workspace = $1", workspace)

    async with background(*(each.run() for each in workers.values())):
        await eventually(are_delivered)
    assert (most["lease", True], most["settle", True]) == (1, 1)
