"""What came of a run: which events were accepted and delivered, and how late."""

import asyncio
import math
import time
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from pombo_cli.bench.load import Events, Load


@dataclass(frozen=True)
class Result:
    accepted: int
    accepted_per_second: float
    accept_latency_ms: dict[str, float] | None  # from when a call was due to its answer
    delivered: int | None  # this and the next two are None when nothing subscribes
    delivered_per_second: float | None
    delivery_latency_ms: dict[str, float] | None  # from when an event was due to its first arrival
    missing: int
    repeated: int
    generator_cpu_seconds: float


def percentiles_ms(seconds: Sequence[float]) -> dict[str, float] | None:
    """By nearest rank."""
    if not (ordered := sorted(seconds)):
        return None
    ranks = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
    return {
        name: round(ordered[math.ceil(len(ordered) * rank / 100) - 1] * 1000, 2)
        for name, rank in ranks.items()
    }


class Tally:
    def __init__(self, load: Load) -> None:
        self.events = Events(load.size)
        self.accepted = self.delivered = self.repeated = self.stored = 0
        self.complete = asyncio.Event()
        self._load = load
        self._due = array("d", [0]) * math.ceil(load.count / load.batch)  # by call
        self._seen = [bytearray(load.count) for _ in range(load.fanout)]
        self._accept_seconds, self.delivery_seconds = array("f"), array("f")
        self.start()

    def start(self) -> float:
        self._cpu_at_start = time.process_time()
        self._start = self._last_accepted = self._last_delivered = time.perf_counter()
        return self._start

    def note_due(self, numbers: range, due: float) -> None:
        self._due[numbers.start // self._load.batch] = due

    def note_accepted(self, numbers: range) -> None:
        self._last_accepted = now = time.perf_counter()
        self._accept_seconds.append(now - self._due[numbers.start // self._load.batch])
        self.accepted += len(numbers)

    def note_delivered(self, text: bytes, subscriber: int = 0) -> None:
        """Count each of this run's events that the text holds."""
        now, seen, due, batch = time.perf_counter(), self._seen[subscriber], self._due, self._load.batch
        note = self.delivery_seconds.append
        for number in map(int, self.events.numbers_in(text)):
            if seen[number]:
                self.repeated += 1
            else:
                seen[number] = 1
                note(now - due[number // batch])
        if len(self.delivery_seconds) > self.delivered:
            self.delivered, self._last_delivered = len(self.delivery_seconds), now
            if self.delivered == self._load.count * self._load.fanout:
                self.complete.set()

    def result(self) -> Result:
        load, subscribed = self._load, self._load.mode != "accept"
        cpu_seconds = time.process_time() - self._cpu_at_start

        def rate(count: int, end: float) -> float:
            return round(count / (end - self._start), 1) if count else 0

        return Result(
            self.accepted,
            rate(self.accepted, self._last_accepted),
            percentiles_ms(self._accept_seconds),
            self.delivered if subscribed else None,
            rate(self.delivered, self._last_delivered) if subscribed else None,
            percentiles_ms(self.delivery_seconds),
            load.count * load.fanout - self.delivered if subscribed else max(load.count - self.stored, 0),
            self.repeated,
            round(cpu_seconds, 2),
        )
