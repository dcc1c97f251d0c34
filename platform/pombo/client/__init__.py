"""The types that `pombo.Client`, `pombo.AsyncClient` and `pombo.verify_webhook` return."""

from pombo.client.records import (
    Accepted,
    DeadLetter,
    Event,
    InputWarning,
    Message,
    Receipt,
    Rejected,
    Stats,
    Subscription,
)

__all__ = [
    "Accepted",
    "DeadLetter",
    "Event",
    "InputWarning",
    "Message",
    "Receipt",
    "Rejected",
    "Stats",
    "Subscription",
]
