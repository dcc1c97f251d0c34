"""The limits on test requests, beyond those of one subscription."""

from contextlib import ExitStack

import pytest

from pombo.errors import PomboError
from pombo_api.auth.trial_limits import TrialLimits


def admitted(limits, callers, keep=None):
    """How many of these (workspace, customer) pairs get a test, each on a new subscription."""
    count = 0
    for workspace, customer in callers:
        try:
            with ExitStack() as test:
                test.enter_context(limits.admit(workspace, customer, repr((workspace, customer, count))))
                count += 1
                if keep:
                    keep.push(test.pop_all())
        except PomboError as error:
            assert error.code == "rate_limited"
    return count


@pytest.mark.parametrize(
    ("callers", "in_a_row"),
    [([("w", "acme")] * 100, 30), ([("w", None)] * 300, 100), ([("w", f"c{n}") for n in range(1000)], 300)],
    ids=["customer", "keys", "customers"],
)
def test_new_subscriptions_do_not_get_around_a_callers_limit(callers, in_a_row):
    limits = TrialLimits()
    assert in_a_row <= admitted(limits, callers) < 1.5 * in_a_row
    assert admitted(limits, [("other", "acme"), ("w", None if callers[0][1] else "acme")]) == 2


def test_those_who_hold_many_places_leave_some_for_those_who_hold_none():
    limits = TrialLimits()
    with ExitStack() as waiting:
        assert 180 < admitted(limits, [("w", f"c{n}") for n in range(20) for _ in range(10)], waiting) < 200
        assert admitted(limits, [(f"w{n}", None) for n in range(8) for _ in range(60)], waiting) < 320
        assert admitted(limits, [("quiet", None)], waiting) == 1
    assert admitted(limits, [("w7", None)] * 20) == 20
