"""When a failed delivery is tried again, and how often."""

from typing import Annotated

import msgspec
from msgspec import Meta

from pombo.model.validation import Part
from pombo.queue.messages import Attempt


class Backoff(msgspec.Struct, kw_only=True):
    max_attempts: int = 5
    initial_seconds: float = 10.0
    max_seconds: float = 600.0


MaxAttempts = Annotated[int, Meta(ge=1, le=100)]
_Backoff = Annotated[float, Meta(ge=0.1, le=86_400)]


class WebhookRetry(Part):
    max_attempts: MaxAttempts = 5
    initial_seconds: _Backoff = 10
    max_seconds: _Backoff = 600


def backoff_seconds(retry: Backoff, attempt: Attempt, jitter: float) -> float:
    """The wait after a failed attempt; `jitter` is from 0 to 1."""
    doubled = min(retry.initial_seconds * 2.0 ** min(attempt.message.count - 1, 100), retry.max_seconds)
    return max(doubled * (1 + jitter / 10), min(attempt.retry_after_seconds, retry.max_seconds))
