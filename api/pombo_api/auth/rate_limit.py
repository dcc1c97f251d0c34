"""How often a key may call one API process."""

import math
import time

from pombo.errors import PomboError

_WINDOW_SECONDS = 60


class CallWindow:
    """One key's calls in the minute that began with the first of them."""

    def __init__(self) -> None:
        self._start = -math.inf
        self._calls = 0

    def count(self, rate: int) -> None:
        """A `rate` of 0 is no limit. Raises `rate_limited`, and then the call does not count."""
        now = time.monotonic()
        if now - self._start >= _WINDOW_SECONDS:
            self._start, self._calls = now, 0
        if 0 < rate <= self._calls:
            raise PomboError(
                "rate_limited",
                f"this key may make {rate} calls a minute: wait, batch, or have its rate raised",
                retry_after_seconds=self._start + _WINDOW_SECONDS - now,
            )
        self._calls += 1
