"""What a rewritten filter calls in Python. An exception here is a failure of that call in CEL.

Python's times stop at microseconds, so a time whose nanoseconds matter crosses over as text.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache, lru_cache, partial
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import re2

_REGEX_BYTES = 128 * 1024
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)
_OFFSET = re.compile(r"([+-]?)([0-9]{2}):([0-5][0-9])")
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_DURATION_PART = re.compile(r"([0-9]++\.?+[0-9]*+|\.[0-9]++)(ns|us|ms|s|m|h)")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_DURATION_PART.pattern})+)")
_MAX_DURATION_LENGTH = 128  # of its text, which may come from the event


@lru_cache(maxsize=1024)
def regex(pattern: str) -> Any:
    options = re2.Options()
    options.max_mem, options.never_capture, options.log_errors = _REGEX_BYTES, True, False
    return re2.compile(pattern.encode(), options)


@cache
def _zone_names() -> set[str]:
    return available_timezones() - {"localtime"}  # which is the host's own


@lru_cache(maxsize=1024)
def time_zone(name: str) -> tzinfo:
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3]))
        return timezone(-offset if match[1] == "-" else offset)
    if name not in _zone_names():
        raise ValueError("not a time zone")
    return ZoneInfo(name)


@lru_cache(maxsize=1024)
def exact_duration(text: str) -> str:
    """The same duration in whole hours and nanoseconds, which the library's floats hold without rounding."""
    if len(text) > _MAX_DURATION_LENGTH or not _DURATION.fullmatch(text):
        raise ValueError("not a duration")
    size = sum(int(Decimal(number) * _NANOSECONDS[unit]) for number, unit in _DURATION_PART.findall(text))
    sign = "-" if text[0] == "-" else ""
    if size >= 2**63 + len(sign):
        raise ValueError("the duration is out of range")
    hours, rest = divmod(size, _NANOSECONDS["h"])
    return f"{sign}{hours}h{rest}ns"


@lru_cache(maxsize=1024)
def _duration_text(after_epoch: str) -> str:
    """Takes the time that lies the duration after the epoch."""
    whole, _, fraction = after_epoch.removesuffix("+00:00").partition(".")
    seconds = _unix_seconds(datetime.fromisoformat(whole + "Z")) + Decimal(f"0.{fraction}")
    return f"{seconds.normalize():f}s"


def _unix_seconds(time: datetime) -> int:
    return (time - _EPOCH) // _SECOND


def _in_zone(time: datetime, name: str) -> datetime:
    """With a fixed offset, by which the library then reads the time's parts."""
    return time.astimezone(timezone(time.astimezone(time_zone(name)).utcoffset() or timedelta()))


def _search(text: str, pattern: str) -> bool:
    return regex(pattern).search(text.encode()) is not None


def _keep(kept: list[Any], value: Any) -> bool:
    kept.append(value)
    return True


def _fold(kept: list[Any], name: str, _: bool) -> Any:
    """A loop's result, from what it kept for each element; None stands for an element on which it failed."""
    values = kept.copy()
    kept.clear()
    if name in ("exists", "all") and (decisive := name == "exists") in values:
        return decisive
    if None in values:
        raise ValueError("the loop failed on an element")
    if name in ("map", "filter"):
        return [item for items in values for item in items]
    return values.count(True) == 1 if name == "exists_one" else name == "all"


def by_name(kept: list[Any]) -> dict[str, Callable[..., Any]]:
    """`kept` holds the values of the loop that is running."""
    return {
        "keep": partial(_keep, kept),
        "fold": partial(_fold, kept),
        "search": _search,
        "length": len,
        "decode": bytes.decode,
        "exact_duration": exact_duration,
        "duration_text": _duration_text,
        "timestamp_text": lambda text: text.replace("+00:00", "Z"),
        "unix_seconds": _unix_seconds,
        "from_unix_seconds": lambda seconds: _EPOCH + seconds * _SECOND,
        "in_zone": _in_zone,
    }
