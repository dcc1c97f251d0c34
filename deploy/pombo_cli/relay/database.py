"""A connection to the user's database. It is libpq's, so a URL means what it means to psql."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Mapping
from typing import Any

import psycopg
from psycopg import conninfo, pq

from pombo.errors import SetupError

# Postgres ends a session that is silent for this long, which takes the lock from a frozen or cut-off relay.
SILENCE_SECONDS = 8
_ANSWER_SECONDS = 2
_OLDEST_POSTGRES = 14  # the first with `idle_session_timeout`

_DEFAULTS = {"application_name": "pombo relay", "connect_timeout": "5", "target_session_attrs": "read-write"}
_SETTINGS = {
    "idle_session_timeout": f"{SILENCE_SECONDS}s",
    "tcp_user_timeout": f"{SILENCE_SECONDS}s",  # for a result that waits to be read
    "lock_timeout": "3s",
    "default_transaction_isolation": "read committed",
    "TimeZone": "UTC",
    # The table swings between empty and huge faster than statistics follow.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
    # A row whose deletion a crash undoes is sent again, and Pombo drops the repeat.
    "synchronous_commit": "off",
}


def parse_url(url: str) -> str:
    """As libpq's connection string. Raises `SetupError`, which never quotes the URL: it may hold a password."""
    if not url.strip().startswith(("postgresql://", "postgres://")):
        raise SetupError("--database-url must be your own database's URL, and start with postgresql://")
    try:
        given = conninfo.conninfo_to_dict(url.strip())
    except (psycopg.ProgrammingError, UnicodeError):
        given = None
    if given is None or "@" in str(given.get("host")) or str(given.get("port", "")).strip("0123456789,"):
        raise SetupError(
            "--database-url is malformed, or has a parameter that psql would not take; "
            "percent-encode any /, ?, % or @ in the user and the password"
        )
    return conninfo.make_conninfo("", **{**_DEFAULTS, **given, "client_encoding": "UTF8"})


def describe(error: psycopg.Error) -> str:
    """Without the details, which may quote a row."""
    return " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split())


async def accepts_connections(address: str) -> bool:
    """Whether the server is there, whatever it thinks of the user and the database."""
    return await asyncio.to_thread(pq.PGconn.ping, address.encode()) == pq.Ping.OK


class Session:
    """Each statement commits by itself, so the relay never holds a lock on the table while it waits for Pombo."""

    def __init__(self, connection: psycopg.AsyncConnection[Any], timeout_seconds: float) -> None:
        self._connection = connection
        self._timeout_seconds = timeout_seconds
        self.encoding = connection.info.parameter_status("server_encoding")

    async def fetch(self, sql: str, arguments: Mapping[str, object] | None = None) -> list[Any]:
        """Raises `psycopg.Error`, also if no answer comes in time."""
        running = asyncio.ensure_future(self._connection.execute(sql.encode(), arguments))
        try:
            await asyncio.wait([running], timeout=self._timeout_seconds + _ANSWER_SECONDS)
        finally:
            if is_late := not running.done():
                self._hang_up()
                await asyncio.gather(running, return_exceptions=True)
        if is_late:
            raise psycopg.OperationalError("no answer came in time")
        cursor = running.result()
        return await cursor.fetchall() if cursor.rownumber is not None else []

    def _hang_up(self) -> None:
        """Cancelling would make psycopg wait for the server, for ever if the network has gone silent."""
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(self._connection.fileno())) as same:
            same.shutdown(socket.SHUT_RDWR)


@contextlib.asynccontextmanager
async def connect(address: str, timeout_seconds: int = 10) -> AsyncIterator[Session]:
    """Raises `psycopg.Error`, or `SetupError` for a server that will never do."""
    connection = await psycopg.AsyncConnection.connect(address, autocommit=True)
    try:
        session = Session(connection, timeout_seconds)
        if connection.info.server_version < _OLDEST_POSTGRES * 10_000:
            raise SetupError(f"the relay needs Postgres {_OLDEST_POSTGRES} or later")
        if session.encoding == "SQL_ASCII":  # one row of bytes that are no UTF-8 would fail every read
            raise SetupError("the relay cannot read a database with the encoding SQL_ASCII; use UTF8")
        settings = _SETTINGS | {"statement_timeout": f"{timeout_seconds}s"}
        await session.fetch("; ".join(f"SET {name} = '{value}'" for name, value in settings.items()))
        yield session
    finally:
        await connection.close()
