"""Runs a stage as the agent of a Faust app of its own, and starts a new app whenever that one fails."""

import asyncio
import contextlib
import logging
import tempfile
from functools import partial
from typing import Any

import faust
from faust.app.base import BootStrategy
from faust.contrib.asgi import bind_to_running_loop
from faust.types import TP

from pombo import kafka, serving, topics
from pombo.aside import Record
from pombo.settings import Settings
from pombo_processors.batches import Batches, Offsets
from pombo_processors.stages import Services, Stage, persist

log = logging.getLogger(__name__)

_SESSION_SECONDS = 6  # the least that a broker allows by default
_DRAIN_SECONDS = 4
_STOP_SECONDS = 4


class _ConsumeOnly(BootStrategy):
    enable_kafka_producer = False
    enable_sensors = False


class _App(faust.App):
    BootStrategy = _ConsumeOnly
    logger = logging.getLogger("faust")


class _RestartError(Exception):
    """The app cannot be trusted to go on; a new one will read from the committed offsets."""


def _credentials(settings: Settings) -> Any:
    options = kafka.client_options(settings)
    if "sasl_mechanism" in options:
        return faust.SASLCredentials(
            username=options["sasl_plain_username"],
            password=options["sasl_plain_password"],
            mechanism=options["sasl_mechanism"],
            ssl_context=options["ssl_context"],
        )
    return options["ssl_context"]


def _new_app(settings: Settings, stage: str) -> Any:
    return _App(
        topics.group_of(settings, stage),
        broker=[f"kafka://{server}" for server in settings.require_kafka()],
        broker_credentials=_credentials(settings),
        broker_client_id="pombo",
        broker_session_timeout=_SESSION_SECONDS,
        broker_heartbeat_interval=1,
        broker_rebalance_timeout=_SESSION_SECONDS + 1,
        broker_request_timeout=_SESSION_SECONDS + 3,
        broker_commit_interval=3600,  # `Batches` commits
        broker_max_poll_records=200,
        consumer_max_fetch_size=kafka.MAX_RECORD_BYTES,
        consumer_auto_offset_reset="earliest",
        key_serializer="raw",  # any other acknowledges, and so loses, what it cannot decode
        value_serializer="raw",
        stream_buffer_maxsize=16,
        stream_recovery_delay=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        datadir=tempfile.gettempdir(),
    )


class Agent:
    """Faust acknowledges the records that it skips in a rebalance, so its own commits are off.

    Offsets are committed by `Batches`, and each record must be the one that follows the last.
    """

    def __init__(self, services: Services, stage: Stage) -> None:
        self._services = services
        self._stage = stage
        self._prefix = services.settings.topic_prefix
        self._last_gap: tuple[str, int, int] | None = None
        self.ready = False

    async def run(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                await self._run_app(stop)
            except _RestartError as reason:
                log.warning("the %s stage starts again: %s", self._stage.name, reason)
                await serving.wait(stop, 0.5)

    async def _run_app(self, stop: asyncio.Event) -> None:
        self._app = app = _new_app(self._services.settings, self._stage.name)
        self._batches = Batches(self._stage, self._commit)
        self._expected: Offsets = {}
        self._trouble: str | None = None
        self._taking = False
        bind_to_running_loop(app)
        names = [self._prefix + topic for topic in topics.READ_BY_STAGE[self._stage.name]]
        app.agent(app.topic(*names, acks=False, allow_empty=True), name=self._stage.name)(self._consume)
        app.on_partitions_revoked.connect(self._revoked)
        app.on_partitions_assigned.connect(self._assigned)
        app.finalize()
        starting = asyncio.create_task(app.start())
        try:
            async with serving.beside(self._batches.run()):
                while not stop.is_set():
                    await serving.wait(stop, 0.5)
                    failure = app.crash_reason or (starting.done() and starting.exception())
                    if failure or self._trouble:
                        raise _RestartError(self._trouble or type(failure).__name__)
                await self._revoked()
        finally:
            self.ready = self._taking = False
            starting.cancel()
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=_STOP_SECONDS)

    async def _revoked(self, *_: object, **__: object) -> None:
        self._taking = False
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._batches.drain(), _DRAIN_SECONDS)
            return
        self._trouble = "its batch outlasted a rebalance"

    async def _assigned(self, _: object, partitions: set[TP], **__: object) -> None:
        self._expected = {}
        self._taking = self.ready = self._trouble is None
        self._stage.assigned({(each.topic.removeprefix(self._prefix), each.partition) for each in partitions})

    async def _consume(self, stream: Any) -> None:
        batches = self._batches
        async for event in stream.events():
            message = event.message
            topic = message.topic.removeprefix(self._prefix)
            record = Record(topic, message.partition, message.offset, message.key, message.value)
            if batches is self._batches and await self._is_next(record):
                await batches.add(record)

    async def _is_next(self, record: Record) -> bool:
        where, expected = (record.topic, record.partition), self._expected
        if self._taking and where not in expected:
            ask = partial(self._services.progress.next_offset, self._stage.name, self._prefix + record.topic)
            expected[where] = await persist(partial(ask, record.partition))
        if not self._taking or expected is not self._expected or record.offset < expected[where]:
            return False
        # A gap that a second reading finds too is in the log itself, as retention and transactions leave them.
        if record.offset > expected[where] and self._last_gap != (gap := (*where, expected[where])):
            self._last_gap, self._taking, self._trouble = (
                gap,
                False,
                f"a record of {record.topic} was passed over",
            )
            return False
        expected[where] = record.offset + 1
        return True

    async def _commit(self, offsets: Offsets) -> None:
        """A commit that fails crashes the app; one that a rebalance overtakes only leads to repeats."""
        named = {
            TP(self._prefix + topic, partition): offset for (topic, partition), offset in offsets.items()
        }
        await self._app.consumer._commit(named)
