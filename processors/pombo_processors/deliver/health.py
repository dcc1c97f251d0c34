"""Whether a subscription's receiver is known to work."""

_TOLERATED_FAILURES = 2  # in a row


class Health:
    """Healthy from a success until the third failure in a row. A receiver that has not been tried is not."""

    def __init__(self) -> None:
        self.is_healthy = False
        self.failures_in_a_row = 0

    def record(self, succeeded: bool) -> None:
        self.failures_in_a_row = 0 if succeeded else self.failures_in_a_row + 1
        self.is_healthy = succeeded or (self.is_healthy and self.failures_in_a_row <= _TOLERATED_FAILURES)
