"""A processor's requests under way, shared by workspace, then by customer, then by subscription."""

from collections import Counter
from typing import NamedTuple

MAX_OF_CUSTOMER = 128
# One in so many is out of reach of customers' receivers that have just failed, or never answered.
_RESERVED_SHARE = 8


class Owner(NamedTuple):
    workspace: str
    customer: str | None
    subscription: str


def share(free: int, held: int) -> int:
    """How many more one may take: another only while it holds fewer than remain free, so that none can take them all."""
    return max(0, (free - held + 1) // 2)


class Sockets:
    def __init__(self, count: int) -> None:
        self.free = count
        self._reserved = count // _RESERVED_SHARE
        self._held: Counter[tuple[str | None, ...]] = Counter()  # by each start of an `Owner`

    def held_by(self, owner: Owner) -> int:
        return self._held[owner]

    def free_in(self, workspace: str) -> int:
        return share(self.free, self._held[workspace,])

    def free_for(self, owner: Owner, *, has_failed: bool = False, is_untried: bool = False) -> int:
        """Those from which this subscription may take its share. An untried one may have one of the reserve."""
        free = self.free_in(owner.workspace)
        if owner.customer is None:
            return free
        if has_failed or is_untried:
            may_try = not has_failed and not self._held[owner]
            free = max(free - self._reserved, min(free, may_try))
        held = self._held[owner[:2]]
        return min(share(free, held), MAX_OF_CUSTOMER - held)

    def take(self, owner: Owner, count: int) -> None:
        self.free -= count
        for key in (owner[:1], owner[:2], owner):
            if held := self._held.get(key, 0) + count:
                self._held[key] = held
            else:
                self._held.pop(key, None)

    def give_back(self, owner: Owner, count: int) -> None:
        self.take(owner, -count)
