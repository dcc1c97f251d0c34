"""The store stage: batches of events become rows, deliveries, and records of the public topic."""

import asyncio
import time
from collections import defaultdict
from functools import partial

from pombo.errors import PoisonError, TooSlowError
from pombo.kafka.records import EventBatch, Record, decode_record
from pombo.model.events import Event
from pombo.queue import ledger
from pombo.runtime.tasks import retry_forever
from pombo.store import tap
from pombo.store.intake_offsets import IntakeOffsets
from pombo.store.writer import Store, Stored
from pombo_processors.consumer.stage import Services, Stage
from pombo_processors.handoff import Handoff

_PARALLEL_WORKSPACES = 3


class StoreStage(Stage):
    name = "store"

    def __init__(self, services: Services, handoff: Handoff) -> None:
        self._services = services
        self._store = Store(services.db)
        self._tap = tap.Tap(services.db, services.producer)
        self._offsets = IntakeOffsets(services.db)
        self._handoff = handoff
        self._writing = asyncio.Semaphore(_PARALLEL_WORKSPACES)
        self._unpublished: defaultdict[str, list[Stored]] = defaultdict(list)

    async def apply(self, records: list[Record]) -> None:
        by_workspace: defaultdict[str, list[tuple[Record, EventBatch]]] = defaultdict(list)
        for record in records:
            try:
                batch = decode_record(record.value, EventBatch)
                by_workspace[batch.workspace].append((record, batch))
            except PoisonError as error:
                await self._services.set_aside(record, error)
        await asyncio.gather(*(self._append(*item) for item in by_workspace.items()))

    async def _append(self, workspace: str, batches: list[tuple[Record, EventBatch]]) -> None:
        try:
            events = await retry_forever(partial(self._events_of, workspace, batches))
            await retry_forever(partial(self._write, workspace, events))
            self._offsets.note(workspace, batches[-1][0])
        except PoisonError as error:
            if len(batches) == 1:
                return await self._services.set_aside(batches[0][0], error)
            for one in batches:
                await self._append(workspace, [one])
        return None

    async def _events_of(self, workspace: str, batches: list[tuple[Record, EventBatch]]) -> list[Event]:
        events = []
        for record, batch in batches:
            events += await self._offsets.without_expired_repeats(workspace, record, batch.events)
        return events

    async def _write(self, workspace: str, events: list[Event]) -> None:
        asked_at = time.monotonic()
        try:
            async with self._writing:
                stored, queued = await self._store.append(workspace, events, self._handoff.offer)
        except TooSlowError:
            if len(events) < 2:
                raise
            for half in (events[: len(events) // 2], events[len(events) // 2 :]):
                await retry_forever(partial(self._write, workspace, half))
            return
        # Also when all were repeats: an earlier owner may have died before it published them.
        self._unpublished[workspace].append(stored)
        refused = [each for each in queued if not self._handoff.take(each, asked_at)]
        for subscription, _, leased in refused:
            await retry_forever(partial(ledger.release_unstarted, self._services.db, subscription, leased))

    async def flush(self) -> None:
        stored, self._unpublished = self._unpublished, defaultdict(list)
        if stored:
            await retry_forever(partial(self._tap.publish, stored))
        await retry_forever(self._offsets.save)
