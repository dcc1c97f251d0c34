"""Runs a stage as the agent of a Faust app of its own, and starts a new app whenever that one fails or hangs."""

import asyncio
import contextlib
import logging
import time
from functools import partial
from typing import Any

from faust.contrib.asgi import bind_to_running_loop
from faust.types import TP

from pombo.errors import UnavailableError
from pombo.kafka import topics
from pombo.kafka.offsets import Offsets
from pombo.kafka.records import Record
from pombo.runtime.tasks import background, retry_forever, wait_until_set
from pombo_processors.consumer import faust_app
from pombo_processors.consumer.loop import Batches
from pombo_processors.consumer.stage import Services, Stage

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 4
_CHECK_SECONDS = 0.5
_WATCH_SECONDS = 5
_DOUBT_SECONDS = 2  # the same, after a check that failed or found records waiting
_UNASSIGNED_SECONDS = 30


class Agent:
    """Faust acknowledges the records that it skips in a rebalance, so its own commits are off.

    Each assignment has its own `Batches`, which commits offsets, and each record must follow the last.
    """

    def __init__(self, services: Services, stage: Stage) -> None:
        self._services = services
        self._consumer_offsets = services.consumer_offsets
        self._stage = stage
        self._prefix = services.settings.topic_prefix
        self._app: Any = None
        self._batches: Batches | None = None
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.ready = False

    async def run(self, stop: asyncio.Event) -> None:
        """Until `stop`; raises what the stage did not expect."""
        while not stop.is_set():
            if trouble := await self._run_app(stop):
                log.warning("the %s stage starts again: %s", self._stage.name, trouble)
                await wait_until_set(stop, _CHECK_SECONDS)
                while not (stop.is_set() or await self._services.producer.is_up()):
                    await wait_until_set(stop, _CHECK_SECONDS)

    async def _run_app(self, stop: asyncio.Event) -> str | None:
        """Returns why the app cannot be trusted to go on; a new one will read from the committed offsets."""
        self._app = app = faust_app.create(self._services.settings, self._stage.name)
        self._trouble: str | None = None
        self._revoked_at = time.monotonic()
        bind_to_running_loop(app)
        names = [self._prefix + topic for topic in topics.READ_BY_STAGE[self._stage.name]]
        app.agent(app.topic(*names, acks=False, allow_empty=True), name=self._stage.name)(self._consume)
        app.on_partitions_revoked.connect(self._revoked)
        app.on_partitions_assigned.connect(self._assigned)
        app.finalize()
        starting = asyncio.create_task(app.start())
        try:
            async with background(self._watch()):
                while not (stop.is_set() or self._trouble):
                    await wait_until_set(stop, _CHECK_SECONDS)
                    if self._failure.done():
                        self._failure.result()
                    if crash := app.crash_reason or (starting.done() and starting.exception()):
                        return type(crash).__name__
            return self._trouble
        finally:
            self._app, self.ready = None, False
            await self._end_batches()
            starting.cancel()
            await faust_app.stop(app)

    async def _revoked(self, app: object, *_: object, **__: object) -> None:
        if app is self._app:
            await self._end_batches()

    async def _end_batches(self) -> None:
        batches, self._batches = self._batches, None
        if batches:
            self._revoked_at = time.monotonic()
            await batches.close(_DRAIN_SECONDS)

    async def _assigned(self, app: object, partitions: set[TP], **_: object) -> None:
        await self._revoked(app)
        if app is self._app and not self._trouble:
            self._owned = {(each.topic.removeprefix(self._prefix), each.partition) for each in partitions}
            self._expected: Offsets = {}
            self._batches = Batches(self._stage, partial(self._commit, app), self._failure)
            self._stage.assigned(self._owned)
            self.ready = True

    async def _consume(self, stream: Any) -> None:
        async for event in stream.events():
            message = event.message
            topic = message.topic.removeprefix(self._prefix)
            record = Record(topic, message.partition, message.offset, message.key, message.value)
            if event.app is self._app and (batches := self._batches) and await self._is_next(record):
                await batches.add(record)

    async def _places(self) -> Offsets:
        """The offset that must come next in each partition of this assignment. Raises `UnavailableError`."""
        expected, owned = self._expected, self._owned
        if owned and not expected:
            for where, offset in (await self._consumer_offsets.next_offsets(self._stage.name, owned)).items():
                expected.setdefault(where, offset)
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

    async def _commit(self, app: Any, offsets: Offsets) -> None:
        """One that a rebalance overtakes only leads to repeats."""
        named = {
            TP(self._prefix + topic, partition): offset for (topic, partition), offset in offsets.items()
        }
        try:
            await app.consumer._commit(named)
        except Exception as error:
            if app is self._app:
                self._trouble = f"a commit failed ({type(error).__name__})"

    async def _watch(self) -> None:
        """Find an app that has not crashed, and yet does not hand over the records that Kafka has for it."""
        waiting: Offsets = {}
        watched, is_well = None, True
        while True:
            await asyncio.sleep(_WATCH_SECONDS if is_well else _DOUBT_SECONDS)
            is_well = False
            before, waiting = waiting if watched is self._batches else {}, {}
            if (watched := self._batches) is None:
                if time.monotonic() - self._revoked_at > _UNASSIGNED_SECONDS:
                    self._trouble = "it could not join its group"
            elif not watched.was_full():
                with contextlib.suppress(UnavailableError):
                    expected = await self._places()
                    waiting = await self._consumer_offsets.unread(dict(expected))
                    is_well = not waiting
                    stuck = dict(waiting.items() & before.items() & expected.items())
                    if (
                        stuck
                        and await self._consumer_offsets.first_records(stuck)
                        and watched is self._batches
                    ):
                        self._trouble = "it stopped reading"
