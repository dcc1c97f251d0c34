"""What a worker knows of its receiver. The ledger has the stored health, which lags by what is not settled yet."""

import math

from pombo.queue.health import FAILURES_IN_A_ROW
from pombo.queue.messages import Attempt

_GONE = 410
# After an outage: so many requests a second at first, doubling at this interval until the ramp ends.
_FIRST_RATE = 20
_DOUBLING_SECONDS = 0.5
_RAMP_SECONDS = 5


class Health:
    """Healthy from a success until the third failure in a row. A receiver that has never answered is not.

    Times are monotonic.
    """

    def __init__(self) -> None:
        self.has_breaker = False
        self.failures_in_a_row = 0
        self._has_succeeded = False
        self._recovered_at = -math.inf
        self._successes = 0  # since then

    def restore(self, failures_in_a_row: int, has_succeeded: bool) -> None:
        self.failures_in_a_row, self._has_succeeded = failures_in_a_row, has_succeeded

    @property
    def is_healthy(self) -> bool:
        return self._has_succeeded and self.failures_in_a_row < FAILURES_IN_A_ROW

    @property
    def is_open(self) -> bool:
        """Whether the breaker is, so that only a probe may go."""
        return self.has_breaker and self.failures_in_a_row >= FAILURES_IN_A_ROW

    def record(self, attempt: Attempt, now: float) -> None:
        if not attempt.error:
            if self.is_open:
                self._recovered_at, self._successes = now, 0
            self.failures_in_a_row, self._has_succeeded = 0, True
            self._successes += 1
        elif self.has_breaker and attempt.status == _GONE:
            self.failures_in_a_row = FAILURES_IN_A_ROW
        elif not (self.has_breaker and attempt.blames_event):
            self.failures_in_a_row += 1

    def is_steady(self, now: float) -> bool:
        """Whether the last request succeeded, and no outage has just ended."""
        return not self.failures_in_a_row and now - self._recovered_at >= _RAMP_SECONDS

    def rate_per_second(self, now: float) -> float | None:
        """The limit while a backlog begins to drain, so that it does not knock the receiver over again."""
        seconds = now - self._recovered_at
        return _FIRST_RATE * 2 ** (seconds / _DOUBLING_SECONDS) if seconds < _RAMP_SECONDS else None

    def max_in_flight(self, setting: int) -> int:
        """The same for a slow receiver, which a rate does not protect: each success allows one more."""
        if self.is_open:
            return 1
        return setting if self._recovered_at == -math.inf else min(setting, 1 + self._successes)
