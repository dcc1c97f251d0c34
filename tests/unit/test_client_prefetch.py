"""How many messages a consume loop asks for."""

from types import SimpleNamespace

import pytest

from pombo.client.prefetch import Prefetch


def messages(*counts, max_attempts=None):
    return [SimpleNamespace(delivery_count=count, max_attempts=max_attempts) for count in counts]


def sizes(prefetch, handler_seconds, pulls=9):
    asked = []
    for _ in range(pulls):
        asked.append(prefetch.size(1))
        prefetch.split(messages(*[1] * asked[-1]))
        prefetch.note_handled(handler_seconds)
    return asked


@pytest.mark.parametrize(
    ("concurrency", "handler_seconds", "expected"),
    [
        (1, 0, [1, 2, 4, 8, 16, 32, 64, 100, 100]),
        (1, 0.125, [1, 2, 4, 8, 9, 9, 9, 9, 9]),
        (1, 1.5, [1] * 9),
        (8, 2, [1, 2, 4, 5, 5, 5, 5, 5, 5]),
    ],
)
def test_it_grows_to_a_seconds_work(concurrency, handler_seconds, expected):
    assert sizes(Prefetch(concurrency), handler_seconds) == expected


def test_it_shrinks_after_one_long_job():
    prefetch = Prefetch(1)
    sizes(prefetch, 0)
    prefetch.note_handled(10)
    assert prefetch.size(1) == 1


def test_a_last_attempt_is_held_only_at_the_front():
    prefetch = Prefetch(4)
    sizes(prefetch, 0)
    pulled = messages(3, 1, 4, 2, max_attempts=3)
    assert prefetch.split(pulled) == ([pulled[0], pulled[1], pulled[3]], [pulled[2]])
    assert prefetch.size(4) == 1
