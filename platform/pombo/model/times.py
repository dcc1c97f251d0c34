"""RFC 3339 times, in and out."""

import re
from datetime import UTC, datetime

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d{1,12})?([Zz]|[+-]\d\d:\d\d)", re.ASCII)

RULE = "an RFC 3339 time with a zone, such as 2026-12-25T16:53:46Z"


def parse_time(text: str) -> datetime:
    """Raises `ValueError`."""
    if not _RFC_3339.fullmatch(text):
        raise ValueError(f"must be {RULE}")
    try:
        return datetime.fromisoformat(text.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"must be {RULE}") from None


def format_time(moment: datetime, timespec: str = "milliseconds") -> str:
    return moment.astimezone(UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def now() -> datetime:
    return datetime.now(UTC)
