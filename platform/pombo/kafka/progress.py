"""How far a stage has come in a partition whose keys move at their own pace.

The offset that it commits is that of the first unfinished record, so whoever reads only that skips nothing. The rest
goes into the commit's metadata, as a note.
"""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import CommitFailedError

_MAX_NOTE_BYTES = 1000  # a broker takes 4,096 by default


class Position(NamedTuple):
    offset: int
    timestamp_ms: int


def name_of(key: bytes | None) -> str:
    return (key or b"").decode("latin-1")


class Progress(msgspec.Struct, array_like=True):
    """Every record before `read` is finished, but for those of the keys in `behind`, from their positions on."""

    read: int
    behind: dict[str, Position] = {}

    @property
    def offset(self) -> int:
        return min([self.read, *(position.offset for position in self.behind.values())])

    def next_of(self, key: str) -> int:
        return self.behind[key].offset if key in self.behind else self.read

    def note(self) -> str:
        """If too many keys are behind, it names the furthest, and claims less of the others."""
        named: dict[str, Position] = {}
        size_bytes = 30
        for key, position in sorted(self.behind.items(), key=lambda item: item[1]):
            size_bytes += len(msgspec.json.encode({key: position}))
            if size_bytes > _MAX_NOTE_BYTES:
                return msgspec.json.encode(Progress(position.offset, named)).decode()
            named[key] = position
        return msgspec.json.encode(self).decode() if named else ""


def of_commit(offset: int, note: str | None) -> Progress:
    """A note counts only beside the offset that it was written for: tools that move an offset may keep its metadata."""
    try:
        progress = msgspec.json.decode(note or "", type=Progress)
    except msgspec.DecodeError:
        return Progress(offset)
    return progress if progress.offset == offset else Progress(offset)


async def commit(consumer: Any, checkpoint: Mapping[Any, Progress]) -> None:
    """For the partitions that aiokafka's consumer still owns. One that a rebalance overtakes only leads to repeats."""
    owned = consumer.assignment()
    noted = {
        TopicPartition(*each): (at.offset, at.note()) for each, at in checkpoint.items() if each in owned
    }
    with contextlib.suppress(CommitFailedError):
        await consumer.commit(noted)
