"""Records of one workspace go to `intake` together, as an event batch. From there their way is that of any event."""

import logging
import time

from pombo.catalog.cache import Catalog
from pombo.errors import PomboError
from pombo.kafka.batches import Record, Unreadable
from pombo.kafka.producer import Producer
from pombo.kafka.records import EventBatch
from pombo.model import times
from pombo.postgres.pool import Database
from pombo.publish.batcher import send_batch
from pombo.publish.idempotency import Keys
from pombo.publish.publisher import DEADLINE_SECONDS
from pombo.publish.screening import screen
from pombo.runtime import failures
from pombo.sources import counts
from pombo.sources.kafka import cursors
from pombo.sources.kafka.cursors import Cursor, Range
from pombo.sources.kafka.records import event_of

log = logging.getLogger(__name__)

_MAX_RECORDS = 2000
_MAX_BYTES = 512 * 1024


def _refuse(range_: Range, offset: int, error: PomboError, records: int = 1) -> None:
    range_.refused += records
    range_.refused_offsets.append(offset)
    if not range_.last_refusal or offset > (range_.last_refusal.offset or 0):
        range_.last_refusal = counts.Refused(
            times.now(), error.code, error.message, range_.cursor.partition, offset
        )


class Batch:
    """Takes each partition's records in order, from its cursor on."""

    def __init__(self, max_events: int | None) -> None:
        self.ranges: dict[Cursor, Range] = {}
        self.size_bytes = 0
        self._now_us = time.time_ns() // 1000
        self._room_for_events = max_events or _MAX_RECORDS
        self._room_for_records = _MAX_RECORDS

    def _range(self, cursor: Cursor) -> Range:
        if cursor not in self.ranges:
            is_claimed = cursor.claimed_offset > cursor.next_offset
            at_ms = cursor.claimed_ms if is_claimed else max(cursor.claimed_ms, self._now_us // 1000)
            self.ranges[cursor] = Range(cursor, cursor.next_offset, is_claimed, at_ms)
        return self.ranges[cursor]

    def add(
        self, cursor: Cursor, records: list[Record | Unreadable], next_offset: int, appended_ms: int | None
    ) -> int | None:
        """Takes a run. Returns None if all of it had room; else how many records had, and the batch must be sent."""
        range_ = self._range(cursor)
        # What an earlier reader claimed goes apart from what follows.
        end_offset = min(next_offset, cursor.claimed_offset) if range_.is_claimed else next_offset
        left_out = set(cursor.refused_offsets) if range_.is_claimed else ()
        id_of, at_ms = cursor.ids.of, appended_ms or range_.at_ms
        for count, record in enumerate(records):
            offset = record.offset
            if offset >= end_offset or not (
                self._room_for_events and self._room_for_records and self.size_bytes < _MAX_BYTES
            ):
                range_.end_offset = min(offset, end_offset)
                return count
            self._room_for_records -= 1
            if offset in left_out:
                continue
            if isinstance(record, Unreadable):
                _refuse(range_, offset, PomboError(record.code, record.message), record.records)
                continue
            self.size_bytes += len(record.value or b"")
            try:
                range_.events[offset] = event_of(record, cursor.source, id_of(at_ms, offset), self._now_us)
                self._room_for_events -= 1
            except PomboError as error:
                _refuse(range_, offset, error)
            except Exception:  # or one producer's record would stop every processor in turn
                log.exception("a record of the source %s could not be checked", cursor.source.id)
                failures.count("bug")
                _refuse(
                    range_, offset, PomboError("internal_error", "Pombo failed on this record; see its log")
                )
        range_.end_offset = end_offset
        return None if end_offset == next_offset else len(records)


class Intake:
    def __init__(self, db: Database, producer: Producer) -> None:
        self._db = db
        self._producer = producer
        self._keys = Keys(db)
        self._catalog = Catalog(db)

    async def check_types(self, workspace: str, batch: Batch) -> None:
        """Refuse what breaks the declared types, which may take long. Raises `UnavailableError`.

        What is claimed has been judged, and may be on `intake`: a type that has changed since must not undo that.
        """
        ranges = [each for each in batch.ranges.values() if not each.is_claimed]
        events = [event for each in ranges for event in each.events.values()]
        if not (findings := await screen(self._catalog, self._db, workspace, events)):
            return
        places = [(each, offset) for each in ranges for offset in each.events]
        for position, finding in findings.items():
            if finding.rejects:
                range_, offset = places[position]
                del range_.events[offset]
                _refuse(range_, offset, PomboError(finding.code, finding.message))

    async def send(self, workspace: str, batch: Batch) -> int:
        """Returns the number of events. Raises `StaleError` or `UnavailableError`; the cursors must then be loaded anew."""
        if not (
            ranges := [each for each in batch.ranges.values() if each.end_offset > each.cursor.next_offset]
        ):
            return 0
        await cursors.claim(self._db, workspace, ranges)
        events = unwritten = [event for each in ranges for event in each.events.values()]
        if any(event.idempotency_key for event in events):
            own_ids = [[event.id for event in each.events.values()] for each in ranges]
            unwritten = await self._keys.claim(workspace, events, time.monotonic() + DEADLINE_SECONDS)
            for each, ids in zip(ranges, own_ids, strict=True):
                each.duplicates = sum(
                    event.id != id for event, id in zip(each.events.values(), ids, strict=True)
                )
        if unwritten:
            await send_batch(self._producer, EventBatch(workspace, unwritten))
        await cursors.settle(self._db, workspace, ranges)
        return len(events)
