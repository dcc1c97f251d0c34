"""Which subscriptions get which events."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import compress
from typing import NamedTuple

import msgspec

from pombo.destinations.interface import Pushed
from pombo.errors import MisconfiguredError, PomboError
from pombo.model import times
from pombo.model.events import Event, matches
from pombo.postgres import functions
from pombo.postgres.pool import Database
from pombo.subscriptions import filters, stored
from pombo.subscriptions.stored import Spec

_MAX_TYPES = 1000  # of one table


class Rule(NamedTuple):
    subscription: str
    spec: Spec
    created_us: int


def _rules_for(rules: list[Rule], type: str) -> list[Rule]:
    return [rule for rule in rules if matches(rule.spec.types, type)]


class Table:
    """A workspace's subscriptions, at one version."""

    def __init__(self, version: int, organization: str, rules: list[Rule]) -> None:
        self.version = version
        self.organization = organization
        self.rules = rules
        self.pushed = {rule.subscription for rule in rules if isinstance(rule.spec.delivery, Pushed)}
        self.rules_for = lru_cache(_MAX_TYPES)(partial(_rules_for, rules))


class Route(msgspec.Struct):
    """What some subscriptions get of a batch, as the ledger takes it."""

    subscriptions: list[str]
    ids: list[str]
    keys: list[str | None] | None
    dues: list[datetime | None] | None
    since: datetime
    filter_error: str | None  # if set, the events have not been filtered, and are held until they can be


async def load(db: Database, workspace: str) -> Table | None:
    rows = await db.fetch(
        """SELECT routing_version, organization,
                  (SELECT coalesce(max(oldest_code_version), 0) FROM pombo.schema_version) AS oldest_code_version,
                  s.id, spec, (extract(epoch FROM s.created_at) * 1e6)::bigint AS created_us
           FROM pombo.heads h JOIN pombo.workspaces w ON w.id = h.workspace
           LEFT JOIN pombo.subscriptions s ON s.workspace = h.workspace WHERE h.workspace = $1 ORDER BY s.id""",
        workspace,
    )
    if not rows:
        return None
    # These subscriptions may have a field that narrows what they get, which this code would ignore.
    if rows[0]["oldest_code_version"] > functions.VERSION:
        raise MisconfiguredError(functions.TOO_OLD)
    rules = [Rule(row["id"], stored.decode(row["spec"]), row["created_us"]) for row in rows if row["id"]]
    return Table(rows[0]["routing_version"], rows[0]["organization"], rules)


def _due(event: Event) -> datetime | None:
    """Also one that seems past: the database's clock decides."""
    return times.parse_time(event.deliver_at) if event.deliver_at else None


class _RoutingKey(NamedTuple):
    """Subscriptions with the same key get the same events of a batch."""

    types: tuple[str, ...]
    from_us: int
    filter: str | None
    ordered: bool


def _routing_keys(table: Table, events: Sequence[Event]) -> dict[_RoutingKey, list[str]]:
    wanted: dict[str, tuple[Rule, list[str]]] = {}
    for type in {event.type for event in events}:
        for rule in table.rules_for(type):
            wanted.setdefault(rule.subscription, (rule, []))[1].append(type)
    earliest_us = min((event.accepted_us for event in events), default=0)
    by_key: dict[_RoutingKey, list[str]] = {}
    for (subscription, spec, created_us), types in wanted.values():
        key = _RoutingKey(tuple(types), max(created_us, earliest_us), spec.filter, spec.delivery.ordered)
        by_key.setdefault(key, []).append(subscription)
    return by_key


def _matching(key: _RoutingKey, events: Sequence[Event]) -> list[Event]:
    types, from_us = set(key.types), key.from_us
    return [event for event in events if event.type in types and event.accepted_us >= from_us]


def _filtered(
    matched: dict[_RoutingKey, list[Event]], envelope_of: Callable[[Event], bytes]
) -> tuple[dict[_RoutingKey, list[Event]], dict[str | None, str]]:
    """Also returns why each filter that does not compile lets all pass.

    Goes event by event, so that only one is held in parsed form.
    """
    programs = {}
    errors: dict[str | None, str] = {}
    for expression in {key.filter for key in matched if key.filter}:
        try:
            programs[expression] = filters.program(expression)
        except PomboError as error:
            errors[expression] = error.message
    asked: dict[str, tuple[Event, dict[str, None]]] = {}
    for key, events in matched.items():
        if key.filter in programs:
            for event in events:
                asked.setdefault(event.id, (event, {}))[1][key.filter] = None
    passed: dict[str, set[str]] = {expression: set() for expression in programs}
    judge = filters.Judge()
    for event, expressions in asked.values():
        verdicts = judge.verdicts(envelope_of(event), [programs[each] for each in expressions])
        for expression in compress(expressions, verdicts):
            passed[expression].add(event.id)
    return {
        key: [event for event in events if event.id in passed[key.filter]] if key.filter in passed else events
        for key, events in matched.items()
    }, errors


async def route(table: Table, events: Sequence[Event], envelope_of: Callable[[Event], bytes]) -> list[Route]:
    """An event's data is parsed at most once, and only if a rule that matches it has a filter."""
    by_key = _routing_keys(table, events)
    matched = {key: _matching(key, events) for key in by_key}
    errors: dict[str | None, str] = {}
    if any(key.filter for key in by_key):
        # Filters are a tenant's own code, so they take turns with the event loop instead of holding it.
        matched, errors = await asyncio.to_thread(_filtered, matched, envelope_of)
    any_scheduled = any(event.deliver_at for event in events)
    return [
        Route(
            by_key[key],
            [event.id for event in chosen],
            [event.ordering_key for event in chosen] if key.ordered else None,
            [_due(event) for event in chosen] if any_scheduled else None,
            datetime.fromtimestamp(chosen[0].accepted_us / 1e6, UTC),
            errors.get(key.filter),
        )
        for key, chosen in matched.items()
        if chosen
    ]
