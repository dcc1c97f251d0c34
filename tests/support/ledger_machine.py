"""Plays random histories on the real ledger, and on a model that holds one record a delivery.

No processor runs, and every wait is either over at once or outlasts the test, so a history has one outcome; but
for a webhook, whose leases toss a coin.
"""

import itertools
import time
from datetime import timedelta

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)

from pombo import stats
from pombo.accounts import workspaces
from pombo.destinations.batch import REFUSALS
from pombo.destinations.registry import Destinations
from pombo.errors import PomboError
from pombo.model import ids, times
from pombo.model.events import Event
from pombo.queue import dead_letters, health, ledger, sweeps
from pombo.queue.messages import Attempt, Handles, Offer
from pombo.store import rewinds
from pombo.store.writer import Store
from pombo.subscriptions import registry
from pombo.subscriptions.cipher import Cipher
from tests.support.queue_model import INSTANT, LONG, GuardedQueue, Queue
from tests.support.stack import eventually

keys = st.sampled_from(["a", "a", "b", None])
waits = st.sampled_from([INSTANT, LONG])
statuses = st.sampled_from([500, 500, 500, 500, 200, 200, 400, 410])
delays = st.sampled_from([0, INSTANT, LONG])
# Counted back from the latest message handed out, so most are live and some are long stale.
picks = st.lists(st.integers(0, 2) | st.integers(0, 30), min_size=1, max_size=5)


class Ledger(RuleBasedStateMachine):
    def __init__(self, run, db, progress, workspace, kind, settings, seen):
        super().__init__()
        self.run, self.db, self.progress, self.workspace, self.seen = run, db, progress, workspace, seen
        self.store = Store(db)
        self.ordered, self.pushed = kind == "ordered", kind == "pushed"
        self.keys = Cipher(settings), Destinations(settings)
        self.events = []
        self.handed_out = []
        self.moment = times.now().replace(microsecond=0) - timedelta(minutes=1)

    @initialize(max_attempts=st.sampled_from([2, 1, 3, None]), first=st.lists(keys, min_size=3, max_size=8))
    def subscribe(self, max_attempts, first):
        delivery = {"mode": "pull", "ordered": self.ordered, "retry": {"max_attempts": max_attempts}}
        if self.pushed:
            max_attempts = max_attempts or 100
            delivery = {
                "mode": "webhook",
                "url": "http://127.0.0.1:9",
                "retry": {"max_attempts": max_attempts},
            }
        self.run(workspaces.create(self.db, self.workspace))
        self.model = self.new_model(delivery, max_attempts)
        fields = {"types": ["*"], "delivery": delivery}
        self.id = self.run(registry.create(self.db, *self.keys, self.workspace, fields, 1)).subscription_id
        self.publish(first, same_moment=False)
        self.pull(2, LONG, ahead=1)
        if self.pushed:
            self.release([0], by_receipt=True)
            self.publish_under_offer(2, LONG, revision=0)

    def new_model(self, delivery, max_attempts):
        return Queue(self.ordered, self.pushed, max_attempts)

    def event(self, key, due_in_seconds=None):
        id = f"{ids.floor_at(self.moment)}{int(self.workspace[1:]):08}{len(self.events):08}"
        due = due_in_seconds and times.format_time(times.now() + timedelta(seconds=due_in_seconds))
        self.events.append(
            Event(id, "t", "test", b"{}", time.time_ns() // 1000, ordering_key=key, deliver_at=due)
        )
        return self.events[-1]

    def messages(self, picks):
        return [self.handed_out[-1 - pick % len(self.handed_out)] for pick in picks]

    def handles(self, picks, by_receipt):
        if by_receipt:
            return Handles.of_receipts([message.receipt for message in self.messages(picks)])
        return Handles([message.id for message in self.messages(picks)] + [self.events[-1].id])

    @rule(batch=st.lists(keys, min_size=1, max_size=6), same_moment=st.booleans())
    def publish(self, batch, same_moment):
        self.moment += timedelta(milliseconds=0 if same_moment else 20)  # a chunk spans up to 32
        repeat, fresh = self.events[-1:], [self.event(key) for key in batch]
        self.run(self.store.append(self.workspace, repeat + fresh))
        for event in fresh:
            self.model.add(event.id, event.ordering_key)

    @precondition(lambda self: self.pushed)
    @rule(count=st.integers(1, 4), seconds=waits, revision=st.sampled_from([0, 0, 1]))
    def publish_under_offer(self, count, seconds, revision):
        fresh = [self.event(None) for _ in range(count)]
        _, queued = self.run(self.store.append(self.workspace, fresh, lambda *_: Offer(revision, seconds)))
        leased = [message for each in queued for message in each.leased]
        assert len(queued) == (not self.model.is_open or self.model.may_probe)
        for event in fresh:
            self.model.add(event.id, None)
        is_taken = revision == 0 and not (self.model.paused or self.model.is_open or self.ordered)
        assert [each.id for each in leased] == [each.id for each in fresh if is_taken]
        self.hand_out(leased, seconds)
        self.seen["offered"] += len(leased)

    @rule(key=keys, soon=st.booleans())
    def schedule(self, key, soon):
        event = self.event(key, 0.015 if soon else LONG)
        self.run(self.store.append(self.workspace, [event]))
        if soon:
            due = times.parse_time(event.deliver_at)
            self.run(eventually(lambda: self.db.value("SELECT now() > $1", due), interval=0.005))
            self.tick()
            self.model.add(event.id, key)
        else:
            self.model.scheduled[event.id] = key

    @rule(most=st.sampled_from([1, 2, 3, 100, 0]), seconds=waits, ahead=st.sampled_from([0, 2, 100]))
    def pull(self, most, seconds, ahead=0):
        ahead *= self.pushed
        messages = self.run(ledger.lease(self.db, self.id, most, seconds, ahead=ahead)).messages
        may_lease = most and not self.model.paused
        if may_lease:
            self.model.promote_due()
        leased, available = [each.id for each in messages], self.model.available() if may_lease else []
        if self.model.is_open:
            assert set(leased) <= set(available) and len(leased) == (bool(available) and self.model.may_probe)
            assert len(available) < 2 or self.model.last_probed not in leased
            self.seen["probed"] += len(leased)
        elif self.pushed:
            assert set(leased) <= set(available) and min(most, len(available)) <= len(leased) <= most + ahead
            assert {each.type for each in messages} <= {b"t"}
            self.seen["prefetched"] += len(leased) > most
        else:
            has_moved = any(each.count > 2 for each in messages)
            assert leased == (sorted if has_moved else list)(available[:most])
        self.hand_out(messages, seconds)

    def hand_out(self, messages, seconds):
        for message in messages:
            assert message.count == self.model.lease(message.id, message.lease, seconds)
            assert message.envelope.startswith(b'{"event_id":"evt_%b"' % message.id.encode())
        self.handed_out += messages

    @rule(most=st.sampled_from([1, 2, 100]), verdict=st.sampled_from(["ack", "nack"]))
    def consume(self, most, verdict):
        self.pull(most, LONG)
        if verdict == "ack":
            self.ack(range(min(most, 3)), by_receipt=True)
        else:
            self.nack(range(min(most, 3)), by_receipt=True, delay=0)

    @rule(picks=picks, by_receipt=st.booleans(), others=st.lists(picks, max_size=2))
    def ack(self, picks, by_receipt, others=()):
        """Calls that share a query are answered as if each had its own."""
        calls = [self.handles(each, by_receipt) for each in (picks, *others)]
        for handles, count in zip(calls, self.run(ledger.ack(self.db, self.id, calls)), strict=True):
            named = self.model.named(handles, needs_lease=False)
            assert count == len(named)
            for id in named:
                self.model.complete(id)

    @rule(picks=picks, by_receipt=st.booleans())
    def release(self, picks, by_receipt):
        handles = self.handles(picks, by_receipt)
        named = self.model.named(handles, needs_lease=True)
        assert self.run(ledger.release(self.db, self.id, handles)) == len(named)
        for id in named:
            self.model.release(id)
        if self.pushed and len(named) < len(handles.ids):
            for id, delivery in list(self.model.dead.items()):
                if id in handles.ids and delivery.last_error == "lease_expired":
                    self.model.replay(id)
        self.seen["released"] += len(named)

    @rule(pick=st.integers(0, 30))
    def expire(self, pick):
        """What retention does to the deliveries of events up to an id bucket."""
        horizon = self.events[pick % len(self.events)].id[:9] + "~"
        self.run(self.db.fetch("UPDATE pombo.policy SET horizon = $1", horizon))
        while self.run(self.db.value("SELECT pombo.expire($1, '-infinity')", self.id)):
            pass
        self.run(self.db.fetch("UPDATE pombo.policy SET horizon = ''"))
        self.seen["expired"] += self.model.expire(horizon)
        oldest_first = self.dead_ids()
        assert set(oldest_first) == self.model.dead.keys()
        self.model.dead = {id: self.model.dead[id] for id in oldest_first}

    def dead_ids(self):
        sql = "SELECT event_id FROM pombo.dead_letters WHERE subscription = $1 ORDER BY number"
        return [id for (id,) in self.run(self.db.fetch(sql, self.id))]

    @rule(rewound=st.booleans())
    def kill_and_replay(self, rewound):
        """Left to chance, few histories would get this far."""
        self.pause(False)
        for _ in range(min(self.model.max_attempts or 0, 3)):
            self.consume(2, "nack")
        if rewound:
            self.rewind(4, None)
        self.replay_all()

    @rule(picks=picks, by_receipt=st.booleans(), delay=delays)
    def nack(self, picks, by_receipt, delay):
        handles = self.handles(picks, by_receipt)
        named = self.model.named(handles, needs_lease=True)
        assert self.run(ledger.nack(self.db, self.id, handles, delay)) == len(named)
        for id in named:
            self.model.end_lease(id, delay, "lease_expired")

    @rule(picks=picks, by_receipt=st.booleans(), seconds=waits)
    def extend(self, picks, by_receipt, seconds):
        handles = self.handles(picks, by_receipt)
        named = self.model.named(handles, needs_lease=True)
        assert self.run(ledger.extend(self.db, self.id, handles, seconds)) == len(named)
        for id in named:
            self.model.pending[id].hidden_for = seconds
        self.seen["extended"] += len(named)

    @rule(picks=picks, failures=st.lists(st.booleans(), min_size=5, max_size=5), delay=waits)
    def settle(self, picks, failures, delay):
        """As a worker reports its attempts, some of them too late."""
        messages = {message.receipt: message for message in self.messages(picks)}.values()
        attempts = [
            Attempt(message, int(time.time() * 1000), error="webhook_timeout" if failed else None)
            for message, failed in zip(messages, failures, strict=False)
        ]
        self.run(ledger.settle(self.db, self.id, attempts, [each.error and delay for each in attempts]))
        for failed in (True, False):
            receipts = [each.message.receipt for each in attempts if bool(each.error) == failed]
            for id in self.model.named(Handles.of_receipts(receipts), needs_lease=True):
                if failed:
                    self.model.end_lease(id, delay, "webhook_timeout")
                else:
                    self.model.complete(id)

    @rule()
    def tick(self):
        """What upkeep does when nobody pulls."""
        self.run(sweeps.promote_overdue(self.db))
        self.model.promote_due()

    @rule(paused=st.sampled_from([False, False, True]))
    def pause(self, paused):
        self.run(registry.set_paused(self.db, self.workspace, self.id, paused))
        self.model.paused = paused

    @rule(back=st.integers(0, 4), length=st.none() | st.integers(0, 3))
    def rewind(self, back, length):
        since = self.moment - timedelta(milliseconds=back)
        until = None if length is None else since + timedelta(milliseconds=length)
        span = rewinds.Range(since=times.format_time(since), until=until and times.format_time(until))
        self.run(rewinds.request(self.db, self.workspace, self.id, span))
        assert self.run(registry.get(self.db, self.workspace, self.id)).rewinding
        while self.run(rewinds.advance(self.db, self.progress)):
            pass
        assert not self.run(registry.get(self.db, self.workspace, self.id)).rewinding
        for event in self.events:
            at = ids.time_of(event.id)
            if since <= at and not (until and at >= until) and event.id not in self.model.scheduled:
                self.seen["rewound"] += event.id not in self.model.pending
                is_undue = event.deliver_at and times.parse_time(event.deliver_at) > times.now()
                if is_undue and event.id not in self.model.pending:  # it had expired
                    self.model.scheduled[event.id] = event.ordering_key
                else:
                    self.model.add(event.id, event.ordering_key)

    @rule(pick=st.integers(0, 5))
    def replay_one(self, pick):
        [message] = self.messages([pick])
        replay = dead_letters.replay_event(self.db, self.workspace, message.id, dead_letters.Selection())
        if message.id in self.model.dead:
            assert self.run(replay) == [self.id]
            self.model.replay(message.id)
        else:
            with pytest.raises(PomboError, match="dead_event_not_found"):
                self.run(replay)

    @rule()
    def replay_all(self):
        replayed = self.run(dead_letters.replay_all(self.db, self.workspace, dead_letters.Selection()))
        assert replayed == len(self.model.dead)
        self.seen.update(replayed=replayed, merged=len(self.model.dead.keys() & self.model.pending))
        for id in list(self.model.dead):
            self.model.replay(id)

    @invariant()
    def stats_agree(self):
        model, real = self.model, self.run(stats.read(self.db, self.workspace, 0))
        assert (real.published, real.depth, real.scheduled) == (
            len(self.events),
            len(model.pending),
            len(model.scheduled),
        )
        for name in ("completed", "retries", "dlq_inflow"):
            assert getattr(real, name) == model.counts[name], name
        assert real.retry_rate == pytest.approx(model.counts["retries"] / max(model.counts["attempts"], 1))
        assert model.pending or real.oldest_pending_age_seconds == 0

    @invariant()
    def dead_letters_agree(self):
        page = self.run(dead_letters.page(self.db, self.workspace, dead_letters.Query(limit=100)))
        expected = [("evt_" + id, delivery.attempts) for id, delivery in reversed(self.model.dead.items())]
        assert [(letter.event_id, letter.attempts) for letter in page.dead] == expected[:100]

    @rule()
    def drain(self):
        """Whatever is not hidden comes out: no key is stuck."""
        self.pause(False)
        while True:
            before = len(self.handed_out)
            self.pull(100, LONG)
            if len(self.handed_out) == before:
                return
            self.ack(range(len(self.handed_out) - before), by_receipt=True)


class GuardedLedger(Ledger):
    """The same for a webhook with a breaker, on which nobody can ack, nack or extend."""

    ack = nack = extend = consume = None

    def __init__(self, run, db, progress, workspace, kind, settings, seen):
        super().__init__(run, db, progress, workspace, kind, settings, seen)
        self.ordered, self.pushed = kind == "ordered breaker", True
        self.clock_ms = itertools.count(int(time.time() * 1000))

    def new_model(self, delivery, max_attempts):
        max_attempts = max(max_attempts, 3)
        delivery.update(breaker={}, ordered=self.ordered, retry={"max_attempts": max_attempts})
        sql = "INSERT INTO pombo.workspace_settings (workspace, notices) VALUES ($1, true)"
        self.run(self.db.fetch(sql, self.workspace))
        return GuardedQueue(self.ordered, max_attempts)

    @rule(picks=picks, statuses=st.lists(statuses, min_size=5, max_size=5), delay=waits, twice=st.booleans())
    def settle(self, picks, statuses, delay, twice=False):
        messages = {message.id: message for message in self.messages(picks)}.values()
        attempts = [
            Attempt(
                message,
                next(self.clock_ms),
                status=status,
                error=None if status == 200 else f"status_{status}",
                blames_event=status in REFUSALS,
            )
            for message, status in zip(messages, statuses, strict=False)
        ]
        delays = [each.error and delay for each in attempts]
        for _ in range(1 + twice):
            self.run(ledger.settle(self.db, self.id, attempts, delays, (delay, delay)))
        for each in attempts:
            is_free = self.model.record(each.message.id, each.status, delay)
            for id in self.model.named(Handles.of_receipts([each.message.receipt]), needs_lease=True):
                self.seen["refunded"] += is_free
                if is_free:
                    self.model.refund(id)
                elif each.error:
                    self.model.end_lease(id, delay, each.error)
                else:
                    self.model.complete(id)
        oldest_first = self.dead_ids()
        assert set(oldest_first) == self.model.dead.keys()
        self.model.dead = {id: self.model.dead[id] for id in oldest_first}

    @rule(most=st.sampled_from([1, 5]), status=statuses, delay=waits)
    def send(self, most, status, delay):
        """As a worker does."""
        before = len(self.handed_out)
        self.pull(most, LONG)
        if count := len(self.handed_out) - before:
            self.settle(range(count), [status] * count, delay)

    @rule(status=st.sampled_from([400, 500]))
    def kill_and_replay(self, status):
        self.pause(False)
        for _ in range(4):
            self.send(1, status, INSTANT)
        self.replay_all()

    @rule()
    def retry_now(self):
        model = self.model
        delayed = [each for each in model.pending.values() if each.hidden_for and not each.lease]
        due = self.run(health.retry_now(self.db, self.id))
        assert due == (min(len(model.pending), 1) if model.is_open else len(delayed))
        for delivery in delayed:
            delivery.hidden_for = 0
        model.hurry()

    @rule(paused=st.sampled_from([False, False, True]))
    def pause(self, paused):
        if self.model.paused and not paused:
            self.model.hurry()
        super().pause(paused)
        self.model.paused_reason = "user" if paused else None

    @rule()
    def drain(self):
        self.pause(False)
        self.retry_now()
        before = None
        while before != (before := len(self.handed_out)):
            self.send(100, 200, INSTANT)

    @invariant()
    def health_and_notices_agree(self):
        real = self.run(registry.get(self.db, self.workspace, self.id))
        assert (real.health.state == "failing", real.paused_reason) == (
            self.model.is_open,
            self.model.paused_reason,
        )
        # They are taken out, as a rewind waits for the outbox.
        sql = """WITH taken AS (DELETE FROM pombo.outbox WHERE workspace = $1 RETURNING *)
                 SELECT type FROM taken WHERE type <> 'pombo.delivery.dead' ORDER BY number"""
        notices = [type.rpartition(".")[2] for (type,) in self.run(self.db.fetch(sql, self.workspace))]
        assert notices == self.model.notices
        self.seen.update(notices)
        self.model.notices.clear()
