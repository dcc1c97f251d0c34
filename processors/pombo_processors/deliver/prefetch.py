"""First attempts that a worker has leased ahead, so that a quick receiver does not cost a query every few requests."""

from collections import deque

from pombo.queue.messages import Message
from pombo.queue.starts import START_SECONDS, Grant

_MAX_MESSAGES = 500
_SHARE_OF_GRANT = 0.4  # what is prefetched should be started in this much of `START_SECONDS`


class Prefetch:
    """Holds the rest of one lease, as requests, and the grant under which it may start. Times are monotonic."""

    def __init__(self) -> None:
        self.grant = Grant(-1, 0)
        self._batches: deque[list[Message]] = deque()
        self._filled_at = 0.0
        self._ends: deque[float] = deque(maxlen=_MAX_MESSAGES)  # of the latest requests

    def __len__(self) -> int:
        return len(self._batches)

    def count_request(self, now: float) -> None:
        self._ends.append(now)

    def room(self, now: float) -> int:
        """As many as the receiver has just taken in a part of a grant's time: none for one that is slow or hangs."""
        since = now - START_SECONDS * _SHARE_OF_GRANT
        while self._ends and self._ends[0] < since:
            self._ends.popleft()
        return len(self._ends)

    def fill(self, batches: list[list[Message]], grant: Grant, now: float) -> None:
        """What joins others starts under the older of the two grants, which must be of one revision."""
        if self._batches:
            self.grant = min(self.grant, grant)
        else:
            self.grant, self._filled_at = grant, now
        self._batches.extend(batches)

    def take(self, now: float) -> list[Message]:
        """The next request's messages, if there is one."""
        batch = self._batches.popleft() if self._batches else []
        for message in batch:
            message.waited_seconds += now - self._filled_at
        return batch

    def take_all(self) -> list[Message]:
        messages = [message for batch in self._batches for message in batch]
        self._batches.clear()
        return messages
