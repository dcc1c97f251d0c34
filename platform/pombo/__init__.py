"""Pombo: publish an event once, and each interested party gets it at least once.

The names in `__all__` are the public Python API, with the types in `pombo.client`. Each loads on first use, so
that importing this costs little.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AsyncClient",
    "Client",
    "PomboError",
    "publish_event",
    "record_event",
    "stream_event",
    "verify_webhook",
    "verify_webhook_batch",
]

_MODULES = {
    "AsyncClient": "client.asynchronous",
    "Client": "client.blocking",
    "PomboError": "errors",
    "publish_event": "publish.outbox",
    "record_event": "publish.outbox",
    "stream_event": "publish.outbox",
    "verify_webhook": "client.webhooks",
    "verify_webhook_batch": "client.webhooks",
}

if TYPE_CHECKING:
    from pombo.client.asynchronous import AsyncClient
    from pombo.client.blocking import Client
    from pombo.client.webhooks import verify_webhook, verify_webhook_batch
    from pombo.errors import PomboError
    from pombo.publish.outbox import publish_event, record_event, stream_event
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'pombo' has no attribute {name!r}")
        return getattr(import_module(f"pombo.{_MODULES[name]}"), name)
