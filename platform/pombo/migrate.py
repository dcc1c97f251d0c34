"""Brings tables, then functions, then topics up to date."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import asyncpg
import psycopg
import yoyo
from yoyo.backends import PostgresqlPsycopgBackend
from yoyo.connections import DatabaseURI

from pombo.errors import SetupError
from pombo.kafka import topics
from pombo.postgres import functions, indexes
from pombo.postgres.pool import Connection, Server, direct_server
from pombo.settings import Settings

log = logging.getLogger(__name__)

# A statement that waits for a lock makes all later ones wait behind it, so it soon gives way and tries again.
_LOCK_TIMEOUT = "SET lock_timeout = '200ms'"
_LOCK_PAUSE_SECONDS = 1
_LOCK_TRIES = 60
_LOCKED = (
    asyncpg.LockNotAvailableError,
    asyncpg.DeadlockDetectedError,
    psycopg.errors.LockNotAvailable,
    psycopg.errors.DeadlockDetected,
)


class _Backend(PostgresqlPsycopgBackend):  # type: ignore[misc]
    """Connects to the host that holds the migration's lock. yoyo's own reading of a URL knows only one."""

    def connect(self, uri: DatabaseURI) -> Any:
        return psycopg.connect(**uri.args["server"].for_libpq(), autocommit=True)

    def init_connection(self, connection: Any) -> None:
        connection.execute(f"SET search_path = pombo; SET statement_timeout = 0; {_LOCK_TIMEOUT}")


def _apply_migrations(server: Server) -> None:
    with _Backend(
        DatabaseURI("postgresql", None, None, None, None, "", {"server": server}), "_yoyo_migration"
    ) as backend:
        backend.init_database()
        migrations = yoyo.read_migrations(str(Path(__file__).parent / "migrations"))
        backend.apply_migrations(backend.to_apply(migrations))


async def _between_locks(step: Callable[[], Awaitable[object]]) -> None:
    for number in range(_LOCK_TRIES):
        try:
            await step()
            return
        except _LOCKED:
            if number == 0:
                log.warning("another transaction holds a lock that the migration needs; trying for a minute")
            await asyncio.sleep(_LOCK_PAUSE_SECONDS)
    raise SetupError(
        "another transaction holds a lock that the migration needs: "
        "find it in pg_stat_activity, let it end, and run `pombo migrate` again"
    )


async def check_server(connection: Connection) -> None:
    if await connection.fetchval("SHOW server_encoding") != "UTF8":
        raise SetupError("the database at POMBO_DATABASE_URL must have the encoding UTF8")
    if connection.get_server_version().major < 15:
        raise SetupError("Pombo needs Postgres 15 or later")


async def _list_days(connection: Connection) -> None:
    """A transaction for each day, so that a migration that is interrupted goes on where it was."""
    await connection.execute("SELECT pombo.start_listing()")
    if count := await connection.fetchval("SELECT count(*) FROM pombo.unlisted_days WHERE day > 'epoch'"):
        log.info("reading %d days of events once, to speed up searches; Pombo works meanwhile", count)
    while await connection.fetchval("SELECT pombo.list_a_day()"):
        pass


async def _add_index(connection: Connection, index: indexes.Index) -> None:
    await _between_locks(partial(indexes.declare, connection, index))
    if partitions := await indexes.partitions_lacking(connection, index):
        log.info("building the index %s for %d days; Pombo works meanwhile", index.name, len(partitions))
    for partition in partitions:
        await _between_locks(partial(indexes.add_to, connection, index, partition))


async def _take_turn(connection: Connection) -> None:
    """In place of yoyo's lock, which is a row and would outlive a killed process."""
    # A statement that waited for the lock would hold a snapshot, for which the holder's index builds wait.
    while not await connection.fetchval("SELECT pg_try_advisory_lock(hashtext('pombo.migrate'))"):
        await asyncio.sleep(0.1)


async def _migrate_database(settings: Settings) -> None:
    server = direct_server(settings)
    connection = await server.connect_once()
    try:
        await check_server(connection)
        await connection.execute(f"SET statement_timeout = 0; {_LOCK_TIMEOUT}")
        await _take_turn(connection)
        if (await functions.installed(connection)).version > functions.VERSION:
            await functions.check(connection)
            log.warning("the database was migrated by a newer Pombo, and is left as it is")
            return
        if await connection.fetchval("SELECT to_regnamespace('pombo')") is None:
            await connection.execute("CREATE SCHEMA pombo")
        await _between_locks(lambda: asyncio.to_thread(_apply_migrations, server))
        await _between_locks(lambda: functions.install(connection))
        await _between_locks(lambda: functions.drop_retired(connection))
        await _between_locks(lambda: connection.execute("SELECT pombo.start_noting_deletions()"))
        await _between_locks(lambda: connection.execute("SELECT pombo.start_totals()"))
        await _between_locks(lambda: _list_days(connection))
        for index in indexes.INDEXES:
            await _add_index(connection, index)
        await connection.execute("SET lock_timeout = '10s'")
        window = timedelta(hours=settings.idempotency_hours)
        await connection.execute("UPDATE pombo.policy SET idempotency_window = $1", window)
    except (asyncpg.PostgresError, psycopg.Error) as error:
        raise SetupError(f"Postgres refused the migration: {' '.join(str(error).split())}") from error
    finally:
        await connection.close()


async def migrate(settings: Settings) -> None:
    """Safe to repeat, to run twice at once, and to run under load. Raises `SetupError`."""
    settings.require_kafka()
    await _migrate_database(settings)
    await topics.create(settings)
    await topics.check(settings)
