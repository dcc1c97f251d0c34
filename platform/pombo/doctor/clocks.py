"""This host's clock against a server's."""

import time
from collections.abc import Awaitable, Callable

from pombo.doctor.report import Check

_WARNING_SECONDS = 1
_ERROR_SECONDS = 60
_SAMPLES = 3


async def compare(check: Check, server: str, ask: Callable[[], Awaitable[float | None]]) -> bool:
    """Returns false if the server does not tell its time."""
    samples = []
    for _ in range(_SAMPLES):
        asked_at = time.time()
        if (theirs := await ask()) is None:
            return False
        doubt_seconds = (time.time() - asked_at) / 2
        samples.append((doubt_seconds, asked_at + doubt_seconds - theirs))
    doubt_seconds, ahead_seconds = min(samples)
    if (least_seconds := abs(ahead_seconds) - doubt_seconds) < _WARNING_SECONDS:
        check.ok(f"this host is within {abs(ahead_seconds) + doubt_seconds + 0.001:.3f} s of {server}")
    else:
        check.add(
            "warning" if least_seconds < _ERROR_SECONDS else "error",
            f"this host is {abs(ahead_seconds):.1f} s {'ahead of' if ahead_seconds > 0 else 'behind'} {server}; "
            "synchronise both with NTP",
        )
    return True
