"""Finds a partition that has records which a running consumer does not hand over."""

from pombo.kafka.offsets import Offsets

_MAX_LOST_TURNS = 150  # checks, so about five minutes


class Watchdog:
    """Compares each check of one assignment with the last. It does no I/O, and reads no clock.

    The Kafka client hands over all that it has fetched of one partition before it turns to the next. So a
    partition that stands still is not stuck while another is working through a backlog.
    """

    def __init__(self) -> None:
        self._positions: Offsets = {}
        self._ends: Offsets = {}
        self._behind: set[tuple[str, int]] = set()
        self._lost_turns: dict[tuple[str, int], int] = {}
        self._suspects: set[tuple[str, int]] = set()

    def check(self, positions: Offsets, ends: Offsets, *, stage_was_full: bool) -> Offsets:
        """The stuck partitions, with their positions: the offsets that must be handed over next."""
        moved = {place for place, at in positions.items() if at != self._positions.get(place, at)}
        behind = {place for place, at in positions.items() if at < self._ends.get(place, at)}
        still = behind - moved
        self._lost_turns = {place: self._lost_turns.get(place, 0) + bool(moved) for place in still}
        if stage_was_full or moved & (behind | self._behind):
            stuck = {place for place in still if self._lost_turns[place] > _MAX_LOST_TURNS}
            self._suspects = set()
        else:
            # A backlog may have ended just before this check, so then the next one decides.
            stuck = still & self._suspects if moved else still
            self._suspects = still
        self._positions, self._ends, self._behind = dict(positions), ends, behind
        return {place: positions[place] for place in stuck}
