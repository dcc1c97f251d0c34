"""The records of one assignment, in a queue for each key. No I/O.

A queue that has had its share of memory *spills*: it drops its further records, and notes from where in the partition
they must be read again. So the consumer never has to stop for a key that is behind.
"""

from collections import deque

from pombo.kafka.progress import Position, Progress, name_of
from pombo.kafka.records import Record

Place = tuple[str, int]  # a topic and a partition

MAX_BYTES = 32 * 1024 * 1024
BATCH_BYTES = 1024 * 1024
_RECORD_BYTES = 300  # beside its value


def size_of(record: Record) -> int:
    return _RECORD_BYTES + len(record.value or b"")


class KeyQueue:
    def __init__(self, place: Place, key: str) -> None:
        self.place = place
        self.key = key
        self.records: deque[Record] = deque()  # unfinished, those that are being applied too
        self.size_bytes = 0
        self.spilled_from: Position | None = None
        self.last_offset = -1  # of the records that were offered
        self.offered_bytes = 0

    def batch(self) -> list[Record]:
        found, size_bytes = [], 0
        for record in self.records:
            found.append(record)
            if (size_bytes := size_bytes + size_of(record)) >= BATCH_BYTES:
                break
        return found

    def first_unfinished(self) -> Position | None:
        return (
            Position(self.records[0].offset, self.records[0].timestamp_ms)
            if self.records
            else self.spilled_from
        )


class KeyQueues:
    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._free_bytes = max_bytes
        self._queues: dict[Place, dict[str, KeyQueue]] = {}
        self._spilled: set[KeyQueue] = set()
        self._read: dict[Place, int] = {}

    def skip(self, record: Record) -> None:
        """In place of `add`, for a record that is finished already."""
        self._read[record.topic, record.partition] = record.offset + 1

    def add(self, record: Record) -> KeyQueue:
        """A partition's records must come in order."""
        self.skip(record)
        place, key = (record.topic, record.partition), name_of(record.key)
        queues = self._queues.setdefault(place, {})
        queue = queues.get(key) or queues.setdefault(key, KeyQueue(place, key))
        queue.last_offset = record.offset
        queue.offered_bytes += size_of(record)
        if not (queue.spilled_from or self._hold(queue, record)):
            queue.spilled_from = Position(record.offset, record.timestamp_ms)
            self._spilled.add(queue)
        return queue

    def _hold(self, queue: KeyQueue, record: Record) -> bool:
        """A queue may grow only while it holds less than remains free, so that none can take it all."""
        if queue.size_bytes >= self._free_bytes:
            return False
        queue.records.append(record)
        queue.size_bytes += size_of(record)
        self._free_bytes -= size_of(record)
        return True

    def finish(self, queue: KeyQueue, count: int) -> None:
        """Its first records have been applied."""
        size_bytes = sum(size_of(queue.records.popleft()) for _ in range(count))
        queue.size_bytes -= size_bytes
        self._free_bytes += size_bytes
        self._forget_if_done(queue)

    def _forget_if_done(self, queue: KeyQueue) -> None:
        if not queue.first_unfinished():
            del self._queues[queue.place][queue.key]

    def next_to_read_again(self) -> tuple[Place, int] | None:
        """For the spilled queues that will soon run out. The oldest goes first, so that it meets the others."""
        low_bytes = min(3 * BATCH_BYTES, self._free_bytes / 2)
        wanted = [
            (start.timestamp_ms, queue.place, start.offset)
            for queue in self._spilled
            if queue.size_bytes < low_bytes and (start := queue.spilled_from)
        ]
        return min(wanted)[1:] if wanted else None

    def refill(self, place: Place, offset: int, page: list[Record]) -> list[KeyQueue]:
        """Give a partition's records from this offset on to every queue that can go on there. Returns those."""
        end = Position(page[-1].offset + 1, page[-1].timestamp_ms)
        going_on = {
            queue.key: (queue, start.offset)
            for queue in self._spilled
            if queue.place == place and (start := queue.spilled_from) and offset <= start.offset < end.offset
        }
        refilled = [queue for queue, _ in going_on.values()]
        for record in page:
            queue, start_offset = going_on.get(name_of(record.key), (None, 0))
            # What comes after `last_offset` has yet to be offered by the consumer.
            if queue and start_offset <= record.offset <= queue.last_offset and not self._hold(queue, record):
                queue.spilled_from = Position(record.offset, record.timestamp_ms)
                del going_on[queue.key]
        for queue, _ in going_on.values():
            queue.spilled_from = end if end.offset <= queue.last_offset else None
            if not queue.spilled_from:
                self._spilled.remove(queue)
                self._forget_if_done(queue)
        return refilled

    def progress(self) -> dict[Place, Progress]:
        return {
            place: Progress(
                read,
                {
                    key: at
                    for key, queue in self._queues.get(place, {}).items()
                    if (at := queue.first_unfinished())
                },
            )
            for place, read in self._read.items()
        }
