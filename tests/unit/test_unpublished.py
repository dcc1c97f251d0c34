"""What the tap is handed after it has failed. It reads from the table whatever comes without its events."""

import asyncio
from types import SimpleNamespace

import pytest

from pombo.errors import UnavailableError
from pombo.store.unpublished import Unpublished
from pombo.store.writer import Stored

MIB = 1024 * 1024


class Tap:
    def __init__(self):
        self.is_away = True

    async def publish(self, stored):
        if self.is_away:
            raise UnavailableError("away")
        self.got = {
            workspace: [(each.last_seq, len(each.events)) for each in writes]
            for workspace, writes in stored.items()
        }


def one_event(seq, size_bytes=10):
    return Stored([SimpleNamespace(data=b"x" * size_bytes)], seq, "org", ())


@pytest.fixture
async def after_a_failure():
    unpublished = Unpublished(tap := Tap())
    unpublished.add("shop", one_event(1))
    with pytest.raises(UnavailableError):
        await unpublished.publish()
    tap.is_away = False
    return unpublished, tap


async def test_what_is_stored_between_two_tries_need_not_be_read_back(after_a_failure):
    unpublished, tap = after_a_failure
    unpublished.add("shop", one_event(2))
    await unpublished.publish()
    assert tap.got == {"shop": [(1, 0), (2, 1)]}


async def test_a_workspace_without_room_loses_its_copies_and_does_not_wait(after_a_failure):
    unpublished, tap = after_a_failure
    unpublished.add("quiet", one_event(1))
    for seq in range(2, 100):
        await asyncio.wait_for(unpublished.wait_for_room("shop"), 10)
        unpublished.add("shop", one_event(seq, MIB))
    await unpublished.publish()
    assert tap.got["quiet"] == [(1, 1)]
    assert tap.got["shop"][-1][0] == 99
    assert sum(count for _, count in tap.got["shop"]) <= 7
