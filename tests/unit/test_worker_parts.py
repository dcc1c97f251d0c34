"""The parts of a worker that take the time as an argument."""

import math

import pytest

from pombo.destinations.batch import REFUSALS
from pombo.queue.messages import Attempt, Message
from pombo.queue.starts import START_SECONDS, Grant, may_start
from pombo_processors.deliver.health import Health
from pombo_processors.deliver.limits import RateLimit, free_slots
from pombo_processors.deliver.prefetch import Prefetch
from pombo_processors.deliver.sockets import MAX_OF_CUSTOMER, Owner, Sockets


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


def answered(status):
    return Attempt(
        None, 0, status=status, error=None if status == 200 else "failed", blames_event=status in REFUSALS
    )


def test_health_lasts_from_a_success_to_the_third_failure_in_a_row():
    health, seen = Health(), []
    for status in (500, 200, 500, 400, 200, 500, 400, 410, 500):
        health.record(answered(status), now=0)
        seen.append(int(health.is_healthy))
    assert seen == [0, 1, 1, 1, 1, 1, 1, 0, 0]
    assert not health.is_open and health.max_in_flight(32) == 32


@pytest.mark.parametrize(
    ("statuses", "is_open"),
    [([500, 500], False), ([500, 400, 500, 500], True), ([400, 413, 415, 422], False), ([410], True)],
)
def test_a_breaker_opens_for_the_receivers_faults_alone(statuses, is_open):
    health = Health()
    health.has_breaker = True
    for status in statuses:
        health.record(answered(status), now=0)
    assert (health.is_open, health.max_in_flight(32)) == (is_open, 1 if is_open else 32)


def test_after_an_outage_the_rate_and_the_requests_at_once_rise():
    health = Health()
    health.has_breaker = True
    health.restore(failures_in_a_row=3, has_succeeded=False)
    at_once = []
    for _ in range(4):
        health.record(answered(200), now=100)
        at_once.append(health.max_in_flight(4))
    assert at_once == [2, 3, 4, 4]
    assert [health.rate_per_second(now) for now in (100, 101, 104, 105)] == [20, 80, 5120, None]


def take_all(sockets, owner, **options):
    count = free_slots(256, sockets.held_by(owner), sockets.free_for(owner, **options), math.inf)
    sockets.take(owner, count)
    return count


def test_a_customer_cannot_take_its_workspaces_sockets_nor_a_workspace_the_processors():
    sockets = Sockets(4096)
    assert sum(take_all(sockets, Owner("a", "greedy", f"s{n}")) for n in range(20)) == MAX_OF_CUSTOMER
    assert take_all(sockets, Owner("a", "quiet", "q")) == MAX_OF_CUSTOMER / 2
    for number in range(50):
        take_all(sockets, Owner("a", None, f"own{number}"))
    assert sockets.free == 2048 and take_all(sockets, Owner("b", None, "b")) == 256


def test_customers_whose_receivers_have_failed_leave_sockets_to_the_others():
    sockets = Sockets(4096)
    owners = [Owner("a", f"c{number}", f"s{number}") for number in range(3000)]
    held = [take_all(sockets, owner, has_failed=True) for owner in owners]
    assert held[-1] == 0 and sockets.free_for(Owner("a", "quiet", "q")) == MAX_OF_CUSTOMER
    for owner, count in zip(owners, held, strict=True):
        sockets.give_back(owner, count)
    assert (sockets.free, sockets.free_in("a")) == (4096, 2048)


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
