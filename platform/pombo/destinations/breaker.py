"""A breaker keeps a failing receiver's deliveries from using up their attempts. `queue/health.sql` has its rules."""

from typing import Annotated

import msgspec
from msgspec import Meta

from pombo.model.validation import Part

# Two failures use attempts before the third makes a subscription failing.
MIN_ATTEMPTS = 3
_FIVE_DAYS = 5 * 86_400


class Breaker(msgspec.Struct, kw_only=True):
    pause_after_seconds: float = _FIVE_DAYS


class NewBreaker(Part):
    """While the receiver is failing, send only probes, which use no attempt. Pause if that lasts this long."""

    pause_after_seconds: Annotated[float, Meta(ge=1, le=1e9)] = _FIVE_DAYS
