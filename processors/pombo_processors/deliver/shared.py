"""What the workers of one processor share."""

import asyncio
from dataclasses import dataclass, field
from functools import partial
from typing import Literal
from weakref import WeakValueDictionary

from pombo.destinations.registry import Destinations
from pombo.postgres.pool import Database
from pombo.subscriptions.cipher import Cipher
from pombo_processors.deliver.scheduler import NewestFirst, RoundRobin
from pombo_processors.deliver.sockets import Sockets
from pombo_processors.wakeups import Wakeups

BULK = 100  # deliveries


@dataclass
class Shared:
    db: Database
    cipher: Cipher
    destinations: Destinations
    wakeups: Wakeups
    sockets: Sockets
    free_batch_bytes: int = 32 * 1024 * 1024  # for the events of batched requests that are under way
    # For the workers that are not healthy: their turns to lease, and their share of the database's pool.
    turns: RoundRobin = field(default_factory=RoundRobin)
    leasing: NewestFirst = field(default_factory=partial(NewestFirst, 2))
    settling: asyncio.Semaphore = field(default_factory=partial(asyncio.Semaphore, 2))
    _bulk: WeakValueDictionary[tuple[str, str], asyncio.Lock] = field(default_factory=WeakValueDictionary)

    def bulk_turn(self, workspace: str, work: Literal["lease", "settle"]) -> asyncio.Lock:
        """For a statement of many deliveries. A workspace's share of the pool would fill every core with those."""
        return self._bulk.setdefault((workspace, work), asyncio.Lock())
