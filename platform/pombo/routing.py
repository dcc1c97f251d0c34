"""Which subscriptions get which events."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from pombo.database import Database
from pombo.events import Event, matches
from pombo.filters import Subject
from pombo.specs import Spec, Webhook
from pombo.subscriptions import decode_spec


class Rule(NamedTuple):
    subscription: str
    spec: Spec
    created_us: int

    @property
    def is_webhook(self) -> bool:
        return isinstance(self.spec.delivery, Webhook)


class Table(NamedTuple):
    """A workspace's subscriptions, at one version."""

    version: int
    organization: str
    rules: list[Rule]


class Route(msgspec.Struct):
    """What one subscription gets of a batch, as the ledger takes it."""

    subscription: str
    ids: list[str]
    keys: list[str | None] | None
    dues: list[datetime | None] | None
    since: datetime


async def load(db: Database, workspace: str) -> Table | None:
    rows = await db.fetch(
        """SELECT routing_version, organization, s.id, spec, (extract(epoch FROM s.created_at) * 1e6)::bigint
           FROM pombo.heads h JOIN pombo.workspaces w ON w.id = h.workspace
           LEFT JOIN pombo.subscriptions s ON s.workspace = h.workspace WHERE h.workspace = $1 ORDER BY s.id""",
        workspace,
    )
    rules = [Rule(id, decode_spec(spec), created_us) for _, _, id, spec, created_us in rows if id]
    return Table(rows[0][0], rows[0][1], rules) if rows else None


def _due(event: Event) -> datetime | None:
    due = datetime.fromisoformat(event.deliver_at) if event.deliver_at else None
    return due if due and due.timestamp() * 1e6 > event.accepted_us else None


async def route(
    rules: Sequence[Rule], events: Sequence[Event], envelope_of: Callable[[Event], bytes]
) -> list[Route]:
    """An event's data is parsed at most once, and only if a rule that matches it has a filter."""
    if any(rule.spec.filter for rule in rules):
        # Filters are a tenant's own code, so they take turns with the event loop instead of holding it.
        return await asyncio.to_thread(_route, rules, events, envelope_of)
    return _route(rules, events, envelope_of)


def _route(
    rules: Sequence[Rule], events: Sequence[Event], envelope_of: Callable[[Event], bytes]
) -> list[Route]:
    types = {event.type for event in events}
    earliest_us = min((event.accepted_us for event in events), default=0)
    any_scheduled = any(event.deliver_at for event in events)
    subjects: dict[str, Subject] = {}

    def subject(event: Event) -> Subject:
        if event.id not in subjects:
            subjects[event.id] = Subject(envelope_of(event))
        return subjects[event.id]

    routes = []
    for subscription, spec, created_us in rules:
        wanted = {type for type in types if matches(spec.types, type)}
        chosen = events if wanted else ()
        if wanted and (len(wanted) < len(types) or created_us > earliest_us):
            chosen = [event for event in events if event.type in wanted and event.accepted_us >= created_us]
        if spec.filter is not None:
            chosen = [event for event in chosen if subject(event).passes(spec.filter)]
        if chosen:
            routes.append(
                Route(
                    subscription,
                    [event.id for event in chosen],
                    [event.ordering_key for event in chosen] if spec.delivery.ordered else None,
                    [_due(event) for event in chosen] if any_scheduled else None,
                    datetime.fromtimestamp(chosen[0].accepted_us / 1e6, UTC),
                )
            )
    return routes
