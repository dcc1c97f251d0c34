"""What one run saw. Times are `time.monotonic()`, and an event's token is the mark in its data."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

FAILING, RECOVERED, DEAD = "pombo.subscription.failing", "pombo.subscription.recovered", "pombo.delivery.dead"
NOTICES = (FAILING, RECOVERED, DEAD)


class Sent(NamedTuple):
    workspace: str
    type: str
    once: bool  # it had an idempotency key or a sender's id, or was a row for the relay
    ordering_key: str | None = None
    customer: str | None = None
    way: str = "api"  # or provider, source, kafka or relay


class Accepted(NamedTuple):
    token: str
    event_id: str | None  # only the API's answer names one
    at: float


class Call(NamedTuple):
    producer: str  # keyed, unkeyed, provider or source
    began: float
    ended: float
    status: int | None


class Row(NamedTuple):
    workspace: str
    seq: int
    event_id: str
    type: str
    token: str | None  # a notice has none
    customer: str | None = None
    about: str | None = None  # a notice's subscription


class Arrival(NamedTuple):
    event_id: str
    token: str | None
    at: float
    seq: int | None = None
    customer: str | None = None


class Consumer(NamedTuple):
    workspace: str
    kind: str  # webhook, pull, kafka (a subscription's topic), sse or topic (the public one)
    name: str
    types: tuple[str, ...] | None = None  # None is all
    ordered: bool = False
    customer: str | None = None
    breaker: bool = False

    def wants(self, row):
        return (
            row.workspace == self.workspace
            and (self.types is None or row.type in self.types)
            and self.customer in (None, row.customer)
        )

    def __str__(self):
        return f"{self.name} of {self.workspace}"


@dataclass
class Fault:
    name: str
    began: float
    ended: float | None = None  # recovery is timed from here
    recovered: float | None = None
    caught_up: float | None = None
    over: float | None = None  # the cluster is whole again
    graceful: bool = False  # it may repeat nothing
    outage: str | None = None  # the server that was away from `began` to `ended`
    health: dict | None = None  # what `/health` said meanwhile
    is_alone: bool = True
    election_seconds: float | None = None  # from `ended` until Kafka had replaced a lost broker


@dataclass
class History:
    sent: dict[str, Sent] = field(default_factory=dict)
    sent_types: dict[str, Counter] = field(default_factory=lambda: defaultdict(Counter))  # by workspace
    accepted: list[Accepted] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    arrivals: dict[Consumer, list[Arrival]] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    garbage: set[str] = field(default_factory=set)  # the keys of the unreadable records
    subscriptions: dict[str, Consumer] = field(default_factory=dict)  # by id
    troubles: list[str] = field(default_factory=list)  # such as a role that ended by itself

    # Read once the run has drained.
    rows: list[Row] = field(default_factory=list)
    dead: dict[Consumer, set[str]] = field(default_factory=lambda: defaultdict(set))
    dead_announced: set[str] = field(default_factory=set)
    # The errors of the attempts that got no answer, by consumer and event id.
    unanswered: dict[tuple[Consumer, str], list[str]] = field(default_factory=dict)
    aside: set[str] = field(default_factory=set)
    failing: set[Consumer] = field(default_factory=set)  # by the health that the API shows
    stats: dict[str, dict] = field(default_factory=dict)
    # The tokens on a Kafka source's topic, by workspace and partition. None is a record that must be refused.
    records: dict[tuple[str, int], list[str | None]] = field(default_factory=dict)
    counts: dict[tuple[str, str], dict] = field(default_factory=dict)  # of a source, by workspace and way

    def has_accepted(self, count):
        return len(self.sent) >= count and len({each.token for each in self.accepted}) >= count


def first_arrivals(arrivals):
    """By event id, in the order in which the events first came."""
    first = {}
    for arrival in arrivals:
        first.setdefault(arrival.event_id, arrival)
    return first


def records_of(history, workspace):
    return [token for (owner, _), tokens in history.records.items() if owner == workspace for token in tokens]


def answers_to(history, workspace, way):
    """How often a sending was answered with success, repeats too."""
    sendings = (history.sent[each.token] for each in history.accepted)
    return sum((each.workspace, each.way) == (workspace, way) for each in sendings)
