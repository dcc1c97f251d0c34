"""The public name of `pombo.sources.providers.interface`."""

from pombo.sources.providers.interface import (
    Arrival,
    Document,
    GreetingProvider,
    Message,
    Pairing,
    Provider,
    Secrets,
    Translation,
)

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
