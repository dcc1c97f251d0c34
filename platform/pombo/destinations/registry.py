"""The kinds of destination that a process can push to."""

from typing import Any

from pombo.destinations.interface import Destination, DestinationKind, Endpoint
from pombo.destinations.webhook.sender import Webhooks
from pombo.settings import Settings


class Destinations:
    def __init__(self, settings: Settings) -> None:
        kinds: list[DestinationKind] = [Webhooks(settings)]
        self._by_mode = {kind.spec.__struct_config__.tag: kind for kind in kinds}

    async def check(self, mode: str, fields: dict[str, Any]) -> None:
        """May wait for the network, so call it before any lock is held. A mode that is not pushed passes."""
        if kind := self._by_mode.get(mode):
            await kind.check(fields)

    def open(self, endpoint: Endpoint) -> Destination:
        return self._by_mode[endpoint.delivery.__struct_config__.tag].open(endpoint)
