"""The committed records in a fetch's bytes. Anyone may have written them, so one that cannot be read costs only itself."""

import asyncio
import struct
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, Protocol

import cramjam
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.util import decode_varint

from pombo.kafka.broker import Fetched

MAX_BATCH_BYTES = 32 * 1024 * 1024  # once it is decompressed

_RECORDS_A_TURN = 250  # of the event loop
_BYTES_A_TURN = 1024 * 1024  # also a record's bound, as millions of tiny headers would take long to read
_LENGTH_END = 12
_CODEC_AT = 22
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_GZIP, _SNAPPY, _LZ4, _ZSTD = 1, 2, 3, 4
_JAVA_SNAPPY = b"\x82SNAPPY\0"  # then two versions, and blocks behind their lengths

_HEADER = struct.Struct(">qi9xhi8xqq6xi")
_INT = struct.Struct(">i")
_scratch = memoryview(bytearray(0))


class _Header(NamedTuple):
    base_offset: int
    length: int
    attributes: int
    last_offset_delta: int
    max_timestamp_ms: int
    producer: int
    records: int


class Record(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Unreadable(NamedTuple):
    offset: int
    records: int
    code: str
    message: str


class Run(NamedTuple):
    """Neighbours in one batch. It has no records where it only passes an aborted batch or a transaction's marker."""

    records: list[Record | Unreadable]
    next_offset: int
    appended_ms: int | None  # by the broker's clock; None if the topic keeps the producer's time


def _split(batches: bytes) -> Iterator[tuple[_Header, bytes]]:
    start = 0
    while start + _HEADER.size <= len(batches):
        header = _Header._make(_HEADER.unpack_from(batches, start))
        end = start + _LENGTH_END + max(header.length, _HEADER.size - _LENGTH_END)
        if end > len(batches):
            return
        yield header, batches[start:end]
        start = end


def _appended_ms(header: _Header) -> int | None:
    return header.max_timestamp_ms if header.attributes & _APPEND_TIME else None


def first_appended_ms(fetched: Fetched) -> int | None:
    return next((_appended_ms(header) for header, _ in _split(fetched.batches)), None)


def _decompress(codec: int, data: bytes, room: memoryview) -> bytes:
    """Raises `cramjam.DecompressionError`, also if there is too little room."""
    if codec != _SNAPPY:
        module: Any = {_GZIP: cramjam.gzip, _LZ4: cramjam.lz4, _ZSTD: cramjam.zstd}[codec]
        return bytes(room[: module.decompress_into(data, room)])
    if not data.startswith(_JAVA_SNAPPY):
        return bytes(room[: cramjam.snappy.decompress_raw_into(data, room)])
    start, size = 16, 0
    while start + _INT.size < len(data):
        end = start + _INT.size + max(_INT.unpack_from(data, start)[0], 0)
        size += cramjam.snappy.decompress_raw_into(data[start + _INT.size : end], room[size:])
        start = end
    return bytes(room[:size])


async def _plain(batch: bytes) -> bytes:
    """The same batch without compression. A large one is left to a thread."""
    global _scratch
    if not (codec := batch[_CODEC_AT] & _CODEC):
        return batch
    head, data = bytearray(batch[: _HEADER.size]), batch[_HEADER.size :]
    head[_CODEC_AT] &= ~_CODEC
    _scratch = _scratch or memoryview(bytearray(1024 * 1024))
    try:
        return bytes(head) + _decompress(codec, data, _scratch)
    except cramjam.DecompressionError:
        return await asyncio.to_thread(
            lambda: bytes(head) + _decompress(codec, data, memoryview(bytearray(MAX_BATCH_BYTES)))
        )


def _one_by_one(header: _Header, batch: bytes, skipped: int) -> Iterator[list[Record | Unreadable]]:
    """A broker checks where each record ends, but takes a header's name that is not UTF-8."""
    head, buffer = batch[: _HEADER.size - _INT.size] + _INT.pack(1), bytearray(batch)
    some: list[Record | Unreadable] = []
    end = yielded_end = _HEADER.size
    for number in range(header.records):
        length, body = decode_varint(buffer, start := end)
        end = body + length
        if number < skipped:
            continue
        _, after_time = decode_varint(buffer, body + 1)
        offset = header.base_offset + decode_varint(buffer, after_time)[0]
        if length > _BYTES_A_TURN:
            some.append(Unreadable(offset, 1, "payload_too_large", f"the record is {length} bytes"))
        else:
            try:
                some.append(next(iter(DefaultRecordBatch(head + batch[start:end]))))
            except (ValueError, CorruptRecordException):
                some.append(
                    Unreadable(offset, 1, "invalid_body", "the names of a record's headers must be UTF-8")
                )
        if len(some) == _RECORDS_A_TURN or end > yielded_end + _BYTES_A_TURN or number == header.records - 1:
            yield some
            some, yielded_end = [], end


def _in_lists(header: _Header, batch: bytes) -> Iterator[list[Record | Unreadable]]:
    """Each takes only a moment to read."""
    count = 0
    if len(batch) <= _BYTES_A_TURN:
        # Behind a generator, as aiokafka's iterator may be started only once.
        records = (record for record in DefaultRecordBatch(batch))
        with suppress(ValueError, CorruptRecordException):
            while some := list(islice(records, _RECORDS_A_TURN)):
                count += len(some)
                yield some
            return
    yield from _one_by_one(header, batch, count)


async def runs(fetched: Fetched, offset: int) -> AsyncGenerator[Run, None]:
    """From `offset` on, which may lie within the first batch."""
    aborted = sorted(fetched.aborted, key=lambda each: -each[1])
    aborting: set[int] = set()
    for header, batch in _split(fetched.batches):
        end, appended_ms = header.base_offset + header.last_offset_delta + 1, _appended_ms(header)
        while aborted and aborted[-1][1] < end:
            aborting.add(aborted.pop()[0])
        if header.attributes & _CONTROL:
            aborting.discard(header.producer)
        elif not (header.attributes & _TRANSACTIONAL and header.producer in aborting):
            try:
                if not DefaultRecordBatch(batch).validate_crc():
                    raise CorruptRecordException
                for records in _in_lists(header, await _plain(batch)):
                    if records[0].offset < offset:
                        records = [record for record in records if record.offset >= offset]
                        await asyncio.sleep(0)
                    if records:
                        yield Run(records, offset := records[-1].offset + 1, appended_ms)
            except (cramjam.DecompressionError, CorruptRecordException, ValueError, IndexError):
                cause = f"its batch is damaged, or over {MAX_BATCH_BYTES >> 20} MiB once decompressed"
                first = max(offset, header.base_offset)
                yield Run([Unreadable(first, end - first, "invalid_body", cause)], offset := end, appended_ms)
        if offset < end:
            yield Run([], offset := end, appended_ms)
