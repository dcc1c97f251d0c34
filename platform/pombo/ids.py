"""ULIDs, and the times inside them. Tables and frames hold the bare ULID; users see it behind a prefix."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from ulid import ULID

from pombo.errors import PomboError

_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_PAIRS = [first + second for first in _ALPHABET for second in _ALPHABET]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)

ULID_PATTERN = "[0-7][0-9A-HJKMNP-TV-Z]{25}"
is_ulid = re.compile(ULID_PATTERN).fullmatch
_is_event_id = re.compile("evt_" + ULID_PATTERN).fullmatch


class _Mint:
    """Ascending ULIDs for a whole call at the price of one: 60 random bits, a call's number, an event's."""

    def __init__(self) -> None:
        self._stem = ""
        self._call = 0

    def __call__(self, count: int) -> list[str]:
        fresh = str(ULID())
        if fresh[:10] == self._stem[:10] and self._call + 1 < len(_PAIRS):
            self._call += 1
        else:
            self._stem, self._call = fresh[:22], 0
        stem = self._stem + _PAIRS[self._call]
        return [stem + pair for pair in _PAIRS[:count]]


mint = _Mint()


def new_id(prefix: str) -> str:
    return f"{prefix}_{ULID()}"


def ulid_of(event_id: str) -> str | None:
    """The ULID of an `evt_…` id, if it is one."""
    return event_id[4:] if _is_event_id(event_id) else None


def parse_event_id(event_id: str) -> str:
    """Raises `invalid_id`."""
    if not _is_event_id(event_id):
        raise PomboError("invalid_id", f"{event_id[:40]!a} is not an event id: send evt_ and a ULID")
    return event_id[4:]


@lru_cache(maxsize=4096)
def _milliseconds(prefix: str) -> int:
    return ULID.from_str(prefix + "0" * 16).milliseconds


def milliseconds_of(ulid: str) -> int:
    return _milliseconds(ulid[:10])


def time_of(ulid: str) -> datetime:
    return _EPOCH + milliseconds_of(ulid) * _MILLISECOND


def floor_at(moment: datetime) -> str:
    """Sorts before the ids of this moment and later, and after the earlier ones."""
    milliseconds = max(0, -((_EPOCH - moment) // _MILLISECOND))
    return str(ULID.from_int(milliseconds << 80))[:10]
