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
        self._due: dict[str, dict[str, Wakeup]] = {}
        self._any = asyncio.Event()
        self._urgent = asyncio.Event()

    def offer(self, subscription: str, count: int) -> None:
        return None

    def take(self, queued: Queued, asked_at: float) -> bool:
        self.queued(queued.subscription, queued.customers_of)
        self._urgent.set()
        return True

    def queued(self, subscription: str, workspace: str | None = None) -> None:
        """For a worker that has been woken directly, so this may wait to be merged with later ones."""
        self._due.setdefault(topics.DELIVERIES, {})[subscription] = Wakeup(subscription, None, workspace)
        self._any.set()

    def retry(self, subscription: str, at: float, workspace: str | None = None) -> None:
        retries = self._due.setdefault(topics.RETRIES, {})
        earlier = retries.get(subscription)
        retries[subscription] = Wakeup(subscription, min(at, (earlier and earlier.at) or at), workspace)
        self._any.set()

    async def run(self) -> None:
        while True:
            await self._any.wait()
            await wait_until_set(self._urgent, _LINGER_SECONDS)
            due, self._due = self._due, {}
            self._any.clear()
            self._urgent.clear()
            try:
                for topic, wakeups in due.items():
                    await self._producer.send_many(
                        topic, [(id.encode(), encode_record(each), []) for id, each in wakeups.items()]
                    )
            except UnavailableError as error:
                warn_throttled(error)
