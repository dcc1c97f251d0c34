"""The SQL functions are code: `pombo migrate` installs them from their files, under the schema's version."""

import asyncio
import time
from importlib.resources import files
from typing import NamedTuple

from asyncpg import Connection

from pombo.errors import SetupError

# Rises with each release that changes a table, or what its code needs of a function.
VERSION = 3
# The oldest `VERSION` whose processes still work with this one's tables, functions and stored subscriptions.
OLDEST_CODE_VERSION = 1
# The same once any subscription has a customer, which older code would ignore.
OLDEST_WITH_CUSTOMERS = 3
# And once any is pushed to a broker: older code would not deliver it, nor re-encrypt its credentials.
OLDEST_WITH_BROKERS = 3
# And once anything is erased: older code would store what is still on its way.
OLDEST_WITH_ERASURES = 3

# In the order of the layers: a file calls only its own folder's functions, and those of the files before it.
FILES = (
    "model/ids.sql",
    "model/events.sql",
    "postgres/arrays.sql",
    "postgres/events.sql",
    "postgres/large_events.sql",
    "accounts/workspaces.sql",
    "accounts/customers.sql",
    "queue/rows.sql",
    "queue/notices.sql",
    "queue/health.sql",
    "queue/enqueue.sql",
    "queue/lease.sql",
    "queue/settle.sql",
    "queue/timers.sql",
    "queue/dead_letters.sql",
    "queue/erase.sql",
    "queue/many.sql",
    "queue/figures.sql",
    "subscriptions/rules.sql",
    "publish/idempotency.sql",
    "publish/outbox.sql",
    "store/days.sql",
    "store/writer.sql",
    "store/reader.sql",
    "store/search.sql",
    "store/attempts.sql",
    "store/rewinds.sql",
    "store/holds.sql",
    "store/unjudged.sql",
    "store/tombstones.sql",
    "sources/dedupe.sql",
    "sources/receipts.sql",
    "erasure/sweep.sql",
    "erasure/removal.sql",
    "compatibility.sql",
)
RETIRED = "postgres/retired.sql"

# Those of Pombo's statements that began before a time. Another `migrate` may be waiting for this one's lock.
_OLDER_STATEMENTS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'pombo' AND state = 'active' AND query_start < $1
      AND wait_event IS DISTINCT FROM 'advisory'"""
_MAX_WAIT_SECONDS = 15

TOO_OLD = (
    "the database was migrated by a newer Pombo, which this one cannot work beside: upgrade this process"
)


class SchemaVersion(NamedTuple):
    version: int
    oldest_code_version: int


async def installed(connection: Connection) -> SchemaVersion:
    """Version 0 has no tables, and version 1 has no row that says so."""
    if await connection.fetchval("SELECT to_regclass('pombo.schema_version')") and (
        row := await connection.fetchrow("SELECT version, oldest_code_version FROM pombo.schema_version")
    ):
        return SchemaVersion(*row)
    return SchemaVersion(1 if await connection.fetchval("SELECT to_regclass('pombo.outbox')") else 0, 0)


async def check(connection: Connection) -> None:
    """Raises `SetupError`, which says what to run, unless this code can use the schema."""
    schema = await installed(connection)
    if not schema.version:
        raise SetupError("the database has no Pombo tables: run `pombo migrate`")
    if schema.version < VERSION:
        raise SetupError(
            f"the database has version {schema.version} of Pombo's schema, and this Pombo needs {VERSION}: "
            "run its `pombo migrate`"
        )
    if schema.oldest_code_version > VERSION:
        raise SetupError(TOO_OLD)


async def refuse_older_code(connection: Connection, version: int) -> None:
    """In the transaction that stores what only this `VERSION`, or a later one, can handle."""
    sql = "UPDATE pombo.schema_version SET oldest_code_version = $1 WHERE oldest_code_version < $1"
    await connection.execute(sql, version)


def _read(name: str) -> str:
    return files("pombo").joinpath(name).read_text("utf-8")


async def install(connection: Connection) -> None:
    """All in one transaction, so that no statement meets half of them."""
    async with connection.transaction():
        for name in FILES:
            await connection.execute(_read(name))
        await connection.execute(
            """INSERT INTO pombo.schema_version AS known (version, oldest_code_version) VALUES ($1, $2)
               ON CONFLICT (only_row) DO UPDATE
               SET version = $1, oldest_code_version = greatest(known.oldest_code_version, $2)""",
            VERSION,
            OLDEST_CODE_VERSION,
        )


async def drop_retired(connection: Connection) -> None:
    """After `install`, once the statements have ended that are still inside a replaced function, and will call these."""
    installed_at = await connection.fetchval("SELECT clock_timestamp()")
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while await connection.fetchval(_OLDER_STATEMENTS, installed_at) and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    await connection.execute(_read(RETIRED))
