"""The deliver stage: its agent hands what is due to the subscriptions' workers, and never waits for a receiver."""

import asyncio
import logging
import re
import time

from pombo.accounts.workspaces import ID_PATTERN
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
from pombo_processors.deliver.claims import Claims
from pombo_processors.deliver.shared import Shared
from pombo_processors.deliver.sockets import Sockets
from pombo_processors.deliver.supervisor import TIMER_SECONDS, Supervisor
from pombo_processors.deliver.worker import Worker
from pombo_processors.wakeups import Wakeups

_is_workspace = re.compile(ID_PATTERN).fullmatch
log = logging.getLogger(__name__)

_SWEEP_SECONDS = 1
_REPORT_SECONDS = 10
_FINISH_SECONDS = 33  # the longest attempt, and its settling


class DeliverStage(Stage):
    """A processor owns the subscriptions of its partitions of `deliveries`, as far as its `Claims` allow.

    It is the `Handoff` of a store stage in the same process.
    """

    name = "deliver"

    def __init__(self, services: Services, wakeups: Wakeups, partitions: int) -> None:
        settings = services.settings
        self._services = services
        self._partitions = partitions
        self._claims = Claims()
        self._owned: set[int] = set()
        self._unreported_dead = 0
        self._shared = Shared(
            services.db, Cipher(settings), Destinations(settings), wakeups, Sockets(settings.webhook_sockets)
        )
        self._supervisor = Supervisor(self._shared, self._owns)
        self._must_sweep_all = False

    def _owns(self, subscription: str) -> bool:
        owns_all = len(self._owned) == self._partitions
        return owns_all or partition_of(subscription.encode(), self._partitions) in self._owned

    def assigned(self, partitions: set[tuple[str, int]]) -> None:
        numbers = {partition for topic, partition in partitions if topic == topics.DELIVERIES}
        self._claims.assign(numbers, time.monotonic())
        self._follow_claims()

    def _hear(self, claim: str) -> None:
        self._claims.hear(claim, time.monotonic())
        self._follow_claims()

    def _follow_claims(self) -> None:
        if (owned := self._claims.owned(time.monotonic())) != self._owned:
            self._owned, self._must_sweep_all = owned, True
            self._supervisor.drop_others()

    def wake(self, subscription: str, workspace: str | None = None, seconds: float = 0) -> Worker | None:
        """The subscription has work in so many seconds. `workspace` is given for a customer's.

        The store, Kafka's wake-ups, Postgres' notifications and the sweep all come through here.
        """
        return self._supervisor.wake(subscription, workspace, seconds) if self._owns(subscription) else None

    def _notified(self, payload: str) -> None:
        subscription, _, workspace = payload.partition(" ")
        self.wake(subscription, workspace or None)

    def offer(self, subscription: str, count: int) -> Offer | None:
        worker = self._supervisor.workers.get(subscription)
        return worker.offer(count) if worker else None

    def take(self, queued: Queued, asked_at: float) -> bool:
        worker = self._supervisor.workers.get(queued.subscription)
        if queued.offer:
            return worker is not None and worker.take(queued.leased, Grant(queued.offer.revision, asked_at))
        if not self._owns(queued.subscription):
            return self._shared.wakeups.take(queued, asked_at)
        self.wake(queued.subscription, queued.customers_of)
        if worker is None and queued.customers_of is None:
            self._shared.wakeups.queued(queued.subscription)
        return True

    async def apply(self, records: list[Record]) -> None:
        for record in records:
            if record.topic == topics.DEAD:
                self._unreported_dead += 1
                continue
            try:
                wakeup = decode_record(record.value, Wakeup)
                if not (is_id(wakeup.subscription) and _is_workspace(wakeup.workspace or "none")):
                    raise PoisonError("the record names no subscription")
            except PoisonError as error:
                await self._services.set_aside(record, error)
            else:
                self.wake(wakeup.subscription, wakeup.workspace, wakeup.at - time.time() if wakeup.at else 0)

    async def _sweep(self) -> None:
        """Find the work that no wake-up told of."""
        pages = sweeps.Pages()
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            self._follow_claims()
            self._supervisor.tick()
            sweeps_all, self._must_sweep_all = self._must_sweep_all, False
            try:
                if claim := self._claims.to_tell(time.monotonic()):
                    await notifications.notify(self._services.db, notifications.CLAIMS, claim)
                for subscription, revision in (await sweeps.ready_to_push(self._services.db)).items():
                    if woken := self.wake(subscription):
                        woken.expect_revision(revision)
                pages = sweeps.Pages() if sweeps_all else pages
                await self._sweep_customers(pages)
                while sweeps_all and not pages.is_at_start:
                    await self._sweep_customers(pages)
            except UnavailableError as error:
                self._must_sweep_all |= sweeps_all
                self._claims.doubt(time.monotonic())
                warn_throttled(error)

    async def _sweep_customers(self, pages: sweeps.Pages) -> None:
        for due in await sweeps.customers_due(self._services.db, pages, TIMER_SECONDS):
            if woken := self.wake(due.subscription, due.workspace, due.seconds):
                woken.expect_revision(due.revision)

    async def _report_dead(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            if self._unreported_dead:
                log.warning("new dead letters: %d", self._unreported_dead)
                self._unreported_dead = 0

    async def run(self) -> None:
        """Until cancelled; raises what a worker did not expect."""
        channels = notifications.WEBHOOKS, notifications.CUSTOMER_WEBHOOKS
        handlers = {**dict.fromkeys(channels, self._notified), notifications.CLAIMS: self._hear}
        notices = notifications.listen(self._services.db, handlers)
        async with background(self._sweep(), self._report_dead(), notices):
            await self._supervisor.failure

    async def finish(self) -> None:
        """Let the attempts under way end and be settled, so that a restart repeats none."""
        self.assigned(set())
        if self._supervisor.running:
            await asyncio.wait(self._supervisor.running, timeout=_FINISH_SECONDS)
