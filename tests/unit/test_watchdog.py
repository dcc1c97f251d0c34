"""When a partition that stands still counts as stuck."""

import pytest

from pombo_processors.consumer.watchdog import Watchdog

A, B, C = ("dead", 0), ("dead", 1), ("deliveries", 0)


def verdicts(*checks, stage_was_full=False):
    """Each check maps a partition to its position and its end."""
    watchdog = Watchdog()
    return [
        watchdog.check(
            {place: position for place, (position, _) in check.items()},
            {place: end for place, (_, end) in check.items()},
            stage_was_full=stage_was_full,
        )
        for check in checks
    ]


@pytest.mark.parametrize("per_check", [300, 3000, 3333, 3334, 7000, 15_000])
def test_a_burst_that_is_read_one_partition_after_another_is_no_fault(per_check):
    size = 3334
    checks = [
        {("dead", number): (min(max(read - number * size, 0), size), size) for number in range(12)}
        for read in range(0, 12 * size + 2 * per_check, per_check)
    ]
    assert not any(verdicts(*checks))


def test_an_app_that_hands_over_nothing_is_stuck_at_the_second_check():
    assert verdicts(*[{A: (5, 9), B: (3, 3)}] * 2) == [{}, {A: 5}]


def test_a_record_that_has_only_just_come_is_no_fault():
    assert not any(verdicts({A: (5, 5)}, {A: (5, 6)}, {A: (6, 7)}, {A: (7, 8)}))


def test_a_partition_is_stuck_if_it_stands_still_while_others_keep_up():
    checks = [{A: (5, 9), C: (100 * number, 100 * number + 3)} for number in range(3)]
    assert verdicts(*checks) == [{}, {}, {A: 5}]


def test_a_partition_is_stuck_if_it_stands_still_once_the_backlog_is_read():
    checks = [{A: (5, 9), B: (min(1000 * number, 3000), 3000)} for number in range(5)]
    assert verdicts(*checks) == [{}, {}, {}, {}, {A: 5}]


@pytest.mark.parametrize("stage_was_full", [False, True])
def test_a_backlog_that_never_ends_does_not_hide_a_stuck_partition_for_ever(stage_was_full):
    checks = [{A: (5, 9), B: (1000 * number, 10**9)} for number in range(152)]
    assert verdicts(*checks, stage_was_full=stage_was_full) == [{}] * 151 + [{A: 5}]


def test_a_stage_that_waits_for_postgres_is_never_at_fault():
    assert not any(verdicts(*[{A: (5, 9000), B: (0, 70)}] * 1000, stage_was_full=True))
