"""Says on `deliveries` and `retries` what is due. Wake-ups make delivery prompt; the sweep makes it certain."""

import asyncio

from pombo.errors import UnavailableError
from pombo.kafka import topics
from pombo.kafka.producer import Producer
from pombo.kafka.records import Wakeup, encode_record
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import wait_until_set
from pombo.store.writer import Queued

_LINGER_SECONDS = 1


class Wakeups:
    """Also the `Handoff` to a worker in another process."""

    def __init__(self, producer: Producer) -> None:
        self._producer = producer
        self._due: dict[str, dict[str, float | None]] = {}
        self._any = asyncio.Event()
        self._urgent = asyncio.Event()

    def offer(self, subscription: str, count: int) -> None:
        return None

    def take(self, queued: Queued, asked_at: float) -> bool:
        self.queued(queued.subscription)
        self._urgent.set()
        return True

    def queued(self, subscription: str) -> None:
        """For a worker that has been woken directly, so this may wait to be merged with later ones."""
        self._due.setdefault(topics.DELIVERIES, {})[subscription] = None
        self._any.set()

    def retry(self, subscription: str, at: float) -> None:
        retries = self._due.setdefault(topics.RETRIES, {})
        retries[subscription] = min(at, retries.get(subscription) or at)
        self._any.set()

    async def run(self) -> None:
        while True:
            await self._any.wait()
            await wait_until_set(self._urgent, _LINGER_SECONDS)
            due, self._due = self._due, {}
            self._any.clear()
            self._urgent.clear()
            try:
                for topic, times in due.items():
                    records = ((id.encode(), encode_record(Wakeup(id, at))) for id, at in times.items())
                    await self._producer.send_many(topic, [(key, value, []) for key, value in records])
            except UnavailableError as error:
                warn_throttled(error)
