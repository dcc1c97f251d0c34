"""Keeping a trickle of rows within the key's rate limit, which counts calls and not events."""

_BURST_SHARE = 0.2


class Pace:
    """A token bucket whose size and a minute's refill add up to the limit. A limit of 0 is none."""

    def __init__(self, calls_per_minute: int, now: float) -> None:
        self._size = self._tokens = max(calls_per_minute * _BURST_SHARE, 1)
        self._per_second = calls_per_minute * (1 - _BURST_SHARE) / 60
        self._filled_at = now

    def allows(self, now: float, is_full: bool) -> bool:
        """Whether a call may go now, and then it is counted. A full one always may: waiting would save no call."""
        self._tokens = min(self._tokens + (now - self._filled_at) * self._per_second, self._size)
        self._filled_at = now
        if self._per_second and self._tokens < 1 and not is_full:
            return False
        self._tokens = max(self._tokens - 1, 0)
        return True
