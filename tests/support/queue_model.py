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
    is_open = False  # it has no breaker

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


class GuardedQueue(Queue):
    """A webhook's queue with a breaker."""

    def __init__(self, ordered, max_attempts):
        super().__init__(ordered, True, max_attempts)
        self.failures = 0
        self.paused_reason = None
        self.notices = []
        self.last_probed = None
        self.probe = None  # the id and the lease of one that has no result yet
        self.probe_is_leased = False  # and that lease has not run out
        self.is_waiting = False  # for the next probe's time
        self.is_hurried = False  # the next probe was asked for while this one was under way

    @property
    def is_open(self):
        return self.failures == 3

    @property
    def may_probe(self):
        return not (self.is_waiting or self.probe_is_leased)

    def lease(self, id, lease, seconds):
        if self.is_open:
            self.last_probed, self.probe, self.is_hurried = id, (id, lease), False
            self.is_waiting = self.probe_is_leased = seconds == LONG
        return super().lease(id, lease, seconds)

    def release(self, id):
        if self.probe == (id, self.pending[id].lease):
            self.probe, self.is_waiting, self.probe_is_leased = None, False, False
        super().release(id)

    def promote_due(self):
        for id, delivery in self.pending.items():
            if delivery.hidden_for == INSTANT and delivery.lease:
                self.refund(id)
        super().promote_due()

    def refund(self, id):
        delivery = self.pending[id]
        delivery.attempts, delivery.lease, delivery.hidden_for = delivery.attempts - 1, None, 0

    def hurry(self):
        if self.is_open:
            self.is_waiting, self.is_hurried = False, True

    def record(self, id, status, delay_seconds):
        """One request's result. Returns whether it is a failure that uses no attempt."""
        if status == 200:
            self.notices += ["recovered"] * self.is_open
            self.failures = 0
            return False
        was_open, is_blamed = self.is_open, status == 400
        self.failures = min(self.failures + (not is_blamed), 3)
        begins = self.is_open and not was_open
        if begins:
            self.notices.append("failing")
            self.last_probed, self.is_hurried = None, False
        if begins or (was_open and self.probe and self.probe[0] == id):
            self.is_waiting = delay_seconds == LONG and not self.is_hurried
            self.probe, self.probe_is_leased = None, False
        if status == 410 and not self.paused:
            self.paused, self.paused_reason = True, "gone"
            self.notices.append("paused")
        return not is_blamed and (self.is_open or status == 410)
