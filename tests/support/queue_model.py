"""What the ledger promises for one subscription, with one record a delivery."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

INSTANT, LONG = 1e-6, 300  # seconds


@dataclass
class Delivery:
    key: str | None
    is_replay: bool = False  # and so has its own copy of the envelope
    attempts: int = 0
    lease: int | None = None
    hidden_for: float = 0
    last_error: str | None = None
    arrival: int = field(default_factory=itertools.count().__next__)


class Queue:
    def __init__(self, ordered, pushed, max_attempts):
        self.ordered, self.pushed, self.max_attempts = ordered, pushed, max_attempts
        self.paused = False
        self.pending = {}  # by id, from the front of the queue
        self.scheduled = {}  # by id, their keys
        self.dead = {}  # by id, oldest first
        self.counts = Counter()

    def add(self, id, key, is_replay=False):
        self.pending.setdefault(id, Delivery(key if self.ordered else None, is_replay))

    def promote_due(self):
        for id, delivery in list(self.pending.items()):
            if delivery.hidden_for == INSTANT and delivery.lease:
                self.fail(id, 0, "lease_expired")
            elif delivery.hidden_for == INSTANT:
                delivery.hidden_for = 0

    def available(self):
        newest_first = sorted(self.pending.items(), key=lambda item: -item[1].arrival)
        heads = {each.key or id: id for id, each in newest_first}.values()
        return [id for id, each in self.pending.items() if id in heads and not each.hidden_for]

    def lease(self, id, lease, seconds):
        delivery = self.pending[id]
        self.counts.update(attempts=1, retries=int(delivery.attempts > 0))
        delivery.attempts, delivery.lease, delivery.hidden_for = delivery.attempts + 1, lease, seconds
        return delivery.attempts

    def release(self, id):
        delivery = self.pending[id]
        delivery.attempts, delivery.lease, delivery.hidden_for = delivery.attempts - 1, None, 0
        self.counts.subtract(attempts=1, retries=int(delivery.attempts > 0))

    def named(self, handles, *, needs_lease):
        wanted = set(zip(handles.ids, handles.leases or itertools.repeat(None), strict=False))
        return [
            id
            for id, each in self.pending.items()
            if (each.lease if needs_lease else each.attempts) and wanted & {(id, None), (id, each.lease)}
        ]

    def complete(self, id):
        del self.pending[id]
        self.counts["completed"] += 1

    def fail(self, id, delay_seconds, error):
        delivery = self.pending[id]
        delivery.hidden_for = delay_seconds
        if self.max_attempts and delivery.attempts >= self.max_attempts:
            self.dead_letter(id, self.pending.pop(id), error)
        elif delivery.attempts > 1 and not self.pushed:
            self.pending[id] = self.pending.pop(id)

    def end_lease(self, id, delay_seconds, error):
        self.pending[id].lease = None
        self.fail(id, delay_seconds, error)

    def dead_letter(self, id, delivery, error):
        delivery.last_error = error
        self.dead.pop(id, None)
        self.dead[id] = delivery
        self.counts["dlq_inflow"] += 1

    def expire(self, horizon):
        """Returns how many it made dead letters, in no certain order."""
        expired = [id for id, each in self.pending.items() if id < horizon and not each.is_replay]
        undue = [id for id in self.scheduled if id < horizon]
        for id in expired:
            self.dead_letter(id, self.pending.pop(id), "expired")
        for id in undue:
            self.dead_letter(id, Delivery(self.scheduled.pop(id)), "expired")
        return len(expired + undue)

    def replay(self, id):
        key = self.dead.pop(id).key
        if id not in self.scheduled:
            self.add(id, key, is_replay=True)
