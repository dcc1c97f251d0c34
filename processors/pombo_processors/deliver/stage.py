"""The deliver stage: its agent hands what is due to the subscriptions' lanes, and never waits for a receiver."""

import asyncio
import logging
import ssl
import time

from pombo.destinations.webhook.guard import Guard
from pombo.errors import PoisonError, UnavailableError
from pombo.kafka import topics
from pombo.kafka.records import Record, Wakeup, decode_record
from pombo.postgres import notifications
from pombo.queue import ledger
from pombo.queue.messages import Offer
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import background
from pombo.store.writer import Queued
from pombo.subscriptions.cipher import Cipher
from pombo.subscriptions.registry import is_id
from pombo_processors.consumer.stage import Services, Stage
from pombo_processors.deliver.worker import Shared, Worker
from pombo_processors.wakeups import Wakeups

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1
_REPORT_SECONDS = 10
_FINISH_SECONDS = 33  # the longest attempt, and its settling


class DeliverStage(Stage):
    """A processor owns the subscriptions of its partitions of `deliveries`, and keeps them while Kafka is away."""

    name = "deliver"

    def __init__(self, services: Services, wakeups: Wakeups, partitions: int) -> None:
        settings = services.settings
        self._services = services
        self._partitions = partitions
        self._owned: set[int] = set()
        self._unreported_dead = 0
        self._lanes: dict[str, Worker] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._commons = Shared(
            services.db,
            Cipher(settings),
            Guard(settings.webhook_allow),
            ssl.create_default_context(),
            wakeups,
            settings.webhook_sockets,
        )

    def _owns(self, subscription: str) -> bool:
        return topics.partition_of(subscription.encode(), self._partitions) in self._owned

    def assigned(self, partitions: set[tuple[str, int]]) -> None:
        self._owned = {partition for topic, partition in partitions if topic == topics.DELIVERIES}
        for subscription, lane in self._lanes.items():
            if not self._owns(subscription):
                lane.close()

    def wake(self, subscription: str, after_seconds: float = 0) -> bool:
        """Returns whether this process owns the subscription."""
        if not self._owns(subscription):
            return False
        lane = self._lanes.get(subscription)
        if lane is None or lane.closing:  # one that is closing may wait long for a receiver
            lane = self._lanes[subscription] = Worker(self._commons, subscription)
            task = asyncio.create_task(self._run_lane(subscription, lane))
            self._running.add(task)
            task.add_done_callback(self._running.discard)
        lane.wake(after_seconds)
        return True

    def offer(self, subscription: str, count: int) -> Offer | None:
        lane = self._lanes.get(subscription)
        return lane.offer(count) if lane else None

    def take(self, queued: Queued, asked_at: float) -> bool:
        """Act on what this process has just stored. Returns false if its leased messages must be given back."""
        lane = self._lanes.get(queued.subscription)
        if queued.offer:
            return lane is not None and lane.take(queued.offer, queued.leased, asked_at)
        if not self.wake(queued.subscription):
            self._commons.wakeups.queued(queued.subscription, urgent=True)
        elif lane is None:
            self._commons.wakeups.queued(queued.subscription, urgent=False)
        return True

    async def _run_lane(self, subscription: str, lane: Worker) -> None:
        try:
            await lane.run()
        except Exception as error:
            if not self._failure.done():
                self._failure.set_exception(error)
        finally:
            if self._lanes.get(subscription) is lane:
                del self._lanes[subscription]

    async def apply(self, records: list[Record]) -> None:
        for record in records:
            if record.topic == topics.DEAD:
                self._unreported_dead += 1
                continue
            try:
                due = decode_record(record.value, Wakeup)
                if not is_id(due.subscription):
                    raise PoisonError("the record names no subscription")
            except PoisonError as error:
                await self._services.set_aside(record, error)
            else:
                self.wake(due.subscription, max(0, (due.at or 0) - time.time()))

    async def _sweep(self) -> None:
        """Find the work that no record announced."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for lane in self._lanes.values():
                lane.close_idle_connections()
            try:
                for subscription in await ledger.ready_webhooks(self._services.db):
                    self.wake(subscription)
            except UnavailableError as error:
                warn_throttled(error)

    async def _report_dead(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            if self._unreported_dead:
                log.warning("new dead letters: %d", self._unreported_dead)
                self._unreported_dead = 0

    async def run(self) -> None:
        """Until cancelled; raises what a lane did not expect."""
        notices = notifications.listen(self._services.db, {notifications.WEBHOOKS: self.wake})
        async with background(self._sweep(), self._report_dead(), notices):
            await self._failure

    async def finish(self) -> None:
        """Let the attempts under way end and be settled, so that a restart repeats none."""
        self.assigned(set())
        if self._running:
            await asyncio.wait(self._running, timeout=_FINISH_SECONDS)
