"""Reads one workspace's Kafka sources, on connections of its own, so that it waits for no other workspace's topics."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, closing

from pombo.errors import MisconfiguredError, UnavailableError
from pombo.kafka import batches
from pombo.kafka.batches import Run
from pombo.kafka.broker import MAX_WAIT_SECONDS, Address, Broker, Fetched, Place, Topic, by_leader
from pombo.kafka.tenant_topics import inbound_name
from pombo.model import times
from pombo.runtime import turns
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import background, retry_forever
from pombo.sources import counts
from pombo.sources.kafka import cursors
from pombo.sources.kafka.cursors import Cursor, StaleError
from pombo.sources.kafka.intake import Batch, Intake
from pombo.sources.kafka.readers import Work
from pombo_processors.consumer.stage import Services

_FETCH_BYTES = 1024 * 1024
_PARTITION_SECONDS = 0.25  # of one fetch, after which the workspace's other partitions go first
_TURN_SECONDS = 0.002  # of the event loop
_MIN_ROUND_SECONDS = 0.02  # under a trickle, so that records share batches
_REST_SECONDS = 0.5  # of a partition whose fetch failed
_RESTART_SECONDS = 0.1
_MISSING_SECONDS = 10  # a source exists a moment before its topic
_BATCHES_A_SECOND = 10  # under `events_per_second`


class _Pace:
    """Holds a workspace to its `events_per_second`. It may save up for one second."""

    def __init__(self, events_per_second: int | None) -> None:
        self._per_second = events_per_second
        self._free_at = time.monotonic()
        self.batch_events = events_per_second and max(events_per_second // _BATCHES_A_SECOND, 1)

    async def wait(self) -> None:
        await asyncio.sleep(max(self._free_at - time.monotonic(), 0))

    def spend(self, events: int) -> None:
        if self._per_second:
            self._free_at = max(self._free_at, time.monotonic() - 1) + events / self._per_second


def _in_pieces(run: Run, most: int | None) -> Iterator[Run]:
    start = 0
    while most and start + most < len(run.records):
        yield Run(run.records[start : start + most], run.records[start + most].offset, run.appended_ms)
        start += most
    yield run._replace(records=run.records[start:]) if start else run


async def _runs(
    fetched: list[tuple[Cursor, Fetched]], most: int | None
) -> AsyncGenerator[tuple[Cursor, Run], None]:
    """Of at most so many records each. What a partition has no time for is fetched again."""
    yielded_at = time.monotonic()
    for cursor, records in fetched:
        deadline, now = time.monotonic() + _PARTITION_SECONDS, 0.0
        async with aclosing(batches.runs(records, cursor.next_offset)) as runs:
            async for run in runs:
                for piece in _in_pieces(run, most):
                    yield cursor, piece
                    if (now := time.monotonic()) > deadline:
                        break
                if now > deadline:
                    break
                if now > yielded_at + _TURN_SECONDS:
                    await asyncio.sleep(0)
                    yielded_at = time.monotonic()


class Reader:
    """It may be cancelled at any moment: see `cursors`."""

    def __init__(
        self, services: Services, intake: Intake, places: turns.Turns, workspace: str, work: Work
    ) -> None:
        self.work = work
        self._settings, self._db = services.settings, services.db
        self._intake = intake
        self._places = places
        self._workspace = workspace
        self._sources = {inbound_name(self._settings, workspace, each.name): each for each in work.sources}
        self._pace = _Pace(work.events_per_second)
        self._started_at = time.monotonic()
        self._topics: dict[str, Topic] = {}

    async def run(self) -> None:
        turns.workspace.set(self._workspace)
        while True:
            with contextlib.suppress(StaleError):
                await retry_forever(self._follow_all)
            await asyncio.sleep(_RESTART_SECONDS)

    async def _follow_all(self) -> None:
        """Until a topic, a leader or a cursor is no longer what it was at the start."""
        with closing(Broker(self._settings)) as broker:
            self._topics = await broker.describe(self._sources)
            leaders = by_leader(self._topics)
            async with background(*(self._follow(leader, places) for leader, places in leaders.items())):
                while True:
                    # What has just been created or has just failed is likely to change soon.
                    await asyncio.sleep(
                        min(0.1 + (time.monotonic() - self._started_at) / 4, MAX_WAIT_SECONDS)
                    )
                    await self._check_topics(broker, list(self._sources))
                    self._warn_of_missing_topics()

    async def _check_topics(self, broker: Broker, names: list[str]) -> None:
        found = await broker.describe(names)
        if any(found.get(name) != self._topics.get(name) for name in names):
            self._started_at = time.monotonic()
            raise StaleError

    def _warn_of_missing_topics(self) -> None:
        missing = sorted(self._sources.keys() - self._topics.keys())
        if missing and time.monotonic() > self._started_at + _MISSING_SECONDS:
            warn_throttled(
                MisconfiguredError(
                    f"the topic {missing[0]} is missing, or hidden by Kafka's ACLs; create it, or delete its source"
                )
            )

    async def _follow(self, leader: Address, places: list[Place]) -> None:
        wanted = [(self._sources[name], self._topics[name].id, partition) for name, partition in places]
        queue = dict(zip(places, await cursors.load(self._db, self._workspace, wanted), strict=True))
        rests: dict[Place, float] = {}
        with closing(Broker(self._settings, leader)) as broker:
            while True:
                now = time.monotonic()
                rests = {place: until for place, until in rests.items() if until > now}
                offsets = {place: cursor.next_offset for place, cursor in queue.items() if place not in rests}
                if not offsets:
                    await asyncio.sleep(min(rests.values()) - now)
                    continue
                fetched = await broker.fetch(
                    offsets, _REST_SECONDS if rests else MAX_WAIT_SECONDS, _FETCH_BYTES
                )
                if not fetched:
                    continue
                fetched_at = time.monotonic()
                # A fetch names its topic, so only this shows that the answer was not a newer one's.
                await self._check_topics(broker, list({name for name, _ in fetched}))
                for place, answer in fetched.items():
                    queue[place] = queue.pop(
                        place
                    )  # to the back, as a broker fills its answer from the front
                    if answer.error_code:
                        await self._handle_error(broker, place, queue[place], answer)
                        rests[place] = fetched_at + _REST_SECONDS
                await self._publish(
                    [(queue[place], each) for place, each in fetched.items() if not each.error_code]
                )
                if sum(len(each.batches) for each in fetched.values()) < _FETCH_BYTES // 16:
                    await asyncio.sleep(max(fetched_at + _MIN_ROUND_SECONDS - time.monotonic(), 0))

    async def _handle_error(self, broker: Broker, place: Place, cursor: Cursor, answer: Fetched) -> None:
        if not answer.is_out_of_range:
            if refusal := answer.refusal(place[0]):
                warn_throttled(refusal)
            return
        if (start := (await broker.starts([place])).get(place)) is None:
            raise UnavailableError("a partition of a Kafka source has no leader; try again")
        lost = None
        if start > cursor.next_offset:
            message = f"Kafka deleted the records {cursor.next_offset} to {start - 1} before they were read"
            lost = counts.Refused(times.now(), "records_deleted", message, cursor.partition, start - 1)
        await self._check_topics(broker, [place[0]])
        await cursors.move(self._db, self._workspace, cursor, start, lost)
        raise StaleError

    async def _publish(self, fetched: list[tuple[Cursor, Fetched]]) -> None:
        """In batches, each of which waits for the workspace's limit and for its turn."""
        async with aclosing(_runs(fetched, self._pace.batch_events)) as runs:
            waiting = await anext(runs, None)
            while waiting:
                await self._pace.wait()
                with await self._places.take(self._workspace):
                    batch = Batch(self._pace.batch_events)
                    while waiting:
                        cursor, run = waiting
                        if (taken := batch.add(cursor, *run)) is not None:
                            waiting = cursor, run._replace(records=run.records[taken:])
                            break
                        waiting = await anext(runs, None)
                await self._intake.check_types(self._workspace, batch)
                with await self._places.take(self._workspace):
                    self._pace.spend(await self._intake.send(self._workspace, batch))
