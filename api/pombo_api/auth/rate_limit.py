"""How often a key may call one API process, and how many events a workspace may publish through it."""

import math
import time

from cachetools import LRUCache

from pombo.errors import PomboError

_WINDOW_SECONDS = 60
_MAX_WORKSPACES = 50_000


class CallWindow:
    """One key's or one customer's calls in the minute that began with the first of them."""

    def __init__(self) -> None:
        self._start = -math.inf
        self._calls = 0

    def count(self, rate: int, whose: str = "key") -> None:
        """A `rate` of 0 is no limit. Raises `rate_limited`, and then the call does not count."""
        now = time.monotonic()
        if now - self._start >= _WINDOW_SECONDS:
            self._start, self._calls = now, 0
        if 0 < rate <= self._calls:
            raise PomboError(
                "rate_limited",
                f"this {whose} may make {rate} calls a minute: wait, batch, or have its rate raised",
                retry_after_seconds=self._start + _WINDOW_SECONDS - now,
            )
        self._calls += 1


class EventBudgets:
    """A token bucket for each limited workspace, which holds one second's worth of events."""

    def __init__(self) -> None:
        self._buckets: LRUCache[str, tuple[float, float]] = LRUCache(
            _MAX_WORKSPACES
        )  # tokens, and as of when

    def spend(self, workspace: str, per_second: int, now: float, events: int) -> None:
        """Raises `rate_limited`, and then spends nothing. A call larger than the bucket needs it full, and leaves a debt."""
        tokens, filled_at = self._buckets.get(workspace, (per_second, now))
        tokens = min(tokens + (now - filled_at) * per_second, per_second)
        if (missing := min(events, per_second) - tokens) > 0:
            raise PomboError(
                "rate_limited",
                f"this workspace may publish {per_second} events a second, and none of this call's was accepted: "
                "wait, or have its events_per_second raised",
                retry_after_seconds=missing / per_second,
            )
        self._buckets[workspace] = tokens - events, now
