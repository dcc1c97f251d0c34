"""Which subscriptions get which events."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec

from pombo.destinations.interface import Pushed
from pombo.errors import MisconfiguredError
from pombo.model import times
from pombo.model.events import Event, matches
from pombo.postgres import functions
from pombo.postgres.pool import Database
from pombo.subscriptions import stored
from pombo.subscriptions.filters import runner
from pombo.subscriptions.stored import Spec

_MAX_TYPES = 1000  # of one table
_JUDGE_SECONDS = 0.25  # then the caller writes what is judged, and so learns whether the filters have changed
_ASKED_BYTES = 256 * 1024  # of the envelopes that go to the filters at once

Verdicts = dict[tuple[str, str], runner.Verdict]  # by event id and filter


class Rule(NamedTuple):
    subscription: str
    spec: Spec
    created_us: int


def _rules_for(rules: list[Rule], type: str) -> list[Rule]:
    return [rule for rule in rules if matches(rule.spec.types, type)]


def _counts_for(rules: list[Rule], type: str) -> tuple[int, int]:
    """How many ordered subscriptions want a type, and how many others."""
    ordered = [rule.spec.delivery.ordered for rule in _rules_for(rules, type)]
    return ordered.count(True), ordered.count(False)


class Table:
    """A workspace's subscriptions, at one version."""

    def __init__(self, version: int, organization: str, rules: list[Rule], workspace: str = "") -> None:
        self.workspace = workspace
        self.version = version
        self.organization = organization
        self.rules = rules
        self.pushed = {rule.subscription for rule in rules if isinstance(rule.spec.delivery, Pushed)}
        self.has_filters = any(rule.spec.filter for rule in rules)
        self.rules_for = lru_cache(_MAX_TYPES)(partial(_rules_for, rules))
        self.counts_for = lru_cache(_MAX_TYPES)(partial(_counts_for, rules))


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
    return Table(rows[0]["routing_version"], rows[0]["organization"], rules, workspace)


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


def _unjudged(table: Table, event: Event, verdicts: Verdicts) -> set[str]:
    return {
        spec.filter
        for _, spec, created_us in table.rules_for(event.type)
        if spec.filter and event.accepted_us >= created_us and (event.id, spec.filter) not in verdicts
    }


async def judge(
    table: Table,
    events: Sequence[Event],
    envelope_of: Callable[[Event], bytes],
    verdicts: Verdicts,
) -> int:
    """Add what `verdicts` lacks for the first events, for a moment. Returns how many those are, at least one.

    An event's envelope is made at most once, and only if a rule that matches it has a filter.
    """
    deadline = time.monotonic() + _JUDGE_SECONDS
    waiting: deque[tuple[int, runner.Question]] = deque()  # each with its event's place
    unread = enumerate(events if table.has_filters else ())
    while True:
        size_bytes = 0
        for place, event in () if waiting else unread:
            if expressions := _unjudged(table, event, verdicts):
                envelope = envelope_of(event)
                waiting += ((place, (envelope, expression)) for expression in expressions)
                if (size_bytes := size_bytes + len(envelope)) >= _ASKED_BYTES:
                    break
        if not waiting:
            return len(events)
        if waiting[0][0] and time.monotonic() > deadline:
            return waiting[0][0]
        for verdict in await runner.first_verdicts(table.workspace, [question for _, question in waiting]):
            place, (_, expression) = waiting.popleft()
            verdicts[events[place].id, expression] = verdict


def _route(
    key: _RoutingKey, subscriptions: list[str], events: Sequence[Event], verdicts: Verdicts
) -> Route | None:
    types, from_us = set(key.types), key.from_us
    chosen = [event for event in events if event.type in types and event.accepted_us >= from_us]
    if key.filter:
        chosen = [event for event in chosen if verdicts[event.id, key.filter]]
    if not chosen:
        return None
    verdict = verdicts[chosen[0].id, key.filter] if key.filter else True
    return Route(
        subscriptions,
        [event.id for event in chosen],
        [event.ordering_key for event in chosen] if key.ordered else None,
        [_due(event) for event in chosen] if any(event.deliver_at for event in chosen) else None,
        datetime.fromtimestamp(chosen[0].accepted_us / 1e6, UTC),
        verdict if isinstance(verdict, str) else None,
    )


def routes(table: Table, events: Sequence[Event], verdicts: Verdicts) -> list[Route]:
    """For events that `judge` has been through."""
    found = (_route(*each, events, verdicts) for each in _routing_keys(table, events).items())
    return [route for route in found if route]
