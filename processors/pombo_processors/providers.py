"""The providers stage: the gateway's records become events, channel states and messages."""

from functools import partial

from prometheus_client import Counter

from pombo.errors import UnreadableError
from pombo.kafka import quarantine
from pombo.kafka.records import Record
from pombo.runtime.tasks import persist
from pombo.sources import dedupe as receipts
from pombo.sources import ingest as arrivals
from pombo.sources import providers
from pombo.sources.ingest import ProviderEvent
from pombo_processors.consumer.stage import Services, Stage

_EVENTS_IN_TRANSACTION = 200
_SET_ASIDE = "set_aside"

_EVENTS = Counter(
    "pombo_provider_events", "Provider events, by what became of them.", ["provider", "outcome"]
)


class ProvidersStage(Stage):
    name = "providers"

    def __init__(self, services: Services) -> None:
        self._db = services.db
        self._producer = services.producer
        for provider in providers.BY_NAME:
            for outcome in (*receipts.OUTCOMES, _SET_ASIDE):
                _EVENTS.labels(provider, outcome)

    async def apply(self, records: list[Record]) -> None:
        readable = []
        for record in records:
            try:
                readable.append((record, arrivals.read(record)))
            except UnreadableError as error:
                await self._set_aside(record, error)
        for start in range(0, len(readable), _EVENTS_IN_TRANSACTION):
            await self._apply(readable[start : start + _EVENTS_IN_TRANSACTION])

    async def _apply(self, batch: list[tuple[Record, ProviderEvent]]) -> None:
        """Commit the events, produce their content, and mark that. After a crash, what lacks the mark goes again."""
        try:
            applied = await persist(partial(receipts.apply, self._db, [event for _, event in batch]))
        except UnreadableError as error:
            if len(batch) == 1:
                await self._set_aside(batch[0][0], error)
            else:
                for one in batch:
                    await self._apply([one])
            return
        if owed := [receipt for receipt in applied if receipt.message_unsent]:
            await persist(partial(receipts.send_messages, self._producer, owed))
            await persist(partial(receipts.mark_sent, self._db, owed))
        for receipt in applied:
            _EVENTS.labels(receipt.event.provider, receipt.outcome).inc()

    async def _set_aside(self, record: Record, error: UnreadableError) -> None:
        await persist(partial(quarantine.put, self._producer, record, str(error)))
        _EVENTS.labels(arrivals.provider_of(record.topic).name, _SET_ASIDE).inc()
