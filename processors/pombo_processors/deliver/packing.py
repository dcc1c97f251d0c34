"""Which leased messages go together in a request, and so how many a worker should lease."""

import math
from itertools import count, islice
from typing import ClassVar

from pombo.destinations.batch import Batch
from pombo.destinations.spec import Pushed
from pombo.queue.messages import Attempt, Message
from pombo.queue.peek import Front
from pombo_processors.deliver.shared import Shared

MAX_LEASE = 1000  # messages of one query

_WRAPPER_BYTES = len(b'{"events":[]}') - 1  # each envelope is counted with a comma, and the last has none
_OVERHEAD_BYTES = 256  # of a message in memory, beside its envelope
_ASSUMED_BYTES = 32 * 1024  # of an envelope, until one has been seen
_ASSURED_BYTES = 512 * 1024  # for a worker that holds nothing, whatever the others hold
_MAX_SUSPECTS = 20_000
_LARGE_BYTES = 64 * 1024  # the limit on sockets is bound enough for smaller envelopes


class Packer:
    """For a destination that takes one message in a request."""

    may_prefetch = True
    must_peek = False
    free_large_bytes: ClassVar[int] = (
        64 * 1024 * 1024
    )  # for the large envelopes of all requests that are under way

    def __init__(self) -> None:
        self.size = 1  # messages that a request is expected to take
        self._held_bytes = 0

    def slots(self, free: int) -> int:
        """How many of these free slots may be used. A worker may hold more only while it holds less than remains free."""
        return 0 if self._held_bytes > max(Packer.free_large_bytes, 0) else free

    def capacity(self, slots: int) -> int:
        """How many messages to lease for them."""
        return slots * self.size

    def pack(self, messages: list[Message]) -> list[list[Message]]:
        return [[message] for message in messages]

    def begin(self, batch: list[Message]) -> None:
        """Its request starts, and `end` will follow."""
        for message in batch:
            if (size_bytes := len(message.envelope)) > _LARGE_BYTES:
                self._held_bytes += size_bytes
                Packer.free_large_bytes -= size_bytes

    def end(self, batch: list[Message], attempts: list[Attempt]) -> bool:
        """Whether the attempts count. If not, the messages must be released."""
        for message in batch if self._held_bytes else ():
            if (size_bytes := len(message.envelope)) > _LARGE_BYTES:
                self._held_bytes -= size_bytes
                Packer.free_large_bytes += size_bytes
                message.envelope = b""  # it may wait long to be settled
        return True


class BatchPacker(Packer):
    """For a destination that takes many. Events wait for each other in the ledger, not under a lease.

    Where one answer stands for all, a refused batch is released, and its halves are kept apart when they are leased
    again. So every request, a half's too, starts under a grant, a slot and the rate.
    """

    may_prefetch = False

    def __init__(self, batch: Batch, delivery: Pushed, shared: Shared) -> None:
        self._batch = batch
        self._shares_outcome = delivery.SHARES_OUTCOME
        # This attempt is made alone, so that no event dies of another's fault.
        self._lone_attempt = delivery.retry.max_attempts if self._shares_outcome else math.inf
        self._shared = shared
        self._held_bytes = 0
        # By event: the number of its half of a refused batch. One that is forgotten only costs more halving.
        self._suspects: dict[str, int] = {}
        self._halves = count(1)
        self._expect(_ASSUMED_BYTES)
        self.must_peek = True

    def _expect(self, envelope_bytes: float) -> None:
        self._message_bytes = int(envelope_bytes) + _OVERHEAD_BYTES
        fit = int((self._batch.max_bytes - _WRAPPER_BYTES) / (envelope_bytes + 1))
        self.size = 1 if self._lone_attempt == 1 else max(1, min(fit, self._batch.max_events))
        self.must_peek = self._batch.max_wait_seconds > 0

    def _room(self) -> int:
        """In messages. As with sockets, a worker may hold more only while it holds less than remains free."""
        share = (self._shared.free_batch_bytes - self._held_bytes) // 2
        if self._held_bytes:
            return max(0, share // self._message_bytes)
        return max(1, max(share, _ASSURED_BYTES) // self._message_bytes)

    def slots(self, free: int) -> int:
        return min(free, max(self._room() // self.size, not self._held_bytes))

    def capacity(self, slots: int) -> int:
        return min(slots * self.size, self._room())

    def ripe(self, front: Front) -> tuple[float, float]:
        """How many of the ready messages should go now; and if none, in how many seconds they will."""
        if front.envelope_bytes:
            self._expect(front.envelope_bytes)
        if not front.ready:
            return 0, math.inf
        seconds_left = self._batch.max_wait_seconds - max(front.waited_seconds, 0)
        if seconds_left <= 0 or front.any_again:
            return math.inf, 0
        return front.ready - front.ready % self.size, seconds_left

    def pack(self, messages: list[Message]) -> list[list[Message]]:
        if not messages:
            return []
        sizes = [len(each.envelope) for each in messages]
        self._expect(sum(sizes) / len(sizes))
        most, room = self._batch.max_events, self._batch.max_bytes - _WRAPPER_BYTES
        is_plain = not self._suspects and max([each.count for each in messages]) < self._lone_attempt
        if is_plain and (max(sizes) + 1) * min(most, len(sizes)) <= room:
            return [messages[at : at + most] for at in range(0, len(messages), most)]

        batches: list[list[Message]] = []
        filling: dict[int, tuple[list[Message], int]] = {}  # by half, or 0: the open batch and its bytes
        for message, size in zip(messages, sizes, strict=True):
            if message.count >= self._lone_attempt:
                batches.append([message])
                continue
            half = self._suspects.get(message.id, 0)
            batch, used = filling.get(half, (None, 0))
            if batch is None or len(batch) == most or used + size + 1 > room:
                batch, used = [], 0
                batches.append(batch)
            batch.append(message)
            filling[half] = batch, used + size + 1
        return batches

    def _hold(self, batch: list[Message], sign: int) -> None:
        change = sign * (sum([len(each.envelope) for each in batch]) + len(batch) * _OVERHEAD_BYTES)
        self._held_bytes += change
        self._shared.free_batch_bytes -= change

    def begin(self, batch: list[Message]) -> None:
        self._hold(batch, 1)

    def end(self, batch: list[Message], attempts: list[Attempt]) -> bool:
        self._hold(batch, -1)
        for message in batch:
            message.envelope = b""  # it may wait long to be settled
        if self._suspects:
            for message in batch:
                self._suspects.pop(message.id, None)
        if not (self._shares_outcome and attempts[0].blames_event) or batch[0].count >= self._lone_attempt:
            return True
        # An event that was refused alone is a half too, so that its retries spoil no other batch.
        middle = (len(batch) + 1) // 2
        for half in (batch[:middle], batch[middle:]):
            self._suspects |= dict.fromkeys([each.id for each in half], next(self._halves))
        for id in list(islice(self._suspects, max(0, len(self._suspects) - _MAX_SUSPECTS))):
            del self._suspects[id]
        return len(batch) == 1


def packer_for(delivery: Pushed, shared: Shared) -> Packer:
    batch = delivery.batching()
    return BatchPacker(batch, delivery, shared) if batch else Packer()
