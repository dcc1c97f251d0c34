"""Storing events, and queueing their deliveries. A worker of the deliver stage pushes those, or a consumer pulls them."""

import asyncio
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache

from pombo.accounts import workspaces
from pombo.errors import BusyError, PoisonError, WorkspaceDeletedError
from pombo.model import times
from pombo.model.events import Event, envelope, envelopes, runs_of
from pombo.model.ids import are_ulids, floor_at, milliseconds_of
from pombo.model.traces import parse_traceparent
from pombo.postgres import partitions, pool
from pombo.postgres.arrays import text_column
from pombo.postgres.pool import Database, NoPartitionError
from pombo.queue.lost_leases import leasing
from pombo.queue.messages import Message, Offer
from pombo.runtime.turns import Turns
from pombo.store import tombstones
from pombo.subscriptions import routing, rules

_MAX_TABLES = 10_000
TIMEOUT_SECONDS = 10
_SMALL_BATCH = 500  # events
_LIGHT_ROWS = 300  # events and their deliveries
_MAX_LEDGER_ROWS = 4000  # of one statement, which then takes about 0.1 s
_MAX_CUSTOMERS = 1500  # of one statement
_LOCKED_SECONDS = 3
_LAST_MOMENT = datetime(9000, 1, 1, tzinfo=UTC)
_LAST_ID, _LAST_MICROSECOND = floor_at(_LAST_MOMENT), int(_LAST_MOMENT.timestamp() * 1e6)


class Stored(NamedTuple):
    events: list[Event]  # the new ones
    last_seq: int
    organization: str
    left: Sequence[Event] = ()  # for the next statement


class Queued(NamedTuple):
    """A pushed subscription has new deliveries."""

    subscription: str
    offer: Offer | None  # if it was taken
    leased: list[Message]  # under that offer
    customers_of: str | None = None  # its workspace, if it is a customer's


OfferOf = Callable[[str, int], Offer | None]  # for a subscription, and a count of deliveries


def _without_repeats(events: list[Event]) -> list[Event]:
    if len({event.id for event in events}) == len(events):
        return events
    first: dict[str, Event] = {}
    for event in events:
        first.setdefault(event.id, event)
    return list(first.values())


def _check(events: list[Event]) -> None:
    """Raises `PoisonError` for what no publisher of ours writes, so that any later failure is not the events' fault."""
    ids = [event.id for event in events]
    if not are_ulids(ids) or max(ids, default="") >= _LAST_ID:
        raise PoisonError("an event's id is not a ULID")
    for event in events:
        if not (event.type and event.source and event.data and 0 <= event.accepted_us < _LAST_MICROSECOND):
            raise PoisonError("an event lacks its type, source, data or time")
        if event.traceparent and parse_traceparent(event.traceparent) != event.traceparent:
            raise PoisonError("an event's traceparent is malformed")
        if event.deliver_at:
            try:
                times.parse_time(event.deliver_at)
            except ValueError:
                raise PoisonError("an event's deliver_at is not a time") from None


def _first_customers(events: list[Event]) -> tuple[set[str], int]:
    """As many as one statement may take, and the number of first events that have only those."""
    customers = {event.customer for event in events if event.customer}
    if len(customers) > _MAX_CUSTOMERS:
        customers.clear()
        for count, event in enumerate(events):
            if event.customer and event.customer not in customers:
                if len(customers) == _MAX_CUSTOMERS:
                    return customers, count
                customers.add(event.customer)
    return customers, len(events)


def _fitting(table: rules.Table, events: list[Event]) -> int:
    """How many of the first events one statement may take, for the ledger's rows that they make at most."""
    if not table.customers and len(events) * len(table.rules) <= _MAX_LEDGER_ROWS:
        return len(events)
    rows, bucket = 0.0, ""
    its_customers: set[str | None] = set()  # those that have an event in the bucket
    for count, event in enumerate(events):
        ordered, unordered = table.counts_for(event.type)
        if starts_chunk := bucket != (bucket := event.id[:9]) or bool(event.deliver_at):
            its_customers.clear()
        rows += ordered + unordered * (1 if starts_chunk else 0.03)
        for rule in table.customer_rules_for(event) if event.customer else ():
            if rule.ordered or event.deliver_at:  # these take several statements each
                rows += 0.5 if event.customer in its_customers else 8
            else:
                rows += 0.03 if event.customer in its_customers else 2
        its_customers.add(event.customer)
        if rows > _MAX_LEDGER_ROWS:
            return max(count, 1)
    return len(events)


async def _outwait_lock(since: float) -> None:
    """Most holders are done in a moment, so the pauses grow with the wait."""
    if (waited_seconds := time.monotonic() - since) > _LOCKED_SECONDS:
        raise BusyError("a transaction holds the lock of a workspace, in pombo.heads")
    await asyncio.sleep(0.002 + waited_seconds / 4)


def _timeout_seconds(event_count: int) -> float:
    """A small batch keeps the pool's usual limit, as changing a connection's costs a round trip."""
    return TIMEOUT_SECONDS if event_count > _SMALL_BATCH else min(TIMEOUT_SECONDS, pool.TIMEOUT_SECONDS)


def _offers(routes: routing.Routes, offer_of: OfferOf) -> dict[str, Offer]:
    return {
        subscription: offer
        for route in routes.shared
        for subscription in route.subscriptions
        if (offer := offer_of(subscription, len(route.ids)))
    }


def _queued(
    table: rules.Table,
    events: list[Event],
    routes: routing.Routes,
    taken: dict[str, Offer],
    lease: int,
    last_seq: int,
) -> list[Queued]:
    now, parts, seq = time.time(), {}, last_seq - len(events)
    for run in runs_of(events) if taken else ():
        type = run[0].type.encode()
        for event, text in zip(run, envelopes(run, table.workspace, table.organization), strict=True):
            seq += 1
            parts[event.id] = now - event.accepted_us / 1e6, text, type, seq, event.traceparent
    leased = {
        subscription: [Message(id, 1, lease, *parts[id]) for id in route.ids]
        for route in (routes.shared if taken else ())
        for subscription in route.subscriptions
        if subscription in taken
    }
    return [
        Queued(id, taken.get(id), leased.get(id, []), table.workspace if rule.customer else None)
        for id, rule in routes.pushed.items()
    ]


class Store:
    """Keeps each workspace's routing table; the database refuses routes made from a stale one."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tables: LRUCache[str, rules.Table] = LRUCache(_MAX_TABLES)
        self._customers = rules.CustomerCache(db)
        # Statements under way. Light ones have their own, so that none waits for a heavy one to end.
        self._light, self._heavy = Turns(3), Turns(2)

    async def _table(self, workspace: str) -> rules.Table:
        if (table := self._tables.get(workspace)) is None:
            if (table := await rules.load(self._db, workspace)) is None:
                if await workspaces.is_deleted(self._db, workspace):
                    raise WorkspaceDeletedError("the batch's workspace is deleted")
                raise PoisonError("the batch's workspace does not exist")
            self._tables[workspace] = table
        return table

    async def append(
        self, workspace: str, events: list[Event], offer_of: OfferOf = lambda *_: None, announced_seq: int = 0
    ) -> tuple[Stored, list[Queued]]:
        """Check and route as many of the events as make a short statement, which stores them and queues their deliveries.

        Those that are stored already are left out. Raises `UnavailableError`, or `PoisonError` if these events can
        never be stored together.
        """
        events = _without_repeats(events)
        verdicts: routing.Verdicts = {}
        locked_since, checked_version = None, -1
        while True:
            table = await self._table(workspace)
            # An erasure makes the table stale, so none can come between this and the statement.
            if table.erased_before and table.version != checked_version:
                events = await tombstones.apply(self._db, workspace, events, table.erased_before)
                checked_version = table.version
            customers, count = _first_customers(events)
            if customers:
                table = table.with_customers(await self._customers.rules_of(workspace, customers))
            part = events[: _fitting(table, events[:count])]
            _check(part)
            envelope_of = partial(envelope, workspace=workspace, organization=table.organization)
            del part[await routing.judge(table, part, envelope_of, verdicts) :]
            is_light = (
                len(part) + sum(len(table.rules_for(each)) for each in part[:_LIGHT_ROWS]) <= _LIGHT_ROWS
            )
            try:
                with await (self._light if is_light else self._heavy).take(workspace):
                    routes = routing.for_store(table, part, verdicts)
                    offers = _offers(routes, offer_of)
                    with leasing(self._db, offers) as token:
                        row = await self._write(table, announced_seq, part, routes, offers, token)
            except NoPartitionError:
                await partitions.EVENTS.ensure_ids(self._db, [event.id for event in part])
                continue
            locked_since = (locked_since or time.monotonic()) if row["locked"] else None
            if locked_since:
                if time.monotonic() - locked_since > 1:  # or its row is gone
                    self._tables.pop(workspace, None)
                await _outwait_lock(locked_since)
            elif row["stale"]:
                self._tables.pop(workspace, None)
            elif row["changed"]:
                self._customers.forget(workspace, row["changed"])
            elif existing := set(row["existing"] or ()):
                events = [event for event in events if event.id not in existing]
            else:
                stored = Stored(part, row["head_seq"], table.organization, events[len(part) :])
                taken = {subscription: offers[subscription] for subscription in row["leased"] or ()}
                for subscription in row["resting"] or ():
                    routes.pushed.pop(subscription, None)
                return stored, _queued(table, part, routes, taken, token, stored.last_seq)

    async def _write(
        self,
        table: rules.Table,
        announced_seq: int,
        events: list[Event],
        routes: routing.Routes,
        offers: dict[str, Offer],
        lease: int,
    ) -> Any:
        versions = {
            event.customer: table.customers[event.customer].version for event in events if event.customer
        }
        return await self._db.row(
            """SELECT locked, stale, changed, existing, head_seq, leased, resting
               FROM pombo.store($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)""",
            table.workspace,
            table.version,
            announced_seq,
            msgspec.json.encode(routes.shared).decode(),
            msgspec.json.encode(offers).decode(),
            lease,
            text_column([event.id for event in events]),
            text_column(
                [ms for run in runs_of(events) for ms in [str(milliseconds_of(run[0].id))] * len(run)]
            ),
            text_column([event.type for event in events]),
            text_column([event.seat or "" for event in events]),
            text_column([event.source for event in events]),
            text_column([event.idempotency_key or "" for event in events]),
            text_column([event.ordering_key or "" for event in events]),
            text_column([event.deliver_at or "" for event in events]),
            text_column([b"" if event.erased else event.data for event in events]),
            text_column([event.customer or "" for event in events]) if versions else None,
            msgspec.json.encode(versions).decode() if versions else None,
            msgspec.json.encode(routes.scattered).decode() if routes.scattered else None,
            text_column([event.traceparent or "" for event in events]),
            timeout_seconds=_timeout_seconds(len(events)),
        )
