"""First attempts that a lane has leased ahead, so that a quick receiver does not cost a query every few requests."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from pombo.queue.messages import Message
from pombo.queue.starts import START_SECONDS

_MAX_MESSAGES = 500
_SHARE_OF_WINDOW = 0.4  # what is leased ahead should be started in this much of `START_SECONDS`


class Prefetch:
    """Holds one lease's rest, until `START_SECONDS` after that lease was asked for. What is left then is unused."""

    def __init__(self, on_unused: Callable[[list[Message]], None]) -> None:
        self._on_unused = on_unused
        self._messages: deque[Message] = deque()
        self._filled_at = self._start_by = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._ends: deque[float] = deque(maxlen=_MAX_MESSAGES)  # of the latest attempts

    def __len__(self) -> int:
        return len(self._messages)

    def room(self) -> int:
        """As many as the receiver has just taken in a part of the window: none for one that is slow or hangs."""
        since = time.monotonic() - START_SECONDS * _SHARE_OF_WINDOW
        while self._ends and self._ends[0] < since:
            self._ends.popleft()
        return len(self._ends)

    def fill(self, messages: list[Message], asked_at: float) -> None:
        if messages:
            self._messages.extend(messages)
            self._filled_at, self._start_by = time.monotonic(), asked_at + START_SECONDS
            self._timer = asyncio.get_running_loop().call_later(self._start_by - self._filled_at, self.empty)

    def next_after_attempt(self) -> Message | None:
        self._ends.append(now := time.monotonic())
        if not self._messages or now >= self._start_by:
            self.empty()
            return None
        message = self._messages.popleft()
        message.waited_seconds += now - self._filled_at
        return message

    def empty(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._messages:
            self._on_unused(list(self._messages))
            self._messages.clear()
