"""The faults' seeded order, and the timing of what follows them."""

import asyncio
import time
from random import Random

from tests.faults import machine
from tests.faults.history import Fault
from tests.faults.kinds import kafka, postgres, roles
from tests.faults.kinds.injection import Injection

KINDS = {**roles.KINDS, **kafka.KINDS, **postgres.KINDS}

_STALLED_SECONDS = 90
_SETTLE_SECONDS = 1
_MAX_STAGGER_SECONDS = 3
_MAX_AT_ONCE = 4


def possible():
    """The names of the faults for which this machine has what they need."""
    return tuple(name for name, kind in KINDS.items() if kind.needs in (None, *machine.has()))


def deal(random, names, count, overlap=0):
    """Rounds of faults that strike different parts. Each further one joins with the chance `overlap`.

    As from a deck: every fault comes once before any comes again, and a slow one only once.
    """
    deck, rounds = [], []
    while len(deck) < count:
        deck += random.sample(names, len(names))
        names = [name for name in names if not KINDS[name].is_slow] or names
    del deck[count:]
    while deck:
        rounds.append(round := [deck.pop(0)])
        while len(round) < _MAX_AT_ONCE and random.random() < overlap:
            struck = {part for name in round for part in KINDS[name].parts}
            if other := next((name for name in deck if not KINDS[name].parts & struck), None):
                deck.remove(other)
                round.append(other)
            else:
                break
    return rounds


class Round:
    """Faults that overlap, or one alone. Recovery is timed from the end of the last.

    In a hurry, any event shows that a consumer is served again, however long it has waited.
    """

    def __init__(self, names, cluster, workload, history, seed, *, is_hurried):
        self._names, self._cluster, self._workload, self._history = names, cluster, workload, history
        self._seed, self._is_hurried = seed, is_hurried
        self._sent_before = None
        self._all_ended = asyncio.Barrier(len(names))
        self._recovered = asyncio.Event()
        self.faults = []

    async def run(self):
        random = Random(self._seed)
        delays = [0, *(random.uniform(0, _MAX_STAGGER_SECONDS) for _ in self._names[1:])]
        await asyncio.gather(*map(self._inject, self._names, delays))
        is_graceful = all(KINDS[name].is_graceful for name in self._names)
        for fault in self.faults:
            fault.over, fault.graceful = time.monotonic(), is_graceful
        if is_graceful:  # so that what the next fault repeats is not laid to this one
            await asyncio.sleep(_SETTLE_SECONDS)

    async def _inject(self, name, delay_seconds):
        await asyncio.sleep(delay_seconds)
        fault = Fault(name, time.monotonic(), is_alone=len(self._names) == 1)
        self.faults.append(fault)
        self._history.faults.append(fault)
        injection = Injection(fault, self._cluster, self._history, Random(f"{self._seed} {name}"), self)
        await KINDS[name].inject(injection)
        if not self._recovered.is_set():
            await self.recovery()

    def strike(self):
        """Only events that are sent from now on show a recovery."""
        self._sent_before = 0 if self._is_hurried else len(self._history.sent)

    async def recovery(self):
        """Each fault calls this once it has ended."""
        if await self._all_ended.wait() == 0:
            await self._time_recovery()
            self._recovered.set()
        await self._recovered.wait()

    async def _time_recovery(self):
        """Recovered: every consumer gets events from after the last strike. Caught up: from after the end."""
        ended, recovered = time.monotonic(), None
        known = 0 if self._is_hurried else None
        catching_up = asyncio.create_task(self._workload.flowing(_STALLED_SECONDS, known))
        silent, self.slowest = await self._workload.flowing(_STALLED_SECONDS, self._sent_before)
        if not silent:
            recovered = time.monotonic()
        if silent := (await catching_up).silent:
            names = " and ".join(self._names)
            self._history.troubles.append(f"after {names}, nothing new reached {', '.join(silent)}")
        for fault in self.faults:
            fault.ended, fault.recovered, fault.caught_up = ended, recovered, time.monotonic()
