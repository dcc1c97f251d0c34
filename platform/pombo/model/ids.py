"""ULIDs, and the times inside them. Tables and topics hold the bare ULID; users see it behind a prefix."""

import re
import secrets
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from ulid import ULID

from pombo.errors import PomboError

_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
_PAIRS = [first + second for first in _ALPHABET for second in _ALPHABET]
_TO_BASE_32 = str.maketrans(_ALPHABET, "0123456789abcdefghijklmnopqrstuv")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)

ULID_PATTERN = "[0-7][0-9A-HJKMNP-TV-Z]{25}"
is_ulid = re.compile(ULID_PATTERN).fullmatch
_is_event_id = re.compile("evt_" + ULID_PATTERN).fullmatch


def are_ulids(texts: list[str]) -> bool:
    """`is_ulid` for many at once, in a fraction of the time."""
    strays = "".join(texts).encode(errors="replace").translate(None, _ALPHABET.encode())
    return not strays and set(map(len, texts)) <= {26} and max(texts, default="") < "8"


class _Mint:
    """Ascending ULIDs: the time, 60 random bits, a call's number within the millisecond, and an event's.

    python-ulid is slow for a busy API, so it is asked once every 1,024 ms.
    """

    def __init__(self) -> None:
        self._seed = ""
        self._at_ms = self._call = 0

    def __call__(self, count: int) -> list[str]:
        return self.at(time.time_ns() // 1_000_000, count)

    def at(self, now_ms: int, count: int) -> list[str]:
        self._call = self._call + 1 if now_ms == self._at_ms else 0
        if now_ms >> 10 != self._at_ms >> 10 or now_ms < self._at_ms or self._call == len(_PAIRS):
            self._seed, self._call = str(ULID.from_int(now_ms << 80 | secrets.randbits(80))), 0
        self._at_ms = now_ms
        stem = f"{self._seed[:8]}{_PAIRS[now_ms & 1023]}{self._seed[10:22]}{_PAIRS[self._call]}"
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
    return int(prefix.translate(_TO_BASE_32), 32)


def milliseconds_of(ulid: str) -> int:
    return _milliseconds(ulid[:10])


def time_of(ulid: str) -> datetime:
    return _EPOCH + milliseconds_of(ulid) * _MILLISECOND


def floor_at(moment: datetime) -> str:
    """Sorts before the ids of this moment and later, and after the earlier ones."""
    milliseconds = max(0, -((_EPOCH - moment) // _MILLISECOND))
    return str(ULID.from_int(milliseconds << 80))[:10]
