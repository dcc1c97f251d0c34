"""The public name of `pombo.sources.providers.interface`."""

from pombo.sources.providers.interface import (
    Document,
    GreetingProvider,
    Message,
    Pairing,
    Provider,
    Secrets,
    Translation,
)
from pombo.sources.providers.interface import InboundRequest as Arrival

__all__ = [
    "Arrival",
    "Document",
    "GreetingProvider",
    "Message",
    "Pairing",
    "Provider",
    "Secrets",
    "Translation",
]
