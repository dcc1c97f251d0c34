"""Which partitions of `deliveries` a processor sends for, when Kafka can no longer tell it.

It keeps its partitions while Kafka is out of reach, so that webhooks go on through an outage. But if it alone is cut
off, Kafka gives them to another, and each would send at the subscriptions' full rate. So processors also tell each other
through Postgres, and the older claim gives way for as long as the newer is heard. This does no I/O; times are monotonic.
"""

import secrets

_HEARD_SECONDS = 3  # a claim is told each second
_TELL_SECONDS = 15  # longer than a listener takes to notice a dead connection, and to make another


class Claims:
    def __init__(self) -> None:
        self._id = secrets.token_hex(8)
        self._assigned: set[int] = set()
        self._assigned_at = self._tell_until = 0.0
        self._taken_until: dict[int, float] = {}

    def assign(self, partitions: set[int], now: float) -> None:
        self._assigned, self._assigned_at, self._taken_until = partitions, now, {}
        self.doubt(now)

    def doubt(self, now: float) -> None:
        """Another processor may have these partitions too. While nothing suggests that, nothing is told."""
        self._tell_until = now + _TELL_SECONDS

    def to_tell(self, now: float) -> str | None:
        """It gives the claim's age and not its time, since hosts' clocks differ."""
        if not self._assigned or now > self._tell_until:
            return None
        return f"{self._id} {now - self._assigned_at:.3f} {sum(1 << each for each in self._assigned):x}"

    def hear(self, claim: str, now: float) -> None:
        teller, age_seconds, bits = claim.split()[:3]
        contested = {each for each in self._assigned if int(bits, 16) >> each & 1}
        if contested and teller != self._id:
            self.doubt(now)
            if now - float(age_seconds) > self._assigned_at:
                self._taken_until |= dict.fromkeys(contested, now + _HEARD_SECONDS)

    def owned(self, now: float) -> set[int]:
        return {each for each in self._assigned if self._taken_until.get(each, 0) <= now}
