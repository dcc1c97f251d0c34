"""Who gets a shared place next."""

import asyncio

import pytest

from pombo.runtime.turns import Turns


class Places:
    def __init__(self, count):
        self.turns = Turns(count)
        self.granted = []

    async def ask(self, *workspaces):
        async def take(workspace):
            await self.turns.take(workspace)
            self.granted.append(workspace)

        tasks = [asyncio.create_task(take(each)) for each in workspaces]
        await asyncio.sleep(0)
        return tasks

    async def end(self, workspace, held_seconds=0):
        self.turns.end(workspace, held_seconds)
        await asyncio.sleep(0)


async def test_no_workspace_takes_every_place_but_pombo_itself_may():
    places = Places(10)
    await places.ask(*"a" * 20, *"b" * 20, "c")
    assert "".join(places.granted) == "aaaaabbbc"

    places = Places(10)
    await places.ask(*[None] * 11)
    assert len(places.granted) == 10


async def test_a_quiet_workspace_goes_before_heavy_ones_that_asked_first():
    places = Places(1)
    for heavy in "ab":
        await places.ask(heavy)
        await places.end(heavy, held_seconds=1e6)
    await places.ask("holder", "a", "b", "quiet")

    for _ in range(3):
        await places.end(places.granted[-1])

    assert places.granted[2:] == ["holder", "quiet", "a", "b"]


async def test_a_heavy_workspace_is_not_passed_over_for_ever():
    places = Places(1)
    await places.ask("heavy")
    await places.end("heavy", held_seconds=0.001)
    await places.ask("holder", "heavy")
    await asyncio.sleep(0.3)
    await places.ask("quiet")

    await places.end("holder")

    assert places.granted[-1] == "heavy"


@pytest.mark.parametrize("just_granted", [False, True])
async def test_a_cancelled_wait_loses_no_place(just_granted):
    places = Places(1)
    _, cancelled, last = await places.ask("a", "b", "c")

    if just_granted:
        places.turns.end("a", 0)
    cancelled.cancel()
    if not just_granted:
        places.turns.end("a", 0)

    await asyncio.wait_for(last, 30)
    assert places.granted == ["a", "c"]
