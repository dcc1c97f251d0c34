"""Runs a stage as the agent of a Faust app of its own, and starts a new app whenever that one fails or hangs."""

import asyncio
import logging
import time
from functools import partial
from typing import Any

from pombo.errors import MisconfiguredError, UnavailableError
from pombo.kafka import connection
from pombo.kafka.offsets import Offsets
from pombo.kafka.reader import Reader
from pombo.kafka.records import Record
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import background, retry_forever, wait_until_set
from pombo_processors.consumer import faust_app
from pombo_processors.consumer.checkpoints import Checkpoint
from pombo_processors.consumer.fair_loop import FairBatches
from pombo_processors.consumer.loop import Batches, Loop
from pombo_processors.consumer.stage import Services, Stage
from pombo_processors.consumer.watchdog import Watchdog

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 4
_CHECK_SECONDS = 0.5
_REFUSED_SECONDS = (
    2  # the pause after Kafka has refused an app, and the time in which it would refuse the next
)
_WATCH_SECONDS = 5
_DOUBT_SECONDS = 2  # the same, after a check that failed or found records waiting
_UNASSIGNED_SECONDS = 30


class Agent:
    """Faust acknowledges the records that it skips in a rebalance, so its own commits are off.

    Each assignment has its own `Loop`, which commits offsets, and each record must follow the last.
    """

    def __init__(self, services: Services, stage: Stage) -> None:
        self._services = services
        self._consumer_offsets = services.consumer_offsets
        self._stage = stage
        self._app: Any = None
        self._assigned_at: float | None = None  # when this app first got its partitions
        self._batches: Loop | None = None
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.refusal: str | None = None  # why Kafka does not let the stage read

    @property
    def ready(self) -> bool:
        return self._assigned_at is not None and not self.refusal

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop`; raises what the stage did not expect."""
        while not stop.is_set():
            if trouble := await self._run_app(stop):
                await wait_until_set(stop, self._report(trouble))
                while not (stop.is_set() or await self._services.producer.is_up()):
                    await wait_until_set(stop, _CHECK_SECONDS)

    def _report(self, trouble: str | BaseException) -> float:
        """Returns the seconds to wait before the next app."""
        if isinstance(trouble, Exception):
            error = connection.classify(trouble)
            if isinstance(error, MisconfiguredError):
                self.refusal = f"the {self._stage.name} stage cannot read: {error.message}"
                warn_throttled(MisconfiguredError(self.refusal))
                return _REFUSED_SECONDS
        cause = trouble if isinstance(trouble, str) else type(trouble).__name__
        log.warning("the %s stage starts again: %s", self._stage.name, cause)
        return _CHECK_SECONDS

    async def _run_app(self, stop: asyncio.Event) -> str | BaseException | None:
        """Returns why the app cannot be trusted to go on; a new one will read from the committed offsets."""
        self._trouble: str | BaseException | None = None
        self._revoked_at = time.monotonic()
        self._app = app = faust_app.create(
            self._services.settings,
            self._stage.name,
            on_assigned=self._assigned,
            on_record=self._take,
            on_revoked=self._revoked,
        )
        starting = asyncio.create_task(app.start())
        try:
            async with background(self._watch()):
                while not (stop.is_set() or self._trouble):
                    await wait_until_set(stop, _CHECK_SECONDS)
                    if self._failure.done():
                        self._failure.result()
                    if crash := faust_app.failure(app) or (starting.done() and starting.exception()):
                        return crash
                    if self.refusal and self._has_outlived_refusal():
                        log.info("the %s stage reads again", self._stage.name)
                        self.refusal = None
            return self._trouble
        finally:
            self._app = self._assigned_at = None
            await self._end_batches()
            starting.cancel()
            await faust_app.stop(app)

    def _has_outlived_refusal(self) -> bool:
        """Kafka gives partitions to a member that may not read them, and refuses only its fetch."""
        return self._assigned_at is not None and time.monotonic() - self._assigned_at > _REFUSED_SECONDS

    async def _revoked(self, app: object) -> None:
        if app is self._app:
            await self._end_batches()

    async def _end_batches(self) -> None:
        batches, self._batches = self._batches, None
        if batches:
            self._revoked_at = time.monotonic()
            await batches.close(_DRAIN_SECONDS)

    async def _assigned(self, app: object, partitions: set[tuple[str, int]]) -> None:
        await self._revoked(app)
        if app is self._app and not self._trouble:
            self._owned = partitions
            self._expected: Offsets = {}
            self._watchdog = Watchdog()
            self._committed: Checkpoint = {}  # by earlier owners
            self._batches = self._new_loop(app)
            self._stage.assigned(self._owned)
            self._assigned_at = self._assigned_at or time.monotonic()

    def _new_loop(self, app: object) -> Loop:
        commit = partial(self._commit, app)
        if self._stage.keys_apart:
            return FairBatches(
                self._stage, commit, self._failure, Reader(self._services.settings), self._committed
            )
        return Batches(self._stage, commit, self._failure)

    async def _take(self, app: object, record: Record) -> None:
        if app is self._app and (batches := self._batches) and await self._is_next(record):
            await batches.add(record)

    async def _places(self) -> Offsets:
        """The offset that must come next in each partition of this assignment. Raises `UnavailableError`."""
        expected, committed, owned = self._expected, self._committed, self._owned
        if owned and not expected:
            for where, progress in (await self._consumer_offsets.progress(self._stage.name, owned)).items():
                committed.setdefault(where, progress)
                expected.setdefault(where, progress.offset)
        return expected

    async def _is_next(self, record: Record) -> bool:
        where, batches, expected = (record.topic, record.partition), self._batches, self._expected
        if not expected:
            await retry_forever(self._places)
        if self._trouble or where not in expected or record.offset < expected[where]:
            return False
        # Retention and transactions leave gaps in the log itself, so a reader of our own must find the record.
        if record.offset > expected[where]:
            found = await retry_forever(
                partial(self._consumer_offsets.first_records, {where: expected[where]})
            )
            if batches is self._batches and found.get(where, record.offset) < record.offset:
                self._trouble = f"a record of {record.topic} was passed over"
                return False
        expected[where] = record.offset + 1
        return True

    async def _commit(self, app: object, checkpoint: Checkpoint) -> None:
        try:
            await faust_app.commit(app, self._services.settings, checkpoint)
        except Exception as error:
            if app is self._app:
                self._trouble = error

    async def _watch(self) -> None:
        """Find an app that has not crashed, and yet does not hand over the records that Kafka has for it."""
        is_well = True
        while True:
            await asyncio.sleep(_WATCH_SECONDS if is_well else _DOUBT_SECONDS)
            is_well = False
            if self._batches:
                try:
                    is_well = await self._has_read_all(self._batches, self._watchdog)
                except UnavailableError as error:
                    self._watchdog = Watchdog()  # an outage explains why nothing has moved
                    if isinstance(error, MisconfiguredError):
                        warn_throttled(error)
            elif time.monotonic() - self._revoked_at > _UNASSIGNED_SECONDS:
                self._trouble = "it could not join its group"

    async def _has_read_all(self, batches: Loop, watchdog: Watchdog) -> bool:
        """Ends the app if a partition is stuck. Raises `UnavailableError`."""
        positions = await self._places()
        ends = await self._consumer_offsets.ends(positions)
        if stuck := watchdog.check(positions, ends, stage_was_full=batches.was_full()):
            await self._consumer_offsets.first_records(
                stuck
            )  # a broker that cannot serve them is not the app's fault
            if batches is self._batches and stuck.items() & positions.items():
                self._trouble = "it stopped reading"
        return all(positions[place] >= end for place, end in ends.items())
