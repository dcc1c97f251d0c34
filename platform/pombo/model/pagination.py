"""What paged lists share: the limit, and a range of time."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec

from pombo.model import times, validation
from pombo.model.ids import ULID_PATTERN

Limit = Annotated[int, msgspec.Meta(ge=1, le=100)]
CURSOR_RULE = "the next_cursor of an earlier page"
UlidCursor = Annotated[str, validation.text(ULID_PATTERN, CURSOR_RULE)]

_EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = datetime(9000, 1, 1, tzinfo=UTC)


def _bound(name: str, text: str | None, default: datetime) -> datetime:
    try:
        return default if text is None else min(max(times.parse_time(text), _EARLIEST), _LATEST)
    except ValueError as error:
        raise ValueError(f"{name} {error}; in a URL, write + as %2B") from None


class Span(validation.Strict):
    """`since` is inclusive and `until` exclusive."""

    since: validation.Time | None = None
    until: validation.Time | None = None

    def __post_init__(self) -> None:
        start, end = self.bounds()
        if start > end:
            raise ValueError("since must not be later than until")

    def bounds(self) -> tuple[datetime, datetime]:
        return _bound("since", self.since, _EARLIEST), _bound("until", self.until, _LATEST)
