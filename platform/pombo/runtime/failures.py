"""Counting and logging failures, by the kinds of `pombo.errors`."""

import logging
import time

from prometheus_client import Counter

from pombo.errors import MisconfiguredError, UnavailableError

log = logging.getLogger(__name__)

_WARN_EVERY_SECONDS = 10
_next_warning_at: dict[str, float] = {}

_FAILURES = Counter("pombo_errors", "Failures inside Pombo, by what must happen next.", ["kind"])
for _kind in ("away", "busy", "misconfigured", "poison", "bug"):
    _FAILURES.labels(_kind)  # a series that begins at 1 shows no increase


def count(kind: str) -> None:
    _FAILURES.labels(kind).inc()


def warn_throttled(error: UnavailableError) -> None:
    """Log why work waits, but not once for each piece of it."""
    count(error.kind)
    if time.monotonic() >= _next_warning_at.get(error.message, 0):
        _next_warning_at[error.message] = time.monotonic() + _WARN_EVERY_SECONDS
        if isinstance(error, MisconfiguredError):
            log.error("work is waiting: %s", error.message, exc_info=error)
        else:
            log.warning("work is waiting: %s", error.message)
