"""How many messages a consume loop asks for: as many as its handlers can start soon."""

from .records import Message

SOON_SECONDS = 1  # also keeps a busy loop to a few calls a second, whatever its handler's pace
_MAX_PULL = 100
_NEWEST_WEIGHT = 0.2


def is_last_attempt(message: Message) -> bool:
    return message.max_attempts is not None and message.delivery_count >= message.max_attempts


class Prefetch:
    """Starts at one message, and at most doubles from one pull to the next.

    A crash uses an attempt of every message that is held, so a last attempt is held only if it starts at once.
    """

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._most = 1
        self._handler_seconds: float | None = None  # a moving average

    def size(self, free_handlers: int) -> int:
        pace = self._handler_seconds
        ahead = 0 if pace is None else self._concurrency * SOON_SECONDS / max(pace, 1e-6)
        return min(free_handlers + int(ahead), self._most)

    def note_handled(self, seconds: float) -> None:
        before = seconds if self._handler_seconds is None else self._handler_seconds
        self._handler_seconds = before + _NEWEST_WEIGHT * (seconds - before)

    def start_over(self) -> None:
        self._most = 1

    def split(self, pulled: list[Message]) -> tuple[list[Message], list[Message]]:
        """Those to hold, and those to release. A released one keeps its place, and so leads a later pull."""
        first, *rest = pulled
        self._most = 1 if any(map(is_last_attempt, pulled)) else min(2 * len(pulled), _MAX_PULL)
        held = [first, *(each for each in rest if not is_last_attempt(each))]
        return held, [each for each in rest if is_last_attempt(each)]
