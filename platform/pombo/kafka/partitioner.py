"""Where Kafka's default partitioner puts a key: by murmur2, worked out here because every event's id is a key."""

import struct
from functools import lru_cache

_SEED, _M, _MASK = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


@lru_cache(maxsize=4096)
def _state_after(words: bytes, key_length: int) -> int:
    """The ids of one call differ only after their last whole word, and so share this."""
    state = _SEED ^ key_length
    for (word,) in struct.iter_unpack("<I", words):
        word = word * _M & _MASK
        state = (state * _M ^ (word ^ word >> 24) * _M) & _MASK
    return state


def partition_of(key: bytes, partitions: int) -> int:
    length = len(key)
    state = _state_after(key[: length & ~3], length)
    if length & 3:
        state = (state ^ int.from_bytes(key[length & ~3 :], "little")) * _M & _MASK
    state = (state ^ state >> 13) * _M & _MASK
    return ((state ^ state >> 15) & 0x7FFFFFFF) % partitions
