"""First attempts that a worker has leased ahead, so that a quick receiver does not cost a query every few requests."""

import math
from collections import deque

from pombo.queue.messages import Message
from pombo.queue.starts import START_SECONDS, Grant, may_start

_MAX_MESSAGES = 1000
_MAX_BYTES = 4 * 1024 * 1024
_SHARE_OF_GRANT = 0.4  # what is prefetched should be started in this much of `START_SECONDS`
_LOW_SHARE = 0.4


class Prefetch:
    """Holds the rest of some leases, as requests, each with the grant under which it may start. Times are monotonic."""

    def __init__(self) -> None:
        self._requests: deque[tuple[list[Message], Grant, float]] = deque()  # and since when each is here
        self._ends: deque[float] = deque(maxlen=_MAX_MESSAGES)  # of the latest requests
        self._fitting = _MAX_MESSAGES  # in `_MAX_BYTES`, of requests like the latest that were leased

    def __len__(self) -> int:
        return len(self._requests)

    def count_request(self, now: float) -> None:
        self._ends.append(now)

    def room(self, now: float) -> int:
        """As many as the receiver has just taken in a part of a grant's time: none for one that is slow or hangs."""
        since = now - START_SECONDS * _SHARE_OF_GRANT
        while self._ends and self._ends[0] < since:
            self._ends.popleft()
        return min(len(self._ends), self._fitting)

    def is_low(self) -> bool:
        """Whether to lease now, so that the answer is here before these run out."""
        return 0 < len(self._requests) < min(len(self._ends), self._fitting) * _LOW_SHARE

    def fill(self, batches: list[list[Message]], grant: Grant, now: float) -> None:
        self._requests.extend([(batch, grant, now) for batch in batches])
        if size_bytes := sum([len(message.envelope) for batch in batches for message in batch]):
            self._fitting = _MAX_BYTES * len(batches) // size_bytes

    def take(self, revision: int, now: float) -> list[Message]:
        """The next request's messages, if there is one and it may start."""
        if not (self._requests and may_start(self._requests[0][1], revision, now)):
            return []
        batch, _, since = self._requests.popleft()
        for message in batch:
            message.waited_seconds += now - since
        return batch

    def take_lapsed(self, at: float = math.inf) -> list[Message]:
        """Those whose grants are over by this time; or all."""
        lapsed = [message for batch, grant, _ in self._requests if grant.lapses_at <= at for message in batch]
        if lapsed:
            self._requests = deque(each for each in self._requests if each[1].lapses_at > at)
        return lapsed
