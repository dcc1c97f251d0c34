"""The store stage: batches of events become rows, deliveries, and records of the public topic."""

import time
from collections import Counter, defaultdict
from functools import partial

from pombo.catalog.violations import Violations
from pombo.errors import PoisonError, TooSlowError, WorkspaceDeletedError
from pombo.kafka.records import EventBatch, Record, decode_record
from pombo.model.events import Event
from pombo.queue import ledger
from pombo.queue.messages import Offer
from pombo.runtime import tracing
from pombo.runtime.tasks import retry_forever
from pombo.store import tap
from pombo.store.intake_offsets import IntakeOffsets
from pombo.store.unpublished import Unpublished
from pombo.store.writer import Store
from pombo_processors.consumer.stage import Services, Stage
from pombo_processors.handoff import Handoff


def _record_spans(workspace: str, events: list[Event], began: float) -> None:
    """One for each publish call that has a trace."""
    if spans := tracing.spans:
        for traceparent, count in Counter(each.traceparent for each in events).items():
            if traceparent:
                spans.record("store", traceparent, workspace, began, {"pombo.events": count})


class StoreStage(Stage):
    name = "store"
    keys_apart = True  # a record's key is its workspace

    def __init__(self, services: Services, handoff: Handoff) -> None:
        self._services = services
        self._store = Store(services.db)
        self._tap = tap.Tap(services.db, services.producer)
        self._offsets = IntakeOffsets(services.db)
        self._violations = Violations(services.db)
        self._handoff = handoff
        self._unpublished = Unpublished(self._tap)

    def assigned(self, partitions: set[tuple[str, int]]) -> None:
        self._unpublished = Unpublished(
            self._tap
        )  # what the last one holds is not committed, so it is read again

    async def apply(self, records: list[Record]) -> None:
        by_workspace: defaultdict[str, list[tuple[Record, EventBatch]]] = defaultdict(list)
        for record in records:
            try:
                batch = decode_record(record.value, EventBatch)
                by_workspace[batch.workspace].append((record, batch))
            except PoisonError as error:
                await self._services.set_aside(record, error)
        for workspace, batches in by_workspace.items():
            await self._unpublished.wait_for_room(workspace)
            await self._append(workspace, batches)

    async def _append(self, workspace: str, batches: list[tuple[Record, EventBatch]]) -> None:
        try:
            events = await retry_forever(partial(self._events_of, workspace, batches))
            await self._write_all(workspace, events)
            self._offsets.note(workspace, batches[-1][0])
        except WorkspaceDeletedError:
            pass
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

    async def _write_all(self, workspace: str, events: list[Event]) -> None:
        while events := await retry_forever(partial(self._write, workspace, events)):
            pass

    async def _write(self, workspace: str, events: list[Event]) -> list[Event]:
        """Returns those that are left."""
        asked_at, began = 0.0, time.time()

        def offer(subscription: str, count: int) -> Offer | None:
            nonlocal asked_at
            asked_at = time.monotonic()
            return self._handoff.offer(subscription, count)

        try:
            stored, queued = await self._store.append(
                workspace, events, offer, self._tap.unsaved_seq(workspace)
            )
        except TooSlowError:
            if len(events) < 2:
                raise
            await self._write_all(workspace, events[: len(events) // 2])
            return events[len(events) // 2 :]
        _record_spans(workspace, stored.events, began)
        refused = [each for each in queued if not self._handoff.take(each, asked_at)]
        # Also when all were repeats: an earlier owner may have died before it published them.
        self._unpublished.add(workspace, stored)
        for subscription, _, leased, _ in refused:
            await retry_forever(partial(ledger.release_unstarted, self._services.db, subscription, leased))
        await self._violations.count(workspace, stored.events)
        return list(stored.left)

    async def flush(self) -> None:
        await self._unpublished.publish()
        await self._offsets.save()
        await self._violations.save()
