"""How many requests a worker may start now."""

import math

from pombo_processors.deliver.sockets import share

_BURST_SECONDS = 0.05


class RateLimit:
    """A token bucket. Times are monotonic."""

    def __init__(self, now: float) -> None:
        self.tokens = 1.0
        self._filled_at = now

    def seconds_until_allowed(self, per_second: float | None, now: float) -> float:
        """Fills the bucket up to `now`. Zero or less means that a request may start."""
        elapsed_seconds, self._filled_at = now - self._filled_at, now
        if not per_second:
            self.tokens = math.inf
            return 0
        self.tokens = min(self.tokens + elapsed_seconds * per_second, max(1, per_second * _BURST_SECONDS))
        return (1 - self.tokens) / per_second

    def spend(self, requests: int) -> None:
        self.tokens -= requests


def free_slots(max_in_flight: int, in_flight: int, free_sockets: int, tokens: float) -> int:
    return max(0, int(min(max_in_flight - in_flight, share(free_sockets, in_flight), tokens)))
