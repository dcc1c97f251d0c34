"""Which subscriptions get which events."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import compress
from typing import NamedTuple

import msgspec

from pombo import filters
from pombo.database import Database
from pombo.events import Event, matches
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


def _matching(rule: Rule, events: Sequence[Event], types: set[str], earliest_us: int) -> Sequence[Event]:
    wanted = {type for type in types if matches(rule.spec.types, type)}
    if not wanted:
        return ()
    if len(wanted) == len(types) and rule.created_us <= earliest_us:
        return events
    return [event for event in events if event.type in wanted and event.accepted_us >= rule.created_us]


def _filtered(
    matched: list[tuple[Rule, Sequence[Event]]], envelope_of: Callable[[Event], bytes]
) -> list[tuple[Rule, Sequence[Event]]]:
    """Goes event by event, so that only one is held in parsed form."""
    asked: dict[str, tuple[Event, dict[str, None]]] = {}
    for rule, events in matched:
        if expression := rule.spec.filter:
            for event in events:
                asked.setdefault(event.id, (event, {}))[1][expression] = None
    passed: dict[str, set[str]] = {rule.spec.filter: set() for rule, _ in matched if rule.spec.filter}
    programs = {expression: filters.stored_program(expression) for expression in passed}
    judge = filters.Judge()
    for event, expressions in asked.values():
        verdicts = judge.verdicts(envelope_of(event), [programs[each] for each in expressions])
        for expression in compress(expressions, verdicts):
            passed[expression].add(event.id)
    return [
        (rule, [e for e in events if e.id in passed[rule.spec.filter]] if rule.spec.filter else events)
        for rule, events in matched
    ]


async def route(
    rules: Sequence[Rule], events: Sequence[Event], envelope_of: Callable[[Event], bytes]
) -> list[Route]:
    """An event's data is parsed at most once, and only if a rule that matches it has a filter."""
    types = {event.type for event in events}
    earliest_us = min((event.accepted_us for event in events), default=0)
    matched = [(rule, chosen) for rule in rules if (chosen := _matching(rule, events, types, earliest_us))]
    if any(rule.spec.filter for rule, _ in matched):
        # Filters are a tenant's own code, so they take turns with the event loop instead of holding it.
        matched = await asyncio.to_thread(_filtered, matched, envelope_of)
    any_scheduled = any(event.deliver_at for event in events)
    return [
        Route(
            rule.subscription,
            [event.id for event in chosen],
            [event.ordering_key for event in chosen] if rule.spec.delivery.ordered else None,
            [_due(event) for event in chosen] if any_scheduled else None,
            datetime.fromtimestamp(chosen[0].accepted_us / 1e6, UTC),
        )
        for rule, chosen in matched
        if chosen
    ]
