"""How many test requests one API process sends: enough for anyone who checks an endpoint, too few to flood one."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from cachetools import LRUCache

from pombo.errors import PomboError

_MAX_BUCKETS = 50_000


class _Limit(NamedTuple):
    whose: str
    in_a_row: int
    per_minute: int
    at_once: int


_SUBSCRIPTION = _Limit("a subscription", 10, 30, 10)
_CUSTOMER = _Limit("a customer", 30, 60, 10)
_CUSTOMERS = _Limit("the workspace's customers together", 300, 1200, 200)
_KEYS = _Limit("the workspace's keys together", 100, 300, 50)
_PROCESS_AT_ONCE = 500


class TrialLimits:
    """Token buckets. A workspace's keys and its customers have one each, so that neither can use up the other's."""

    def __init__(self) -> None:
        self._buckets: LRUCache[tuple[_Limit, str], tuple[float, float]] = LRUCache(_MAX_BUCKETS)
        self._under_way: Counter[tuple[_Limit, str]] = Counter()
        self._free = _PROCESS_AT_ONCE

    def _tokens(self, bucket: tuple[_Limit, str], now: float) -> float:
        """Raises `rate_limited` unless there is one."""
        limit = bucket[0]
        tokens, filled_at = self._buckets.get(bucket, (limit.in_a_row, now))
        tokens = min(tokens + (now - filled_at) * limit.per_minute / 60, limit.in_a_row)
        if tokens < 1:
            raise PomboError(
                "rate_limited",
                f"{limit.whose} may have {limit.in_a_row} tests in a row, and then {limit.per_minute} a minute: wait",
                retry_after_seconds=(1 - tokens) * 60 / limit.per_minute,
            )
        return tokens

    def _check_room(self, buckets: list[tuple[_Limit, str]]) -> None:
        """From the widest inwards: each may take a place only while it holds fewer than remain free around it."""
        free = self._free
        for bucket in buckets:
            held, most = self._under_way[bucket], bucket[0].at_once
            if held >= min(most, free):
                raise PomboError(
                    "rate_limited", "too many tests are waiting for their answers: let them end first"
                )
            if bucket[0] is _CUSTOMERS:
                free = min(free, most - held)

    @contextmanager
    def admit(self, workspace: str, customer: str | None, subscription: str) -> Iterator[None]:
        """`customer` is the one whose token asks. Raises `rate_limited`, and then the test does not count."""
        callers = (
            [(_CUSTOMERS, workspace), (_CUSTOMER, f"{workspace}/{customer}")]
            if customer
            else [(_KEYS, workspace)]
        )
        buckets, now = [*callers, (_SUBSCRIPTION, subscription)], time.monotonic()
        left = {bucket: (self._tokens(bucket, now) - 1, now) for bucket in reversed(buckets)}
        self._check_room(buckets)
        self._buckets.update(left)
        self._under_way.update(buckets)
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1
            self._under_way -= Counter(buckets)
