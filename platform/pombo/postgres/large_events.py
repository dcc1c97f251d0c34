"""Bounds in bytes on what one statement reads. See `large_events.sql`."""

from collections.abc import Iterable
from itertools import accumulate

LARGE_BYTES = 4096  # a source's event with more data is noted
READ_BYTES = 4 * 1024 * 1024

# Of a row of `stored_events`. A small value is never looked up, and a large one is not unpacked.
BYTES_OF_ROW = f"""CASE WHEN pg_column_size(payload) > {LARGE_BYTES} OR pg_column_compression(payload) IS NOT NULL
                        THEN pombo.large_bytes(account_id, id) ELSE 0 END"""


def count_fitting(sizes: Iterable[int]) -> int:
    """How many of the first make up `READ_BYTES`."""
    return sum(before < READ_BYTES for before in [0, *accumulate(sizes)][:-1])
