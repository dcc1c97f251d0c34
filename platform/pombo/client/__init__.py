"""The Python client of Pombo, and the types that it returns.

This folder is both `pombo.client` and, installed alone, `pombo_client`. So it imports itself only by relative names,
and runs on Python 3.10 and on any system. Each name loads on first use, since a server needs only `errors`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Accepted",
    "AsyncClient",
    "AsyncPublisher",
    "Attempt",
    "Client",
    "Customer",
    "CustomerToken",
    "DeadLetter",
    "Delivery",
    "Erasure",
    "Event",
    "EventHistory",
    "EventType",
    "Health",
    "InputWarning",
    "Message",
    "Outcome",
    "PomboError",
    "PublishResult",
    "Publisher",
    "Receipt",
    "Refusal",
    "Rejected",
    "Settings",
    "Source",
    "Stats",
    "Subscription",
    "TypeVersion",
    "Violation",
    "verify_webhook",
    "verify_webhook_batch",
]

_MODULES = dict.fromkeys(__all__, "records") | {
    "AsyncClient": "asynchronous",
    "AsyncPublisher": "publisher",
    "Client": "blocking",
    "PomboError": "errors",
    "PublishResult": "results",
    "Publisher": "publisher",
    "verify_webhook": "webhooks",
    "verify_webhook_batch": "webhooks",
}

if TYPE_CHECKING:
    from .asynchronous import AsyncClient
    from .blocking import Client
    from .errors import PomboError
    from .publisher import AsyncPublisher, Publisher
    from .records import (
        Accepted,
        Attempt,
        Customer,
        CustomerToken,
        DeadLetter,
        Delivery,
        Erasure,
        Event,
        EventHistory,
        EventType,
        Health,
        InputWarning,
        Message,
        Outcome,
        Receipt,
        Refusal,
        Rejected,
        Settings,
        Source,
        Stats,
        Subscription,
        TypeVersion,
        Violation,
    )
    from .results import PublishResult
    from .webhooks import verify_webhook, verify_webhook_batch
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
