"""Which subscriptions get which events."""

import re
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from pombo.model import times
from pombo.model.events import Event
from pombo.subscriptions.filters import runner
from pombo.subscriptions.filters.allowance import LATER, Allowances
from pombo.subscriptions.rules import Rule, Table

NOTICE_SOURCE = "pombo"
_SUBJECT = re.compile(rb'\{"subscription_id":"(\w+)"')
_JUDGE_SECONDS = 0.25  # then the caller writes what is judged, and so learns whether the filters have changed
_ASKED_BYTES = 256 * 1024  # of the envelopes that go to the filters at once

Verdicts = dict[tuple[str, str], runner.Verdict]  # by event id and filter
Ask = Callable[[list[runner.Question]], Awaitable[list[runner.Verdict]]]  # as `runner.first_verdicts`
_AskWithCustomers = Callable[[list[tuple[str | None, runner.Question]]], Awaitable[list[runner.Verdict]]]


class Route(msgspec.Struct):
    """What some subscriptions get of a batch, as the ledger takes it."""

    subscriptions: list[str]
    ids: list[str]
    keys: list[str | None] | None
    dues: list[datetime | None] | None
    since: datetime
    filter_error: str | None  # if set, the events have not been filtered, and are held until they can be
    is_unjudged: bool = False  # a customer's filter has yet to judge them: see `pombo.store.unjudged`


class Routes(NamedTuple):
    shared: list[Route]
    # The plain deliveries of customers' subscriptions: for each, the Unix time of its first event, and the ids.
    scattered: dict[str, tuple[float, list[str]]]
    pushed: dict[str, Rule]  # those of all these subscriptions


def _due(event: Event) -> datetime | None:
    """Also one that seems past: the database's clock decides."""
    return times.parse_time(event.deliver_at) if event.deliver_at else None


class _RoutingKey(NamedTuple):
    """Subscriptions with the same key get the same events of a batch."""

    types: tuple[str, ...]
    from_us: int
    filter: str | None
    ordered: bool
    subject: str | None  # set for one that a notice of the batch is about


def _subject(event: Event) -> str | None:
    """The subscription that a notice is about, and so never goes to."""
    if event.source != NOTICE_SOURCE or not event.type.startswith("pombo."):
        return None
    found = _SUBJECT.match(event.data)
    return found[1].decode() if found else None


def _routing_keys(table: Table, events: Sequence[Event]) -> dict[_RoutingKey, list[Rule]]:
    """Of the workspace's own subscriptions."""
    wanted: dict[str, tuple[Rule, list[str]]] = {}
    for type in {event.type for event in events}:
        for rule in table.own_rules_for(type):
            wanted.setdefault(rule.subscription, (rule, []))[1].append(type)
    earliest_us = min((event.accepted_us for event in events), default=0)
    subjects = {_subject(event) for event in events if event.source == NOTICE_SOURCE}
    by_key: dict[_RoutingKey, list[Rule]] = {}
    for rule, types in wanted.values():
        subject = rule.subscription if rule.subscription in subjects else None
        key = _RoutingKey(tuple(types), max(rule.created_us, earliest_us), rule.filter, rule.ordered, subject)
        by_key.setdefault(key, []).append(rule)
    return by_key


def _unjudged(rules: list[Rule], event: Event, verdicts: Verdicts) -> set[str]:
    return {
        rule.filter
        for rule in rules
        if rule.filter
        and event.accepted_us >= rule.created_us
        and verdicts.get((event.id, rule.filter), LATER) == LATER
    }


async def _judge_by(
    rules_for: Callable[[Event], list[Rule]],
    ask: _AskWithCustomers,
    events: Sequence[Event],
    envelope_of: Callable[[Event], bytes],
    verdicts: Verdicts,
) -> int:
    deadline = time.monotonic() + _JUDGE_SECONDS
    waiting: deque[tuple[int, runner.Question]] = deque()  # each with its event's place
    unread = enumerate(events)
    while True:
        size_bytes = 0
        for place, event in () if waiting else unread:
            if expressions := _unjudged(rules_for(event), event, verdicts):
                envelope = envelope_of(event)
                waiting += ((place, (envelope, expression)) for expression in expressions)
                if (size_bytes := size_bytes + len(envelope)) >= _ASKED_BYTES:
                    break
        if not waiting:
            return len(events)
        if waiting[0][0] and time.monotonic() > deadline:
            return waiting[0][0]
        for verdict in await ask([(events[place].customer, question) for place, question in waiting]):
            place, (_, expression) = waiting.popleft()
            verdicts[events[place].id, expression] = verdict


async def judge(
    table: Table,
    events: Sequence[Event],
    envelope_of: Callable[[Event], bytes],
    verdicts: Verdicts,
    ask: Ask | None = None,
) -> int:
    """Add what `verdicts` lacks for the first events, for a moment. Returns how many those are, at least one.

    An event's envelope is made only if a rule that matches it has a filter. Without `ask` this is for the store, which
    waits for the workspace's own filters, but for a customer's only within its allowance.
    """

    async def in_full(asked: list[tuple[str | None, runner.Question]]) -> list[runner.Verdict]:
        questions = [question for _, question in asked]
        return await (ask(questions) if ask else runner.first_verdicts(table.workspace, questions))

    if not table.has_filters:
        return len(events)
    count = await _judge_by(
        lambda event: table.own_rules_for(event.type), in_full, events, envelope_of, verdicts
    )
    if not table.customers:
        return count
    for_customers = in_full if ask else Allowances(table.workspace).first_verdicts
    return await _judge_by(table.customer_rules_for, for_customers, events[:count], envelope_of, verdicts)


def _chosen(key: _RoutingKey, events: Sequence[Event], verdicts: Verdicts) -> list[Event]:
    types, from_us = set(key.types), key.from_us
    chosen = [event for event in events if event.type in types and event.accepted_us >= from_us]
    if key.subject:
        chosen = [event for event in chosen if _subject(event) != key.subject]
    return [event for event in chosen if verdicts[event.id, key.filter]] if key.filter else chosen


def _of_customers(
    table: Table, events: Sequence[Event], verdicts: Verdicts
) -> Iterator[tuple[Rule, list[Event]]]:
    chosen: defaultdict[Rule, list[Event]] = defaultdict(list)
    for event in events if table.customers else ():
        for rule in table.customer_rules_for(event):
            if event.accepted_us >= rule.created_us and (not rule.filter or verdicts[event.id, rule.filter]):
                chosen[rule].append(event)
    return iter(chosen.items())


def _route(rules: list[Rule], chosen: list[Event], verdicts: Verdicts) -> Route:
    """For rules that are alike in their filter and their order."""
    rule = rules[0]
    verdict = verdicts[chosen[0].id, rule.filter] if rule.filter else True
    is_unjudged = bool(rule.filter) and any(
        verdicts[event.id, rule.filter or ""] == LATER for event in chosen
    )
    return Route(
        [each.subscription for each in rules],
        [event.id for event in chosen],
        [event.ordering_key for event in chosen] if rule.ordered else None,
        [_due(event) for event in chosen] if any(event.deliver_at for event in chosen) else None,
        datetime.fromtimestamp(chosen[0].accepted_us / 1e6, UTC),
        verdict if isinstance(verdict, str) and not is_unjudged else None,
        is_unjudged,
    )


def _choices(
    table: Table, events: Sequence[Event], verdicts: Verdicts
) -> Iterator[tuple[list[Rule], list[Event]]]:
    for key, rules in _routing_keys(table, events).items():
        if chosen := _chosen(key, events, verdicts):
            yield rules, chosen
    for rule, chosen in _of_customers(table, events, verdicts):
        yield [rule], chosen


def routes(table: Table, events: Sequence[Event], verdicts: Verdicts) -> list[Route]:
    """For events that `judge` has been through."""
    return [_route(rules, chosen, verdicts) for rules, chosen in _choices(table, events, verdicts)]


def for_store(table: Table, events: Sequence[Event], verdicts: Verdicts) -> Routes:
    """The same, with the many small routes of customers in a form that one statement can queue."""
    found = Routes([], {}, {})
    for rules, chosen in _choices(table, events, verdicts):
        rule, first = rules[0], chosen[0]
        is_held = rule.filter and any(verdicts[event.id, rule.filter] is not True for event in chosen)
        if rule.customer and not (rule.ordered or is_held or any(event.deliver_at for event in chosen)):
            found.scattered[rule.subscription] = first.accepted_us / 1e6, [event.id for event in chosen]
        else:
            found.shared.append(_route(rules, chosen, verdicts))
        for each in rules:
            if each.pushed:
                found.pushed[each.subscription] = each
    return found
