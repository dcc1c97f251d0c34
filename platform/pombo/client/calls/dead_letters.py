"""Listing, replaying and discarding dead letters."""

from collections.abc import AsyncGenerator, Sequence

from .. import jsontext
from ..connection import segment
from ..records import DeadLetter
from .base import Calls, Time, as_list, given


class DeadLetterCalls(Calls):
    def dead_letters(
        self,
        subscription_id: str | None = None,
        *,
        customer: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
    ) -> AsyncGenerator[DeadLetter, None]:
        """Every matching dead letter, newest first, fetched a page at a time."""
        query = given(subscription_id=subscription_id, customer=customer, since=since, until=until)
        return self._pages("/dead", query, "dead", DeadLetter.parse)

    async def replay(self, event_id: str, subscription_id: str | None = None) -> list[str]:
        """Send a dead event again, to one subscription or to all on which it died. Returns those."""
        path, body = f"/dead/{segment(event_id)}/replay", given(subscription_id=subscription_id) or None
        return list(jsontext.decode(await self._call("POST", path, body, repeatable=False))["subscriptions"])

    async def replay_all(
        self, subscription_id: str | None = None, *, since: Time | None = None, until: Time | None = None
    ) -> int:
        """Send every matching dead letter again. Returns how many."""
        body = given(subscription_id=subscription_id, since=since, until=until)
        return int(
            jsontext.decode(await self._call("POST", "/dead/replay", body, repeatable=False))["replayed"]
        )

    async def discard(
        self,
        subscription_id: str | None = None,
        *,
        event_ids: Sequence[str] | None = None,
        since: Time | None = None,
        until: Time | None = None,
    ) -> int:
        """Delete the dead letters that match every argument, of which there must be one. Returns how many."""
        ids = None if event_ids is None else as_list(event_ids)
        body = given(subscription_id=subscription_id, ids=ids, since=since, until=until)
        return int(
            jsontext.decode(await self._call("POST", "/dead/discard", body, repeatable=False))["discarded"]
        )
