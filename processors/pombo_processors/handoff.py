"""How the store stage tells the deliver stage of new deliveries, in this process or in another."""

from typing import Protocol

from pombo.queue.messages import Offer
from pombo.store.writer import Queued


class Handoff(Protocol):
    def offer(self, subscription: str, count: int) -> Offer | None:
        """Before so many deliveries are stored: whether a worker could start them at once."""

    def take(self, queued: Queued, asked_at: float) -> bool:
        """After they are stored. Returns false if those that were leased under an offer must be released.

        `asked_at` is a monotonic time from before the statement that leased them.
        """
