"""Publishing events, following them, and finding them again."""

from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from typing import Any, Literal

from .. import publishing
from ..connection import segment
from ..errors import PomboError
from ..records import Event, EventHistory, Receipt
from ..streaming import Stream
from .base import Calls, Time, as_list, given


class EventCalls(Calls):
    _add_keys: bool

    async def publish(
        self,
        type: str,
        data: Any,
        *,
        idempotency_key: str | None = None,
        customer: str | None = None,
        seat: str | None = None,
        ordering_key: str | None = None,
        deliver_at: Time | None = None,
        tier: Literal["basic", "reliable", "advanced"] | None = None,
        traceparent: str | None = None,
    ) -> str:
        """Publish one event and return its id. `data` given as `bytes` is JSON text, and is sent unchanged.

        A warning about the event is logged to `pombo.client`; `publish_many` returns them instead. `traceparent` is the
        W3C Trace Context header of the caller's span, and travels beside the event.
        """
        options = given(
            idempotency_key=idempotency_key,
            customer=customer,
            seat=seat,
            ordering_key=ordering_key,
            deliver_at=deliver_at,
            tier=tier,
        )
        receipt = await self.publish_many([{"type": type, "data": data, **options}], traceparent=traceparent)
        if receipt.rejected:
            raise PomboError(receipt.rejected[0].code, receipt.rejected[0].message)
        [accepted] = receipt.accepted
        publishing.log_warnings(accepted)
        return accepted.event_id

    async def publish_many(
        self, events: Iterable[Mapping[str, Any]], *, traceparent: str | None = None
    ) -> Receipt:
        """Publish mappings of `publish`'s arguments, in order, 100 a call. A rejected one stops no other.

        `traceparent` is given once, for all of them.
        """
        return await publishing.publish(self._connection, events, self._add_keys, traceparent)

    def stream(
        self,
        types: Sequence[str] | None = None,
        *,
        customer: str | None = None,
        seat: str | None = None,
        last_event_id: str | None = None,
    ) -> Stream:
        """Follow the workspace's events, from now or from just after `last_event_id`, across any outage.

        Use it as a context manager and iterate over it. Raises `stream_reset` if its position is not kept.
        """
        ticket = given(types=as_list(types or ()) or None, customer=customer, seat=seat)
        return Stream(self._connection, ticket, last_event_id)

    def events(
        self,
        type: str | None = None,
        *,
        customer: str | None = None,
        seat: str | None = None,
        idempotency_key: str | None = None,
        ordering_key: str | None = None,
        filter: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Every kept event that matches, newest first, fetched a page at a time. `type` may be a pattern."""
        query = given(
            type=type,
            customer=customer,
            seat=seat,
            idempotency_key=idempotency_key,
            ordering_key=ordering_key,
            filter=filter,
            since=since,
            until=until,
        )
        return self._pages("/events", query, "events", Event.parse)

    async def get_event(self, event_id: str) -> EventHistory:
        """An event, with each of its deliveries and their attempts."""
        return EventHistory.parse(await self._call("GET", f"/events/{segment(event_id)}"))
