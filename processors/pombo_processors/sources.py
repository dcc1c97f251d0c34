"""The sources stage: the requests that the gateways accepted go on to `intake`, but for resends."""

from functools import partial

from prometheus_client import Counter

from pombo.errors import PoisonError
from pombo.kafka.records import EventBatch, Record, decode_record
from pombo.publish.batcher import send_batch
from pombo.runtime import turns
from pombo.runtime.tasks import retry_forever
from pombo.sources import receipts
from pombo.sources.requests import RequestBatch
from pombo_processors.consumer.stage import Services, Stage

_REQUESTS = Counter(
    "pombo_source_requests", "Verified requests of sources, by what became of them.", ["outcome"]
)


class SourcesStage(Stage):
    name = "sources"
    keys_apart = True  # a record's key is its workspace

    def __init__(self, services: Services) -> None:
        self._services = services
        self._accepted, self._duplicate = _REQUESTS.labels("accepted"), _REQUESTS.labels("duplicate")

    async def apply(self, records: list[Record]) -> None:
        batches = []
        for record in records:
            try:
                batch = decode_record(record.value, RequestBatch)
                if batch.workspace.encode() != record.key:
                    raise PoisonError("the record's key is not its workspace")
                batches.append((record, batch))
            except PoisonError as error:
                await self._services.set_aside(record, error)
        if batches:
            await self._pass_on(batches[0][1].workspace, batches)

    async def _pass_on(self, workspace: str, batches: list[tuple[Record, RequestBatch]]) -> None:
        turns.workspace.set(workspace)
        db = self._services.db
        try:
            events = await retry_forever(partial(receipts.without_resends, db, workspace, batches))
            if reports := [report for _, batch in batches for report in batch.refusals]:
                await retry_forever(partial(receipts.count_refusals, db, reports))
        except PoisonError as error:
            if len(batches) == 1:
                await self._services.set_aside(batches[0][0], error)
            else:
                for one in batches:
                    await self._pass_on(workspace, [one])
            return
        if events:
            await retry_forever(partial(send_batch, self._services.producer, EventBatch(workspace, events)))
        self._accepted.inc(len(events))
        self._duplicate.inc(sum(len(batch.accepted) for _, batch in batches) - len(events))
