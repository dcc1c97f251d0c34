"""What a stage is, and what it may use."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from pombo.errors import UnavailableError
from pombo.kafka.aside import Record
from pombo.kafka.offsets import Progress
from pombo.kafka.producer import Producer
from pombo.postgres.pool import Database
from pombo.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")

_COMPLAIN_EVERY_SECONDS = 10
_complained_at: dict[str, float] = {}


@dataclass(frozen=True)
class Services:
    settings: Settings
    db: Database
    producer: Producer
    progress: Progress


class Stage:
    """Handles the records of its topics, in order and at least once.

    `apply` and `flush` are called again for as long as they raise `UnavailableError`; any other error ends the
    process. A record counts as finished after the first `flush` that began once it was applied.
    """

    name: str

    async def apply(self, records: list[Record]) -> None:
        raise NotImplementedError

    async def flush(self) -> None:
        """Work that can be done for many batches at once, while later ones are applied."""

    def assigned(self, partitions: set[tuple[str, int]]) -> None:
        """This process now owns exactly these partitions."""


def complain(error: UnavailableError) -> None:
    """Log an outage, but not once for each piece of work that waits for it."""
    if time.monotonic() >= _complained_at.get(error.message, 0):
        _complained_at[error.message] = time.monotonic() + _COMPLAIN_EVERY_SECONDS
        log.warning("work is waiting: %s", error.message)


async def persist(work: Callable[[], Awaitable[T]]) -> T:
    """Try until Kafka and Postgres let it through."""
    pause_seconds = 0.05
    while True:
        try:
            return await work()
        except UnavailableError as error:
            complain(error)
        await asyncio.sleep(pause_seconds)
        pause_seconds = min(pause_seconds * 2, 1)
