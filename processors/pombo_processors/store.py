"""The store stage: intake frames become rows, deliveries, and records of the public topic."""

import asyncio
import time
from collections import defaultdict
from functools import partial

from pombo.errors import TooSlowError, UnreadableError
from pombo.kafka import quarantine
from pombo.kafka import records as frames
from pombo.kafka.records import Frame, Record
from pombo.model.events import Event
from pombo.queue import ledger
from pombo.runtime.tasks import persist
from pombo.store import tap as announcements
from pombo.store.writer import Store, Stored
from pombo_processors.consumer.stage import Services, Stage
from pombo_processors.deliver.stage import DeliverStage

_PARALLEL_WORKSPACES = 3


class StoreStage(Stage):
    name = "store"

    def __init__(self, services: Services, deliver: DeliverStage) -> None:
        self._services = services
        self._store = Store(services.db)
        self._announcer = announcements.Announcer(services.db, services.producer)
        self._deliver = deliver
        self._turns = asyncio.Semaphore(_PARALLEL_WORKSPACES)
        self._unannounced: defaultdict[str, list[Stored]] = defaultdict(list)

    async def apply(self, records: list[Record]) -> None:
        by_workspace: defaultdict[str, list[tuple[Record, Frame]]] = defaultdict(list)
        for record in records:
            try:
                frame = frames.decode(record.value, Frame)
                by_workspace[frame.workspace].append((record, frame))
            except UnreadableError as error:
                await self._set_aside(record, error)
        await asyncio.gather(*(self._append(*item) for item in by_workspace.items()))

    async def _append(self, workspace: str, framed: list[tuple[Record, Frame]]) -> None:
        events = [event for _, frame in framed for event in frame.events]
        try:
            await persist(partial(self._write, workspace, events))
        except UnreadableError as error:
            if len(framed) == 1:
                return await self._set_aside(framed[0][0], error)
            for one in framed:
                await self._append(workspace, [one])
        return None

    async def _write(self, workspace: str, events: list[Event]) -> None:
        asked_at = time.monotonic()
        try:
            async with self._turns:
                stored, queued = await self._store.append(workspace, events, self._deliver.offer)
        except TooSlowError:
            if len(events) < 2:
                raise
            for half in (events[: len(events) // 2], events[len(events) // 2 :]):
                await persist(partial(self._write, workspace, half))
            return
        # Also when all were repeats: an earlier owner may have died before it announced them.
        self._unannounced[workspace].append(stored)
        refused = [each for each in queued if not self._deliver.take(each, asked_at)]
        for subscription, _, leased in refused:
            await persist(partial(ledger.give_back, self._services.db, subscription, leased))

    async def _set_aside(self, record: Record, error: UnreadableError) -> None:
        await persist(partial(quarantine.put, self._services.producer, record, str(error)))

    async def flush(self) -> None:
        stored, self._unannounced = self._unannounced, defaultdict(list)
        if stored:
            await persist(partial(self._announcer.announce, stored))
