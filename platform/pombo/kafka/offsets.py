"""How far each stage has come through its topics, read from Kafka so that it is known while stages are down."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.errors import KafkaError, for_code

from pombo.kafka import connection, progress, topics
from pombo.kafka.partitioner import partition_of
from pombo.kafka.progress import Progress
from pombo.settings import Settings

Offsets = dict[tuple[str, int], int]  # by topic, without the prefix, and partition

_TIMEOUT_SECONDS = 2
_FRESH_SECONDS = 0.5


class _Unfinished(NamedTuple):
    """The Unix times of a partition's first unfinished records."""

    behind: dict[str, float]  # of the keys that are behind
    rest: float | None  # of any other key


def _age_seconds(times: Iterable[float | None]) -> float:
    oldest = min((at for at in times if at is not None), default=None)
    return 0 if oldest is None else round(max(time.time() - oldest, 0.001), 3)


class ConsumerOffsets:
    """Connects on first use, and again after a failure. Methods raise `UnavailableError`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = asyncio.Lock()
        self._admin: Any = None
        self._reader: Any = None
        self._partitions: dict[str, list[TopicPartition]] = {}
        self._lags: dict[str, tuple[float, asyncio.Task[dict[TopicPartition, _Unfinished]]]] = {}

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[None]:
        async with self._lock:
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    if self._admin is None:
                        await self._connect()
                    yield
            except (KafkaError, OSError) as error:
                await self.aclose()
                raise connection.classify(error) from error
            except asyncio.CancelledError:
                await self.aclose()  # the clients may be half started
                raise

    async def _connect(self) -> None:
        options = connection.client_options(self._settings)
        self._admin = AIOKafkaAdminClient(**options)
        self._reader = AIOKafkaConsumer(
            **options, max_partition_fetch_bytes=1024, fetch_max_wait_ms=50, auto_offset_reset="earliest"
        )
        await self._admin.start()
        await self._reader.start()
        prefix = self._settings.topic_prefix
        read = [prefix + topic for names in topics.READ_BY_STAGE.values() for topic in names]
        for described in await self._admin.describe_topics(read):
            name, count = described["topic"], len(described["partitions"])
            if not count:
                raise for_code(described["error_code"])(name)
            self._partitions[name.removeprefix(prefix)] = [
                TopicPartition(name, index) for index in range(count)
            ]

    async def aclose(self) -> None:
        admin, reader, self._admin, self._reader = self._admin, self._reader, None, None
        if admin is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    asyncio.gather(admin.close(), reader.stop(), return_exceptions=True), 0.5
                )

    def _intake_of(self, workspace: str) -> TopicPartition:
        partitions = self._partitions[topics.INTAKE]
        return partitions[partition_of(workspace.encode(), len(partitions))]

    async def _progress(self, stage: str, partitions: list[TopicPartition]) -> dict[TopicPartition, Progress]:
        group = topics.group_of(self._settings, stage)
        committed = await self._admin.list_consumer_group_offsets(group, partitions=partitions)
        if committed.keys() < set(partitions):
            raise KafkaError(group)  # aiokafka ignores the error of a coordinator that is still loading
        first = await self._reader.beginning_offsets(partitions)
        return {
            each: progress.of_commit(max(first[each], committed[each].offset), committed[each].metadata)
            for each in partitions
        }

    def _named(self, places: Iterable[tuple[str, int]]) -> dict[TopicPartition, tuple[str, int]]:
        return {TopicPartition(self._settings.topic_prefix + place[0], place[1]): place for place in places}

    async def progress(
        self, stage: str, places: Iterable[tuple[str, int]]
    ) -> dict[tuple[str, int], Progress]:
        """Where a stage must go on."""
        named = self._named(places)
        async with self._session():
            found = await self._progress(stage, list(named))
        return {place: found[each] for each, place in named.items()}

    async def ends(self, places: Iterable[tuple[str, int]]) -> Offsets:
        """The offset that each partition's next record will get."""
        if not (named := self._named(places)):
            return {}
        async with self._session():
            ends = await self._reader.end_offsets(list(named))
        return {place: ends[each] for each, place in named.items()}

    async def first_records(self, offsets: Offsets) -> Offsets:
        """The offset of the first record from each offset on. Each partition must have one."""
        named = self._named(offsets)
        async with self._session():
            found = await self._read_one({each: offsets[place] for each, place in named.items()})
        return {named[each]: record.offset for each, record in found.items()}

    async def _read_one(self, offsets: dict[TopicPartition, int]) -> dict[TopicPartition, Any]:
        found: dict[TopicPartition, Any] = {}
        if offsets:
            self._reader.assign(list(offsets))
            for partition, offset in offsets.items():
                self._reader.seek(partition, offset)
            while missing := offsets.keys() - found.keys():
                record = await self._reader.getone(*missing)
                found[TopicPartition(record.topic, record.partition)] = record
            self._reader.unsubscribe()
        return found

    async def intake_end(self, workspace: str) -> int:
        async with self._session():
            partition = self._intake_of(workspace)
            return int((await self._reader.end_offsets([partition]))[partition])

    async def intake_stored(self, workspace: str) -> int:
        async with self._session():
            partition = self._intake_of(workspace)
            return (await self._progress("store", [partition]))[partition].next_of(workspace)

    async def _read_unfinished(self, stage: str) -> dict[TopicPartition, _Unfinished]:
        async with self._session():
            partitions = [each for topic in topics.READ_BY_STAGE[stage] for each in self._partitions[topic]]
            ends = await self._reader.end_offsets(partitions)
            done = await self._progress(stage, partitions)
            unread = await self._read_one(
                {each: at.read for each, at in done.items() if at.read < ends[each]}
            )
        return {
            each: _Unfinished(
                {key: position.timestamp_ms / 1000 for key, position in at.behind.items()},
                unread[each].timestamp / 1000 if each in unread else None,
            )
            for each, at in done.items()
        }

    async def _unfinished(self, stage: str) -> dict[TopicPartition, _Unfinished]:
        asked_at, task = self._lags.get(stage, (0.0, None))
        if task is None or (task.done() and time.monotonic() - asked_at > _FRESH_SECONDS):
            task = asyncio.create_task(self._read_unfinished(stage))
            self._lags[stage] = time.monotonic(), task
        return await asyncio.shield(task)

    async def lag_seconds(self, stage: str) -> float:
        """The age of the oldest record that a stage has not finished."""
        unfinished = await self._unfinished(stage)
        return _age_seconds(at for behind, rest in unfinished.values() for at in (*behind.values(), rest))

    async def intake_lags(self) -> Callable[[str], float]:
        """The same for the store, by workspace. A record that it has not read counts for all of that partition."""
        unfinished = await self._unfinished("store")

        def lag_seconds(workspace: str) -> float:
            behind, rest = unfinished[self._intake_of(workspace)]
            return _age_seconds([behind.get(workspace, rest)])

        return lag_seconds

    async def trim_intake(self) -> None:
        """Delete the intake that is both stored and older than the public topics' retention."""
        before_ms = max(0, int((time.time() - self._settings.topic_retention_days * 86_400) * 1000))
        async with self._session():
            partitions = self._partitions[topics.INTAKE]
            stored = {each: at.offset for each, at in (await self._progress("store", partitions)).items()}
            first = await self._reader.beginning_offsets(partitions)
            young = await self._reader.offsets_for_times(dict.fromkeys(partitions, before_ms))
            edges = {
                each: min(stored[each], young[each].offset if young[each] else stored[each])
                for each in partitions
            }
            if old := {each: RecordsToDelete(edge) for each, edge in edges.items() if edge > first[each]}:
                await self._admin.delete_records(old)
