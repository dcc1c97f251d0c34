"""Writing events to the table, with their deliveries."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import asyncpg
import msgspec

from pombo.errors import PoisonError
from pombo.model.events import Event, envelope, envelope_prefixes
from pombo.model.ids import is_ulid, milliseconds_of
from pombo.postgres import partitions
from pombo.postgres.arrays import lines
from pombo.postgres.pool import Database
from pombo.queue.messages import Message, Offer
from pombo.subscriptions import routing

_MAX_TABLES = 10_000
_TIMEOUT_SECONDS = 10
_UNSTORABLE = (
    asyncpg.DataError,
    asyncpg.NotNullViolationError,
    asyncpg.ProgramLimitExceededError,
    ValueError,
    OverflowError,
)


class Stored(NamedTuple):
    events: list[Event]  # the new ones
    prefixes: list[bytes]  # of their envelopes
    last_seq: int
    organization: str


class Queued(NamedTuple):
    """A webhook subscription has new deliveries."""

    subscription: str
    offer: Offer | None  # if it was taken
    leased: list[Message]  # under that offer


OfferOf = Callable[[str, int], Offer | None]  # for a subscription, and a count of deliveries


def _offers(routes: list[routing.Route], offer_of: OfferOf) -> dict[str, Offer]:
    return {
        subscription: offer
        for route in routes
        for subscription in route.subscriptions
        if (offer := offer_of(subscription, len(route.ids)))
    }


def _queued(
    stored: Stored, routes: list[routing.Route], webhooks: set[str], taken: dict[str, Offer], lease: int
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
        if subscription in webhooks
    ]


class Store:
    """Keeps each workspace's routing table; the database refuses routes made from a stale one."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tables: dict[str, routing.Table] = {}

    async def _table(self, workspace: str) -> routing.Table:
        if (table := self._tables.get(workspace)) is None:
            if (table := await routing.load(self._db, workspace)) is None:
                raise PoisonError("the frame's workspace does not exist")
            if len(self._tables) >= _MAX_TABLES:
                self._tables.clear()
            self._tables[workspace] = table
        return table

    async def append(
        self, workspace: str, events: list[Event], offer_of: OfferOf = lambda *_: None
    ) -> tuple[Stored, list[Queued]]:
        """Store and route, in one transaction, the events that are not stored yet; of repeats, the first.

        Raises `UnavailableError`, or `PoisonError` if these events can never be stored together.
        """
        unique: dict[str, Event] = {}
        for event in events:
            unique.setdefault(event.id, event)
        if not all(map(is_ulid, unique)):
            raise PoisonError("an event's id is not a ULID")
        try:
            return await self._append(workspace, list(unique.values()), offer_of)
        except _UNSTORABLE as error:
            raise PoisonError(f"an event cannot be stored ({type(error).__name__})") from None

    async def _append(
        self, workspace: str, events: list[Event], offer_of: OfferOf
    ) -> tuple[Stored, list[Queued]]:
        while True:
            table = await self._table(workspace)
            envelope_of = partial(envelope, workspace=workspace, organization=table.organization)
            routes = await routing.route(table, events, envelope_of)
            prefixes, offers = (
                envelope_prefixes(events, workspace, table.organization),
                _offers(routes, offer_of),
            )
            try:
                stale, existing, last_seq, leased, lease = await self._write(
                    workspace, table.version, events, prefixes, routes, offers
                )
            except asyncpg.CheckViolationError as error:
                if not partitions.is_missing(error):
                    raise
                await partitions.EVENTS.ensure_ids(self._db, [event.id for event in events])
                continue
            if stale:
                self._tables.pop(workspace, None)
            elif existing:
                known = set(existing)
                events = [event for event in events if event.id not in known]
            else:
                stored = Stored(events, prefixes, last_seq, table.organization)
                taken = {subscription: offers[subscription] for subscription in leased or ()}
                return stored, _queued(stored, routes, table.webhooks, taken, lease)

    async def _write(
        self,
        workspace: str,
        version: int,
        events: list[Event],
        prefixes: list[bytes],
        routes: list[routing.Route],
        offers: dict[str, Offer],
    ) -> Any:
        return await self._db.row(
            "SELECT * FROM pombo.store($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)",
            workspace,
            version,
            msgspec.json.encode(routes).decode(),
            msgspec.json.encode(offers).decode(),
            lines([event.id for event in events]),
            lines([str(milliseconds_of(event.id)) for event in events]),
            lines([event.type for event in events]),
            lines([event.seat or "" for event in events]),
            lines([event.source for event in events]),
            lines([event.idempotency_key or "" for event in events]),
            lines([event.ordering_key or "" for event in events]),
            lines([event.deliver_at or "" for event in events]),
            lines([event.data for event in events]),
            lines(prefixes),
            timeout_seconds=_TIMEOUT_SECONDS,
        )
