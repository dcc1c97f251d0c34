"""The parts of a worker that take the time as an argument."""

import math

import pytest

from pombo.queue.messages import Message
from pombo.queue.starts import START_SECONDS, Grant, may_start
from pombo_processors.deliver.health import Health
from pombo_processors.deliver.limits import RateLimit, free_slots
from pombo_processors.deliver.prefetch import Prefetch


def test_a_rate_lets_one_request_go_and_then_spaces_them():
    rate = RateLimit(now=0)
    assert rate.seconds_until_allowed(0.5, now=0) == 0
    rate.spend(1)
    assert [rate.seconds_until_allowed(0.5, now) for now in (0, 1.5, 2)] == [2, 0.5, 0]


@pytest.mark.parametrize(("per_second", "burst"), [(1, 1), (1000, 50), (None, math.inf)])
def test_idle_time_saves_up_only_a_small_burst(per_second, burst):
    rate = RateLimit(now=0)
    rate.seconds_until_allowed(per_second, now=3600)
    assert rate.tokens == burst


def test_a_worker_takes_at_most_half_of_the_sockets_that_are_left():
    free, held = 100, []
    for _ in range(4):
        held.append(free_slots(256, 0, free, math.inf))
        free -= held[-1]
    assert held == [50, 25, 13, 6]
    assert free_slots(256, 50, 50, math.inf) == 0
    assert (free_slots(8, 5, 100, math.inf), free_slots(8, 5, 100, 1.9), free_slots(2, 5, 100, 9)) == (
        3,
        1,
        0,
    )


def test_health_lasts_from_a_success_to_the_third_failure_in_a_row():
    health, seen = Health(), []
    for succeeded in (False, True, False, False, True, False, False, False, False):
        health.record(succeeded)
        seen.append(int(health.is_healthy))
    assert seen == [0, 1, 1, 1, 1, 1, 1, 0, 0]


def test_prefetch_has_room_for_what_the_receiver_just_took():
    prefetch = Prefetch()
    for now in (10.0, 10.15, 10.16):
        prefetch.count_request(now)
    assert [prefetch.room(now) for now in (10.17, 10.3, 11)] == [3, 2, 0]


def test_time_spent_prefetched_counts_as_waiting():
    prefetch = Prefetch()
    prefetch.fill(
        [[Message(id, 1, 0, 1.0, b"") for id in batch] for batch in ("ab", "c")], Grant(0, 10), now=10
    )
    assert [(each.id, each.waited_seconds) for each in prefetch.take(0, now=10.25)] == [
        ("a", 1.25),
        ("b", 1.25),
    ]
    assert len(prefetch) == 1


def test_what_joins_prefetched_messages_does_not_prolong_their_grant():
    prefetch, batch = Prefetch(), [Message("a", 1, 0, 0, b"")]
    prefetch.fill([batch], Grant(0, 10), now=10)
    prefetch.fill([batch], Grant(0, 10.3), now=10.3)
    assert prefetch.take(0, now=10.6) == prefetch.take(1, now=10.4) == []
    assert (prefetch.take_lapsed(10.6), len(prefetch)) == (batch, 1)
    assert prefetch.take(0, now=10.6) == batch


def test_prefetch_is_low_before_it_is_empty_but_only_for_a_quick_receiver():
    prefetch = Prefetch()
    prefetch.fill([[Message("a", 1, 0, 0, b"")]] * 3, Grant(0, 10), now=10)
    lows = []
    for requests in (3, 30):
        for _ in range(requests):
            prefetch.count_request(10)
        lows.append(prefetch.is_low())
    assert lows == [False, True]


def test_a_grant_holds_for_its_own_revision_until_it_lapses():
    grant = Grant(revision=3, asked_at=10)
    assert may_start(grant, 3, 10 + START_SECONDS - 0.01)
    assert not may_start(grant, 3, 10 + START_SECONDS)
    assert not may_start(grant, 4, 10)
