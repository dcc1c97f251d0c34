"""Holds a history to Pombo's promises."""

from collections import Counter, defaultdict
from itertools import zip_longest
from typing import NamedTuple

from tests.faults.history import FAILING, NOTICES, RECOVERED, answers_to, first_arrivals, records_of


class Violation(NamedTuple):
    kind: str
    detail: str


def check(history):
    """Every violation; none means that the promises held."""
    rules = (
        _table,
        _keys,
        _records,
        _rows_of_the_relay,
        _counts,
        _reach,
        _phantoms,
        _customers,
        _breakers,
        _notices,
        _order,
        _streams,
        _sequence,
        _stats,
        _repeats,
        _faults,
    )
    return [Violation(*found) for rule in rules for found in rule(history)]


def _table(history):
    ids = Counter(row.event_id for row in history.rows)
    held = {(row.token, event_id) for row in history.rows for event_id in (row.event_id, None)}
    for token, event_id in dict.fromkeys(each[:2] for each in history.accepted):
        if (token, event_id) not in held:
            yield "lost", f"{event_id or token} was accepted, and is not in the table"
    for event_id, count in ids.items():
        if count > 1:
            yield "duplicate", f"{event_id} is in the table {count} times"
    seqs = defaultdict(list)
    for row in history.rows:
        seqs[row.workspace].append(row.seq)
    for workspace, numbers in seqs.items():
        if sorted(numbers) != list(range(1, len(numbers) + 1)):
            yield "gap", f"the sequence of {workspace} does not count from 1 to {len(numbers)}"


def _keys(history):
    first = {}
    for each in (*history.accepted, *history.rows):
        once = each.event_id and each.token in history.sent and history.sent[each.token].once
        if once and first.setdefault(each.token, each.event_id) != each.event_id:
            yield "duplicate", f"the key {each.token} is both {first[each.token]} and {each.event_id}"


def _stored_by(history, way):
    """The rows of the events that came this way, in the order of the sequence."""
    tokens = {token for token, sent in history.sent.items() if sent.way == way}
    return sorted((row for row in history.rows if row.token in tokens), key=lambda row: row.seq)


def _records(history):
    """The topic is the truth: it may hold a record whose producer got no answer, or hold one twice."""
    stored = [row.token for row in _stored_by(history, "kafka")]
    events = Counter(stored)
    records = Counter(token for tokens in history.records.values() for token in tokens if token)
    for token in records - events:
        yield "lost", f"the record {token} became no event"
    for token in events - records:
        kind = "duplicate" if records[token] else "phantom"
        yield kind, f"{token} is {events[token]} events, and {records[token]} records"
    for (workspace, partition), tokens in history.records.items():
        whole = [token for token in tokens if token and events[token] == records[token]]
        for wanted, got in zip(whole, filter(set(whole).__contains__, stored), strict=False):
            if wanted != got:
                yield "reordered", f"{got} is stored before {wanted}, of partition {partition} of {workspace}"
                break


def _rows_of_the_relay(history):
    """A writer commits one transaction before it begins the next, so all its rows have an order, whatever their keys."""
    seqs = {row.token: row.seq for row in reversed(_stored_by(history, "relay"))}
    latest = {}
    for token in (each.token for each in history.accepted if each.token in seqs):
        writer = token.rpartition(".")[0]
        if writer in latest and seqs[token] < seqs[latest[writer]]:
            yield "reordered", f"the row {token} is stored before {latest[writer]}"
        latest[writer] = token


def _counts(history):
    """A request that got no answer may have been counted too, so a signed source's duplicates have only a floor."""
    stored = {way: Counter(row.workspace for row in _stored_by(history, way)) for way in ("source", "kafka")}
    for (workspace, way), counts in history.counts.items():
        wanted = {"accepted": stored[way][workspace]}
        if way == "kafka":
            wanted |= {"duplicate": 0, "refused": records_of(history, workspace).count(None)}
        elif counts["accepted"] + counts["duplicate"] < (answered := answers_to(history, workspace, way)):
            yield "counts", f"the way {way} of {workspace} answered {answered} requests, and counts {counts}"
        for name, figure in wanted.items():
            if counts[name] != figure:
                yield "counts", f"{name} of the way {way} of {workspace} is {counts[name]}, not {figure}"


def _wanted_rows(history):
    """Each consumer's, in no order. A consumer wants all the rows of a group or none, and so is asked once."""
    groups = defaultdict(list)
    for row in history.rows:
        groups[row.workspace, row.type, row.customer].append(row)
    return {
        consumer: [row for rows in groups.values() if consumer.wants(rows[0]) for row in rows]
        for consumer in history.arrivals
    }


def _reach(history):
    """A stored event must go out even if its publisher never saw the 202."""
    wanted = _wanted_rows(history)
    for consumer, arrivals in history.arrivals.items():
        reached = {arrival.event_id for arrival in arrivals} | history.dead[consumer]
        for row in wanted[consumer]:
            if row.event_id not in reached:
                yield "lost", f"{row.event_id} never reached {consumer}"
        for event_id in history.dead[consumer] - history.dead_announced:
            yield "lost", f"the dead letter {event_id} is not on the topic"
    for key in history.garbage - history.aside:
        yield "lost", f"the unreadable record {key} was not set aside"


def _phantoms(history):
    rows = {row.event_id: row for row in history.rows}
    for row in history.rows:
        sent = history.sent.get(row.token)
        if row.type in NOTICES:
            about = history.subscriptions.get(row.about)
            if about is None or about.workspace != row.workspace:
                yield "phantom", f"the notice {row.event_id} is about no subscription of {row.workspace}"
        elif sent is None or (sent.workspace, sent.type) != (row.workspace, row.type):
            yield "phantom", f"{row.event_id} is in the table, and nobody sent it"
    for consumer, arrivals in history.arrivals.items():
        for arrival in arrivals:
            row = rows.get(arrival.event_id)
            if row is None or row.token != arrival.token or not consumer.wants(row):
                yield "phantom", f"{consumer} got {arrival.event_id}, which the table does not hold for it"
        for event_id in history.dead[consumer]:
            if event_id not in rows or not consumer.wants(rows[event_id]):
                yield "phantom", f"{consumer} buried {event_id}, which the table does not hold for it"


def _customers(history):
    """That a customer gets all of its own events and no others follows from `Consumer.wants`, if these agree."""
    customers = {token: sent.customer for token, sent in history.sent.items()}
    for row in history.rows:
        if row.customer != customers.get(row.token):
            yield "customer", f"{row.event_id} is stored with the customer {row.customer}"
    for consumer, arrivals in history.arrivals.items():
        for arrival in arrivals if consumer.kind != "sse" else ():
            if arrival.customer != customers.get(arrival.token):
                yield "customer", f"{consumer} got {arrival.event_id} with the customer {arrival.customer}"


def _breakers(history):
    """Their receivers never blame an event."""
    for consumer in history.arrivals:
        for event_id in sorted(history.dead[consumer]) if consumer.breaker else ():
            yield "breaker", f"{consumer} has a breaker, and made a dead letter of {event_id}"


def _notices(history):
    """If one were lost or repeated, the two kinds would not take turns, or the last would belie the health."""
    told = defaultdict(list)
    for row in sorted(row for row in history.rows if row.type in (FAILING, RECOVERED)):
        told[row.about].append(row)
    for id, consumer in history.subscriptions.items():
        is_failing = False
        for row in told[id]:
            if (row.type == FAILING) == is_failing:
                yield "notice", f"{row.event_id} says {row.type} of {consumer}, which is no change"
            is_failing = row.type == FAILING
        if is_failing != (consumer in history.failing):
            yield "notice", f"the last change in the health of {consumer} made no notice"


def _order(history):
    """A key has one producer, which waits for each answer, so `accepted` is in the key's order."""
    places, ids = {}, {row.token: row.event_id for row in sorted(history.rows, reverse=True)}
    for place, (token, event_id, _) in enumerate(history.accepted):
        places.setdefault(event_id or ids.get(token), (place, history.sent[token].ordering_key))
    for consumer, arrivals in history.arrivals.items():
        latest = {}
        for event_id in first_arrivals(arrivals) if consumer.ordered else ():
            place, key = places.get(event_id, (None, None))
            if key is not None:
                if key in latest and place < latest[key][0]:
                    yield "reordered", f"{consumer} got {event_id} after {latest[key][1]}, in the key {key}"
                latest[key] = place, event_id


def _streams(history):
    for consumer, arrivals in history.arrivals.items():
        if consumer.kind == "sse":
            stored = [row.event_id for row in sorted(filter(consumer.wants, history.rows))]
            for wanted, got in zip_longest(stored, (arrival.event_id for arrival in arrivals)):
                if wanted != got:
                    yield "stream", f"{consumer} had {got} where the table has {wanted}"
                    break


def _sequence(history):
    seqs = {row.event_id: row.seq for row in history.rows}
    for consumer, arrivals in history.arrivals.items():
        for arrival in arrivals if consumer.kind in ("topic", "kafka") else ():
            if seqs.get(arrival.event_id, arrival.seq) != arrival.seq:
                yield "gap", f"{arrival.event_id} has ce_sequence {arrival.seq}, unlike its row"


def _stats(history):
    rows_of = _wanted_rows(history)
    for workspace, stats in history.stats.items():
        rows = [row for row in history.rows if row.workspace == workspace]
        subscriptions = [
            each
            for each in history.arrivals
            if each.workspace == workspace and each.kind in ("webhook", "pull", "kafka")
        ]
        dead = sum(len(history.dead[each]) for each in subscriptions)
        queued = sum(len(rows_of[each]) for each in subscriptions)
        wanted = {"published": len(rows), "completed": queued - dead, "dlq_inflow": dead, "depth": 0}
        for name, figure in wanted.items():
            if stats[name] != figure:
                yield "stats", f"{name} of {workspace} is {stats[name]}, not {figure}"


def repeats(history):
    """Each arrival after an event's first, as its consumer and the first arrival."""
    for consumer, arrivals in history.arrivals.items():
        first = first_arrivals(arrivals)
        for arrival in arrivals:
            if first[arrival.event_id] is not arrival:
                yield consumer, first[arrival.event_id]


def _repeats(history):
    """A repeat may come a whole lease later, so it counts against the fault in which the event first came.

    Not if the receiver, which shares the cores with all else, answered after the subscription's timeout.
    """
    graceful = [fault for fault in history.faults if fault.graceful and fault.over]
    for consumer, first in repeats(history):
        errors = history.unanswered.get((consumer, first.event_id), [])
        for fault in graceful if consumer.kind in ("webhook", "topic") else ():
            if fault.began <= first.at <= fault.over and "webhook_timeout" not in errors:
                yield "repeated", f"{fault.name} made {consumer} get {first.event_id} again, after {errors}"


def _faults(history):
    for fault in history.faults:
        if fault.recovered is None:
            yield "stalled", f"deliveries did not flow again after {fault.name}"
        if fault.outage and fault.health is not None:
            down = [server for server in ("kafka", "postgres") if fault.health.get(server) == "down"]
            if down != [fault.outage]:
                yield "health", f"/health said {fault.health} during {fault.name}"
    for trouble in history.troubles:
        yield "trouble", trouble
