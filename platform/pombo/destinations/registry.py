"""The kinds of destination that a process can push to."""

from typing import Any

from pombo.destinations.interface import Destination, DestinationKind, Endpoint
from pombo.destinations.webhook.sender import Webhooks
from pombo.queue.messages import Attempt, Message
from pombo.settings import Settings


class Destinations:
    def __init__(self, settings: Settings) -> None:
        kinds: list[DestinationKind] = [Webhooks(settings)]
        self._by_mode = {kind.spec.__struct_config__.tag: kind for kind in kinds}

    async def check(self, mode: str, fields: dict[str, Any], customer: str | None = None) -> None:
        """May wait for the network, so call it before any lock is held. A mode that is not pushed passes."""
        if kind := self._by_mode.get(mode):
            await kind.check(fields, customer)

    def _kind(self, endpoint: Endpoint) -> DestinationKind:
        return self._by_mode[endpoint.delivery.__struct_config__.tag]

    def open(self, endpoint: Endpoint) -> Destination:
        return self._kind(endpoint).open(endpoint)

    async def send_one(self, endpoint: Endpoint, message: Message) -> Attempt:
        return await self._kind(endpoint).send_one(endpoint, message)

    def close_idle(self) -> None:
        for kind in self._by_mode.values():
            kind.close_idle()
