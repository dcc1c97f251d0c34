"""The providers stage: the gateway's records become events, channel states and messages."""

from functools import partial

from prometheus_client import Counter

from pombo.errors import PoisonError
from pombo.kafka.records import Record
from pombo.runtime.tasks import retry_forever
from pombo.sources import dedupe, ingest, providers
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
        self._services = services
        self._db = services.db
        self._producer = services.producer
        for provider in providers.BY_NAME:
            for outcome in (*dedupe.OUTCOMES, _SET_ASIDE):
                _EVENTS.labels(provider, outcome)

    async def apply(self, records: list[Record]) -> None:
        readable = []
        for record in records:
            try:
                readable.append((record, ingest.read(record)))
            except PoisonError as error:
                await self._set_aside(record, error)
        for start in range(0, len(readable), _EVENTS_IN_TRANSACTION):
            await self._apply(readable[start : start + _EVENTS_IN_TRANSACTION])

    async def _apply(self, batch: list[tuple[Record, ProviderEvent]]) -> None:
        """Commit the events, produce their content, and mark that. After a crash, what lacks the mark goes again."""
        try:
            applied = await retry_forever(partial(dedupe.apply, self._db, [event for _, event in batch]))
        except PoisonError as error:
            if len(batch) == 1:
                await self._set_aside(batch[0][0], error)
            else:
                for one in batch:
                    await self._apply([one])
            return
        if owed := [each for each in applied if each.message_unsent]:
            await retry_forever(partial(dedupe.send_messages, self._producer, owed))
            await retry_forever(partial(dedupe.mark_sent, self._db, owed))
        for each in applied:
            _EVENTS.labels(each.event.provider, each.outcome).inc()

    async def _set_aside(self, record: Record, error: PoisonError) -> None:
        await self._services.set_aside(record, error)
        _EVENTS.labels(ingest.provider_of(record.topic).name, _SET_ASIDE).inc()
