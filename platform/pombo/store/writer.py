"""Storing events, and queueing their deliveries. A worker of the deliver stage pushes those, or a consumer pulls them."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache

from pombo.errors import PoisonError
from pombo.model import times
from pombo.model.events import Event, envelope, envelope_prefixes
from pombo.model.ids import floor_at, is_ulid, milliseconds_of
from pombo.postgres import partitions, pool
from pombo.postgres.arrays import text_column
from pombo.postgres.pool import Database, NoPartitionError
from pombo.queue.lost_leases import leasing
from pombo.queue.messages import Message, Offer
from pombo.subscriptions import routing

_MAX_TABLES = 10_000
TIMEOUT_SECONDS = 10
_SMALL_BATCH = 500  # events
_LAST_MOMENT = datetime(9000, 1, 1, tzinfo=UTC)
_LAST_ID, _LAST_MICROSECOND = floor_at(_LAST_MOMENT), _LAST_MOMENT.timestamp() * 1e6


class Stored(NamedTuple):
    events: list[Event]  # the new ones
    prefixes: list[bytes]  # of their envelopes
    last_seq: int
    organization: str


class Queued(NamedTuple):
    """A pushed subscription has new deliveries."""

    subscription: str
    offer: Offer | None  # if it was taken
    leased: list[Message]  # under that offer


OfferOf = Callable[[str, int], Offer | None]  # for a subscription, and a count of deliveries


def _without_repeats(events: list[Event]) -> list[Event]:
    first: dict[str, Event] = {}
    for event in events:
        first.setdefault(event.id, event)
    return list(first.values())


def _check(events: list[Event]) -> None:
    """Raises `PoisonError` for what no publisher of ours writes, so that any later failure is not the events' fault."""
    for event in events:
        if not is_ulid(event.id) or event.id >= _LAST_ID:
            raise PoisonError("an event's id is not a ULID")
        if not (event.type and event.source and event.data and 0 <= event.accepted_us < _LAST_MICROSECOND):
            raise PoisonError("an event lacks its type, source, data or time")
        if event.deliver_at:
            try:
                times.parse_time(event.deliver_at)
            except ValueError:
                raise PoisonError("an event's deliver_at is not a time") from None


def _timeout_seconds(event_count: int) -> float:
    """A small batch keeps the pool's usual limit, as changing a connection's costs a round trip."""
    return TIMEOUT_SECONDS if event_count > _SMALL_BATCH else min(TIMEOUT_SECONDS, pool.TIMEOUT_SECONDS)


def _offers(routes: list[routing.Route], offer_of: OfferOf) -> dict[str, Offer]:
    return {
        subscription: offer
        for route in routes
        for subscription in route.subscriptions
        if (offer := offer_of(subscription, len(route.ids)))
    }


def _queued(
    stored: Stored, routes: list[routing.Route], pushed: set[str], taken: dict[str, Offer], lease: int
) -> list[Queued]:
    now = time.time()
    parts = {
        event.id: (now - event.accepted_us / 1e6, b"%b%b}" % (prefix, event.data), event.type.encode())
        for event, prefix in (zip(stored.events, stored.prefixes, strict=True) if taken else ())
    }
    return [
        Queued(subscription, taken[subscription], [Message(id, 1, lease, *parts[id]) for id in route.ids])
        if subscription in taken
        else Queued(subscription, None, [])
        for route in routes
        for subscription in route.subscriptions
        if subscription in pushed
    ]


class Store:
    """Keeps each workspace's routing table; the database refuses routes made from a stale one."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tables: LRUCache[str, routing.Table] = LRUCache(_MAX_TABLES)

    async def _table(self, workspace: str) -> routing.Table:
        if (table := self._tables.get(workspace)) is None:
            if (table := await routing.load(self._db, workspace)) is None:
                raise PoisonError("the batch's workspace does not exist")
            self._tables[workspace] = table
        return table

    async def append(
        self, workspace: str, events: list[Event], offer_of: OfferOf = lambda *_: None
    ) -> tuple[Stored, list[Queued]]:
        """Check and route the events, then store them and queue their deliveries in one statement.

        Those that are stored already are left out. Raises `UnavailableError`, or `PoisonError` if these events can
        never be stored together.
        """
        events = _without_repeats(events)
        _check(events)
        while True:
            table = await self._table(workspace)
            envelope_of = partial(envelope, workspace=workspace, organization=table.organization)
            routes = await routing.route(table, events, envelope_of)
            prefixes = envelope_prefixes(events, workspace, table.organization)
            offers = _offers(routes, offer_of)
            try:
                with leasing(self._db, offers) as token:
                    row = await self._write(workspace, table.version, events, routes, offers, token)
            except NoPartitionError:
                await partitions.EVENTS.ensure_ids(self._db, [event.id for event in events])
                continue
            if row["locked"]:
                await asyncio.sleep(0.005)
            elif row["stale"]:
                self._tables.pop(workspace, None)
            elif existing := set(row["existing"] or ()):
                events = [event for event in events if event.id not in existing]
            else:
                stored = Stored(events, prefixes, row["head_seq"], table.organization)
                taken = {subscription: offers[subscription] for subscription in row["leased"] or ()}
                return stored, _queued(stored, routes, table.pushed, taken, token)

    async def _write(
        self,
        workspace: str,
        version: int,
        events: list[Event],
        routes: list[routing.Route],
        offers: dict[str, Offer],
        lease: int,
    ) -> Any:
        return await self._db.row(
            """SELECT locked, stale, existing, head_seq, leased
               FROM pombo.store($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)""",
            workspace,
            version,
            0,
            msgspec.json.encode(routes).decode(),
            msgspec.json.encode(offers).decode(),
            lease,
            text_column([event.id for event in events]),
            text_column([str(milliseconds_of(event.id)) for event in events]),
            text_column([event.type for event in events]),
            text_column([event.seat or "" for event in events]),
            text_column([event.source for event in events]),
            text_column([event.idempotency_key or "" for event in events]),
            text_column([event.ordering_key or "" for event in events]),
            text_column([event.deliver_at or "" for event in events]),
            text_column([event.data for event in events]),
            timeout_seconds=_timeout_seconds(len(events)),
        )
