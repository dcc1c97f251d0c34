"""Keeps a reader running for each workspace that is this processor's share. With no Kafka source, it is one query a second."""

import asyncio
import contextlib
import secrets

from pombo.errors import UnavailableError
from pombo.runtime.failures import warn_throttled
from pombo.runtime.turns import Turns
from pombo.sources.kafka import readers
from pombo.sources.kafka.intake import Intake
from pombo_processors.consumer.stage import Services
from pombo_processors.kafka_sources.reader import Reader

_POLL_SECONDS = 1
_BATCHES_AT_ONCE = 4


class KafkaStage:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._id = secrets.token_hex(8)
        self._intake = Intake(services.db, services.producer)
        self._turns = Turns(_BATCHES_AT_ONCE)
        self._running: dict[str, tuple[Reader, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        """Until it is cancelled."""
        absent_seconds = self._services.settings.kafka_session_seconds - _POLL_SECONDS
        async with asyncio.TaskGroup() as group:
            while True:
                try:
                    self._assign(await readers.share_of(self._services.db, self._id, absent_seconds), group)
                except UnavailableError as error:
                    warn_throttled(error)
                await asyncio.sleep(_POLL_SECONDS)

    def _assign(self, share: dict[str, readers.Work], group: asyncio.TaskGroup) -> None:
        for workspace, (reader, task) in list(self._running.items()):
            if share.get(workspace) != reader.work:
                task.cancel()
                del self._running[workspace]
        for workspace in share.keys() - self._running.keys():
            reader = Reader(self._services, self._intake, self._turns, workspace, share[workspace])
            self._running[workspace] = reader, group.create_task(reader.run())

    async def finish(self) -> None:
        """Once `run` has ended, so that the other processors take over at once."""
        with contextlib.suppress(UnavailableError):
            await readers.leave(self._services.db, self._id)
