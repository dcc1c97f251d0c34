"""CEL filters over the envelope."""

from functools import lru_cache
from typing import Any

import cel
import msgspec

from pombo.errors import PomboError

MAX_BYTES = 1024


@lru_cache(maxsize=4096)
def _program(expression: str) -> Any:
    return cel.compile(expression)


def check(expression: str) -> None:
    """Raises `invalid_subscription`."""
    if len(expression.encode()) > MAX_BYTES:
        raise PomboError("invalid_subscription", f"filter must be at most {MAX_BYTES} bytes")
    try:
        _program(expression)
    except ValueError as error:
        raise PomboError("invalid_subscription", f"filter does not compile: {error}") from None


class Subject:
    """An envelope, parsed once for all the filters that look at it."""

    def __init__(self, envelope: bytes) -> None:
        self._context = {"event": msgspec.json.decode(envelope)}

    def passes(self, expression: str) -> bool:
        try:
            return _program(expression).execute(self._context) is True
        except Exception:
            return False
