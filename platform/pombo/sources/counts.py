"""What has become of a source's requests or records."""

from datetime import datetime
from typing import NamedTuple

from pombo.postgres.pool import Connection

_MAX_MESSAGE_CHARACTERS = 500

_ADD = """
    UPDATE pombo.source_counts
    SET accepted = accepted + $2, duplicate = duplicate + $3, refused = refused + $4,
        accepted_at = CASE WHEN $2 + $3 > 0 THEN now() ELSE accepted_at END,
        (refused_at, refusal_cause, refusal_message, refusal_partition, refusal_offset) = (
            SELECT * FROM (VALUES ($5::timestamptz, $6::text, $7::text, $8::integer, $9::bigint),
                                  (refused_at, refusal_cause, refusal_message, refusal_partition, refusal_offset)) known
            ORDER BY 1 DESC NULLS LAST LIMIT 1)
    WHERE source = $1"""


class Refused(NamedTuple):
    at: datetime
    cause: str  # a stable code
    message: str  # it must not quote the body
    partition: int | None = None
    offset: int | None = None


async def add(
    connection: Connection,
    source_id: str,
    accepted: int = 0,
    duplicate: int = 0,
    refused: int = 0,
    last: Refused | None = None,
) -> None:
    """In the caller's transaction, if it has one. A source that has been deleted counts nothing."""
    if last:
        last = last._replace(message=last.message[:_MAX_MESSAGE_CHARACTERS].replace("\0", ""))
    await connection.execute(_ADD, source_id, accepted, duplicate, refused, *(last or [None] * 5))
