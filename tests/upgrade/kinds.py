"""Every kind of stored state, as a pair of functions.

`write_x(site, tenant)` leaves the state in a workspace of its own, and returns notes, which must be JSON values.
After the upgrade, `find_x(site, tenant, **notes)` finds it again. The workspace's history and subscriptions are
compared for every kind, without a word from either.

For a kind that the first release can write, make the data set again: `python -m tests.upgrade.dataset`. Mark any
other with `@written_by(since=…)`.
"""

from tests.upgrade import states, states_of_version_3

_FUNCTIONS = {**vars(states), **vars(states_of_version_3)}


def writers(version):
    """By name, the writers that the release of this version runs."""
    return {
        name.removeprefix("write_"): function
        for name, function in _FUNCTIONS.items()
        if name.startswith("write_")
        for since, until in [getattr(function, "versions", (1, version))]
        if since <= version <= until
    }


def finder(name):
    return _FUNCTIONS[f"find_{name}"]
