"""First attempts that a worker has leased ahead, so that a quick receiver does not cost a query every few requests."""

from collections import deque

from pombo.queue.messages import Message
from pombo.queue.starts import START_SECONDS, Grant

_MAX_MESSAGES = 500
_SHARE_OF_GRANT = 0.4  # what is prefetched should be started in this much of `START_SECONDS`


class Prefetch:
    """Holds the rest of one lease, and the grant under which it may start. Times are monotonic."""

    def __init__(self) -> None:
        self.grant = Grant(-1, 0)
        self._messages: deque[Message] = deque()
        self._filled_at = 0.0
        self._ends: deque[float] = deque(maxlen=_MAX_MESSAGES)  # of the latest requests

    def __len__(self) -> int:
        return len(self._messages)

    def count_request(self, now: float) -> None:
        self._ends.append(now)

    def room(self, now: float) -> int:
        """As many as the receiver has just taken in a part of a grant's time: none for one that is slow or hangs."""
        since = now - START_SECONDS * _SHARE_OF_GRANT
        while self._ends and self._ends[0] < since:
            self._ends.popleft()
        return len(self._ends)

    def fill(self, messages: list[Message], grant: Grant, now: float) -> None:
        self._messages.extend(messages)
        self.grant, self._filled_at = grant, now

    def take(self, most: int, now: float) -> list[Message]:
        taken: list[Message] = []
        while self._messages and len(taken) < most:
            taken.append(message := self._messages.popleft())
            message.waited_seconds += now - self._filled_at
        return taken
