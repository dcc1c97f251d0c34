"""The deliver stage: its agent hands what is due to the subscriptions' workers, and never waits for a receiver."""

import asyncio
import logging
import time

from pombo.destinations.registry import Destinations
from pombo.errors import PoisonError, UnavailableError
from pombo.kafka import topics
from pombo.kafka.partitioner import partition_of
from pombo.kafka.records import Record, Wakeup, decode_record
from pombo.postgres import notifications
from pombo.queue import sweeps
from pombo.queue.messages import Offer
from pombo.queue.starts import Grant
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import background
from pombo.store.writer import Queued
from pombo.subscriptions.cipher import Cipher
from pombo.subscriptions.registry import is_id
from pombo_processors.consumer.stage import Services, Stage
from pombo_processors.deliver.shared import Shared
from pombo_processors.deliver.worker import Worker
from pombo_processors.wakeups import Wakeups

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1
_REPORT_SECONDS = 10
_FINISH_SECONDS = 33  # the longest attempt, and its settling


class DeliverStage(Stage):
    """A processor owns the subscriptions of its partitions of `deliveries`, and keeps them while Kafka is away.

    It is the `Handoff` of a store stage in the same process.
    """

    name = "deliver"

    def __init__(self, services: Services, wakeups: Wakeups, partitions: int) -> None:
        settings = services.settings
        self._services = services
        self._partitions = partitions
        self._owned: set[int] = set()
        self._unreported_dead = 0
        self._workers: dict[str, Worker] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._shared = Shared(
            services.db, Cipher(settings), Destinations(settings), wakeups, settings.webhook_sockets
        )

    def _owns(self, subscription: str) -> bool:
        return partition_of(subscription.encode(), self._partitions) in self._owned

    def assigned(self, partitions: set[tuple[str, int]]) -> None:
        self._owned = {partition for topic, partition in partitions if topic == topics.DELIVERIES}
        for subscription, worker in self._workers.items():
            if not self._owns(subscription):
                worker.close()

    def wake(self, subscription: str, at: float | None = None) -> Worker | None:
        """The subscription has work at this Unix time, or now. Returns its worker, if this process owns it.

        The store, Kafka's wake-ups, Postgres' notifications and the sweep all come through here.
        """
        if not self._owns(subscription):
            return None
        worker = self._workers.get(subscription)
        if worker is None or worker.closing:  # one that is closing may wait long for a receiver
            worker = self._workers[subscription] = Worker(self._shared, subscription)
            task = asyncio.create_task(self._run_worker(subscription, worker))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
        worker.wake(0 if at is None else time.monotonic() + at - time.time())
        return worker

    def offer(self, subscription: str, count: int) -> Offer | None:
        worker = self._workers.get(subscription)
        return worker.offer(count) if worker else None

    def take(self, queued: Queued, asked_at: float) -> bool:
        worker = self._workers.get(queued.subscription)
        if queued.offer:
            return worker is not None and worker.take(queued.leased, Grant(queued.offer.revision, asked_at))
        if not self.wake(queued.subscription):
            return self._shared.wakeups.take(queued, asked_at)
        if worker is None:
            self._shared.wakeups.queued(queued.subscription)
        return True

    async def _run_worker(self, subscription: str, worker: Worker) -> None:
        try:
            await worker.run()
        except Exception as error:
            if not self._failure.done():
                self._failure.set_exception(error)
        finally:
            if self._workers.get(subscription) is worker:
                del self._workers[subscription]

    async def apply(self, records: list[Record]) -> None:
        for record in records:
            if record.topic == topics.DEAD:
                self._unreported_dead += 1
                continue
            try:
                wakeup = decode_record(record.value, Wakeup)
                if not is_id(wakeup.subscription):
                    raise PoisonError("the record names no subscription")
            except PoisonError as error:
                await self._services.set_aside(record, error)
            else:
                self.wake(wakeup.subscription, wakeup.at)

    async def _sweep(self) -> None:
        """Find the work that no wake-up told of."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for worker in self._workers.values():
                worker.close_idle_connections()
            try:
                for subscription, revision in (await sweeps.ready_to_push(self._services.db)).items():
                    if woken := self.wake(subscription):
                        woken.expect_revision(revision)
            except UnavailableError as error:
                warn_throttled(error)

    async def _report_dead(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            if self._unreported_dead:
                log.warning("new dead letters: %d", self._unreported_dead)
                self._unreported_dead = 0

    async def run(self) -> None:
        """Until cancelled; raises what a worker did not expect."""
        notices = notifications.listen(self._services.db, {notifications.WEBHOOKS: self.wake})
        async with background(self._sweep(), self._report_dead(), notices):
            await self._failure

    async def finish(self) -> None:
        """Let the attempts under way end and be settled, so that a restart repeats none."""
        self.assigned(set())
        if self._running:
            await asyncio.wait(self._running, timeout=_FINISH_SECONDS)
