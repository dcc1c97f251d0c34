"""What a stage is, and what it may use."""

from dataclasses import dataclass
from functools import partial

from pombo.errors import PoisonError
from pombo.kafka import quarantine
from pombo.kafka.offsets import ConsumerOffsets
from pombo.kafka.producer import Producer
from pombo.kafka.records import Record
from pombo.postgres.pool import Database
from pombo.runtime import failures
from pombo.runtime.tasks import retry_forever
from pombo.settings import Settings


@dataclass(frozen=True)
class Services:
    settings: Settings
    db: Database
    producer: Producer
    consumer_offsets: ConsumerOffsets

    async def set_aside(self, record: Record, error: PoisonError) -> None:
        """What every stage does with poison, so that it blocks nothing."""
        await retry_forever(partial(quarantine.put, self.producer, record, str(error)))
        failures.count("poison")


class Stage:
    """Handles the records of its topics, in order and at least once.

    `apply` and `flush` are called again for as long as they raise `UnavailableError`; any other error ends the
    process. A record counts as finished after the first `flush` that began once it was applied.
    """

    name: str
    # If true, each call of `apply` has records of one key, and calls for different keys run side by side.
    keys_apart = False

    async def apply(self, records: list[Record]) -> None:
        raise NotImplementedError

    async def flush(self) -> None:
        """Work that can be done for many batches at once, while later ones are applied."""

    def assigned(self, partitions: set[tuple[str, int]]) -> None:
        """This process now owns exactly these partitions."""
