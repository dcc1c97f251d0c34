"""The table `pombo_outbox`, and every statement on it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pombo.errors import SetupError
from pombo.publish.validation import MAX_DATA_BYTES
from pombo_cli.relay.database import Session

# Users copy this into their own migrations, so every later relay must work with it as it is.
DEFINITION = """\
CREATE TABLE pombo_outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    type text NOT NULL,
    data json NOT NULL,
    idempotency_key text,
    ordering_key text,
    deliver_at timestamptz,
    customer text,
    seat text,
    tier text,
    -- Why Pombo rejected the row. Set it to NULL to send the row again.
    error text,
    -- The relay's own: leave these to their defaults.
    row_key uuid NOT NULL DEFAULT gen_random_uuid(),
    transaction_id xid8 NOT NULL DEFAULT pg_current_xact_id(),
    created_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX pombo_outbox_by_transaction ON pombo_outbox (transaction_id);
"""
_COLUMNS = [line.split()[0] for line in DEFINITION.splitlines() if line[:4] == "    " and line[4] != "-"]

READ_ROWS = 500
MAX_BYTES = max(MAX_DATA_BYTES.values())
_FIRST_ID, _LAST_ID = -(2**63), 2**63 - 1

# Reading from the table's start would pass every deleted row that a long transaction keeps from vacuum. Reading on from
# the last id would lose rows, as ids are not given in the order of commits. So a read starts at the lowest id among the
# rows that the last one left, and the rows of transactions that its snapshot could not see.
# A text is cut only where it is too long anyway.
_READ = f"""
    SELECT pg_current_snapshot()::text, pending.* FROM (SELECT) always LEFT JOIN (
        SELECT id, row_key::text, xmin::text, left(type, 300),
               CASE WHEN octet_length(data::text) <= {MAX_BYTES} THEN data::text END,
               left(idempotency_key, 300), left(ordering_key, 300), to_json(deliver_at) #>> '{{}}',
               left(customer, 300), left(seat, 300), left(tier, 300)
        FROM pombo_outbox
        WHERE error IS NULL AND id >= (
            SELECT least(%(from_id)s::bigint, min(id)) FROM (
                SELECT id FROM pombo_outbox WHERE transaction_id >= pg_snapshot_xmax(%(seen)s::pg_snapshot)
                UNION ALL
                SELECT id FROM pombo_outbox
                WHERE transaction_id = ANY (ARRAY(SELECT pg_snapshot_xip(%(seen)s::pg_snapshot)))
                OFFSET 0) unseen)
        ORDER BY id LIMIT {READ_ROWS}) pending ON true
    ORDER BY id"""
# After a TRUNCATE or a restore, an id may be another row's. A row that someone has locked is left for a later round.
_DELETE = """
    DELETE FROM pombo_outbox WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM pombo_outbox WHERE id = ANY (%(ids)s::bigint[]) AND row_key = ANY (%(keys)s::uuid[])
        FOR UPDATE SKIP LOCKED))"""
# A row that has changed since it was read may be mended already.
_REJECT = """
    UPDATE pombo_outbox SET error = (%(errors)s::text[])[array_position(%(ids)s::bigint[], id)]
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM pombo_outbox
        WHERE id = ANY (%(ids)s::bigint[]) AND xmin = (%(versions)s::xid[])[array_position(%(ids)s::bigint[], id)]
        FOR UPDATE SKIP LOCKED))"""
_SURVEY = """
    SELECT min(id) FILTER (WHERE error IS NULL), count(*) - count(error), count(error),
           coalesce(date_part('epoch', clock_timestamp()) - date_part('epoch', min(created_at) FILTER (WHERE error IS NULL)), 0),
           coalesce(pg_total_relation_size('pombo_outbox'), 0)
    FROM (SELECT id, error, created_at FROM pombo_outbox ORDER BY id) by_index"""
# One lock for each schema, as each may have a table of its own.
_LOCK = """SELECT pg_try_advisory_lock(hashtext('pombo_outbox'), relnamespace::integer)
           FROM pg_class WHERE oid = 'pombo_outbox'::regclass"""


class Row(NamedTuple):
    id: int
    row_key: str
    version: str
    type: str
    data: str | None  # None if it is over `MAX_BYTES`
    idempotency_key: str | None
    ordering_key: str | None
    deliver_at: str | None
    customer: str | None
    seat: str | None
    tier: str | None


class Survey(NamedTuple):
    first_pending_id: int | None
    pending: int
    rejected: int
    oldest_pending_seconds: float
    table_bytes: int


async def _exists(session: Session) -> bool:
    """Raises `SetupError` if the name is some other table's."""
    found = await session.fetch(
        "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass('pombo_outbox')"
    )
    if found and (missing := [name for name in _COLUMNS if (name,) not in found]):
        raise SetupError(
            f"the table pombo_outbox lacks the columns {', '.join(missing)}: "
            "compare it with `pombo relay install --print`"
        )
    return bool(found)


async def install(session: Session) -> bool:
    """Returns whether it made the table. One that exists is not even locked."""
    await session.fetch("SELECT pg_advisory_lock(hashtext('pombo relay install'))")
    if await _exists(session):
        return False
    await session.fetch(f"SET synchronous_commit TO DEFAULT; {DEFINITION}")
    return True


async def check(session: Session) -> None:
    """Raises `SetupError` unless this role can relay the table."""
    if not await _exists(session):
        raise SetupError("this role's search_path has no table pombo_outbox: run `pombo relay install`")
    [(may,)] = await session.fetch(
        """SELECT has_table_privilege('pombo_outbox', 'SELECT') AND has_table_privilege('pombo_outbox', 'DELETE')
                  AND has_column_privilege('pombo_outbox', 'error', 'UPDATE')"""
    )
    if not may:
        raise SetupError("this role lacks a right: GRANT SELECT, UPDATE, DELETE ON pombo_outbox to it")


async def try_lock(session: Session) -> bool:
    return bool((await session.fetch(_LOCK))[0][0])


async def unlock(session: Session) -> None:
    await session.fetch("SELECT pg_advisory_unlock_all()")


async def survey(session: Session) -> Survey:
    """Reads the whole table."""
    return Survey(*(await session.fetch(_SURVEY))[0])


def _array(plain_values: Iterable[object]) -> str:
    return "{" + ",".join(map(str, plain_values)) + "}"


async def delete(session: Session, rows: Sequence[Row]) -> None:
    ids, keys = _array(row.id for row in rows), _array(row.row_key for row in rows)
    await session.fetch(_DELETE, {"ids": ids, "keys": keys})


async def reject(session: Session, errors: dict[Row, str]) -> None:
    # An error may quote the data, with characters that this database cannot hold.
    codec = "utf-8" if session.encoding == "UTF8" else "ascii"
    texts = [text.replace("\0", r"\0").encode(codec, "backslashreplace").decode() for text in errors.values()]
    ids, versions = _array(row.id for row in errors), _array(row.version for row in errors)
    await session.fetch(_REJECT, {"ids": ids, "versions": versions, "errors": texts})


class Reader:
    """Gives the committed rows that have no error, by id. It misses those that were mended or restored: see `go_back`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._from_id = _FIRST_ID
        self._seen: str | None = None

    async def read(self) -> list[Row]:
        """The next call goes on after these rows."""
        found = await self._session.fetch(_READ, {"from_id": str(self._from_id), "seen": self._seen})
        rows = [Row._make(each[1:]) for each in found if each[1] is not None]
        self._seen = found[0][0]
        self._from_id = min(rows[-1].id + 1, _LAST_ID) if len(rows) == READ_ROWS else _LAST_ID
        return rows

    def go_back(self, to_id: int) -> None:
        self._from_id = min(self._from_id, to_id)
