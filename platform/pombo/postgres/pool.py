"""The connection pool. Every call has a deadline, and every failure is classed here, as `pombo.errors` says."""

import asyncio
import functools
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg

from pombo.errors import (
    BusyError,
    MisconfiguredError,
    PoisonError,
    SetupError,
    TooSlowError,
    UnavailableError,
)
from pombo.postgres import functions
from pombo.postgres.url import parse
from pombo.runtime import turns
from pombo.settings import Settings

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 4.0
# The server ends a statement this long before its deadline, and has that time to say so.
_ANSWER_SECONDS = 0.5
_RECONNECT_SECONDS = 1
_ABANDONED_SECONDS = 8

# A frozen process keeps its locks, so the server ends its transaction, and nobody waits long for it.
SERVER_SETTINGS = {
    "application_name": "pombo",
    "idle_in_transaction_session_timeout": f"{_ABANDONED_SECONDS}s",
    # A statement holds its locks for as long as its result waits to be read.
    "tcp_user_timeout": f"{_ABANDONED_SECONDS}s",
    "lock_timeout": "3s",
    "statement_timeout": f"{TIMEOUT_SECONDS - _ANSWER_SECONDS}s",
    # Sessions that a silent network has cut off would otherwise count against `max_connections` for hours.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "5",
    "jit": "off",
    "TimeZone": "UTC",
}

_CONTENTION = (asyncpg.LockNotAvailableError, asyncpg.TransactionRollbackError)
OUTAGE = (
    OSError,  # timeouts too
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    asyncpg.ObjectNotInPrerequisiteStateError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)
_REFUSED_VALUE = (asyncpg.DataError, asyncpg.ProgramLimitExceededError)

Connection = asyncpg.Connection


class NoPartitionError(MisconfiguredError):
    """A row of this table had no partition to go to. Its writer makes one, and tries again."""

    def __init__(self, table: str) -> None:
        super().__init__(f"the table {table} lacks a partition; try again")
        self.table = table


def _refusal(error: asyncpg.PostgresError, was_connected: bool) -> Exception:
    """The server's own message is left out, as it may quote a row."""
    cause, details = type(error).__name__, error.as_dict()
    if was_connected and isinstance(error, _REFUSED_VALUE):
        return PoisonError(f"Postgres refuses a value ({cause})")
    if isinstance(error, asyncpg.CheckViolationError) and "constraint_name" not in details:
        return NoPartitionError(details["table_name"])
    return MisconfiguredError(f"Postgres refuses a statement ({cause}); see its log")


class _Pooled(asyncpg.Connection):
    _deadline_seconds = TIMEOUT_SECONDS

    async def limit_statements(self, deadline_seconds: float) -> None:
        """Costs a round trip only if the last borrower had another deadline."""
        if deadline_seconds != self._deadline_seconds:
            await self.execute(f"SET statement_timeout = '{deadline_seconds - _ANSWER_SECONDS}s'")
            self._deadline_seconds = deadline_seconds


class Database:
    def __init__(self, pool: asyncpg.Pool, url: str) -> None:
        self._pool = pool
        self._turns = turns.Turns(pool.get_max_size())
        self._next_reconnect = 0.0
        self.url = url

    @asynccontextmanager
    async def connection(self, timeout_seconds: float = TIMEOUT_SECONDS) -> AsyncIterator[Connection]:
        """Lend a connection, from the share of `turns.workspace`. The deadline covers the wait and the whole block."""
        asked_at, waited_seconds = time.monotonic(), timeout_seconds
        connection: Any = None
        try:
            async with asyncio.timeout(timeout_seconds):
                with await self._turns.take(turns.workspace.get()):
                    waited_seconds = time.monotonic() - asked_at
                    connection = await self._pool.acquire()
                    try:
                        await connection.limit_statements(timeout_seconds)
                        yield connection
                    except asyncio.CancelledError:
                        # Asking the server to cancel would hang if the network has gone silent.
                        connection.terminate()
                        raise
                    finally:
                        await self._pool.release(connection)
        except _CONTENTION as error:
            raise BusyError("Postgres holds a lock that this needs; try again") from error
        except asyncpg.QueryCanceledError as error:
            raise TooSlowError("Postgres took too long over this; try again") from error
        except OUTAGE as error:
            failure = await self._unanswered(error, waited_seconds)
            failure.may_have_committed = connection is not None
            raise failure from error
        except asyncpg.PostgresError as error:
            raise _refusal(error, connection is not None) from error

    async def _unanswered(self, error: Exception, waited_seconds: float) -> UnavailableError:
        # Silence means an outage only if the server has had the time to end the statement and say so.
        if isinstance(error, TimeoutError) and waited_seconds > _ANSWER_SECONDS / 2:
            return BusyError("every connection to Postgres is in use; try again")
        # The others may be dead too, or lead to a demoted primary; but connecting is dear for a weak server.
        if time.monotonic() >= self._next_reconnect:
            self._next_reconnect = time.monotonic() + _RECONNECT_SECONDS
            await self._pool.expire_connections()
        return UnavailableError(f"Postgres is unavailable ({type(error).__name__}); try again")

    @asynccontextmanager
    async def transaction(self, timeout_seconds: float = TIMEOUT_SECONDS) -> AsyncIterator[Connection]:
        async with self.connection(timeout_seconds) as connection:
            await connection.execute("BEGIN")
            try:
                yield connection
            except Exception:
                await connection.execute("ROLLBACK")
                raise
            await connection.execute("COMMIT")

    async def fetch(self, sql: str, *args: object, timeout_seconds: float = TIMEOUT_SECONDS) -> list[Any]:
        async with self.connection(timeout_seconds) as connection:
            return await connection.fetch(sql, *args)

    async def row(self, sql: str, *args: object, timeout_seconds: float = TIMEOUT_SECONDS) -> Any:
        rows = await self.fetch(sql, *args, timeout_seconds=timeout_seconds)
        return rows[0] if rows else None

    async def value(self, sql: str, *args: object, timeout_seconds: float = TIMEOUT_SECONDS) -> Any:
        rows = await self.fetch(sql, *args, timeout_seconds=timeout_seconds)
        return rows[0][0] if rows else None

    async def end_abandoned_sessions(self) -> None:
        """Free the locks of a client that vanished after preparing a statement: no timeout of Postgres 15 runs then."""
        await self.fetch(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE datname = current_database() AND usename = current_user AND application_name = 'pombo'
                 AND xact_start IS NOT NULL AND wait_event = 'ClientRead'
                 AND state_change < now() - make_interval(secs => $1)""",
            _ABANDONED_SECONDS,
        )

    async def is_up(self) -> bool:
        """Whether Postgres answers and takes writes."""
        try:
            return bool(await self.value("SHOW transaction_read_only", timeout_seconds=2) == "off")
        except UnavailableError:
            return False


async def _keep_session(connection: Connection) -> None:
    """Replace the pool's reset query, which costs a round trip: no caller leaves other session state than its time limit."""


class Server:
    """The hosts of one URL, in the order in which to try them: the last one that answered comes first."""

    def __init__(self, url: str) -> None:
        self._url = parse(url)
        self._hosts = list(self._url.hosts)
        self._timeout_seconds = self._url.timeout_seconds or TIMEOUT_SECONDS
        own = self._url.server_settings.keys() & SERVER_SETTINGS.keys()
        for warning in [
            *self._url.warnings,
            *(f"Pombo sets {name} itself; remove it" for name in sorted(own)),
        ]:
            log.warning("POMBO_DATABASE_URL: %s", warning)

    async def connect(self, *_: object, **options: Any) -> Connection:
        """Takes what a pool passes. If no host will do, it raises a refusal in preference to a silence."""
        failures: list[Exception] = []
        for host in list(self._hosts):
            try:
                connection: Connection = await asyncpg.connect(
                    **self._url.for_asyncpg(host) | options,
                    timeout=self._timeout_seconds,
                    server_settings=SERVER_SETTINGS,
                )
                return connection
            except BaseException as error:
                # Also when the caller's deadline comes first, or a silent host would use up every call.
                self._hosts.sort(key=host.__eq__)
                if not isinstance(error, (*OUTAGE, asyncpg.PostgresError)):
                    raise
                failures.append(error)
        raise min(
            failures,
            key=lambda error: (not isinstance(error, asyncpg.PostgresError), isinstance(error, OSError)),
        )

    def for_libpq(self) -> dict[str, Any]:
        """How to reach the host that answered last."""
        return self._url.for_libpq(self._hosts[0]) | {"connect_timeout": int(self._timeout_seconds)}


server_of = functools.cache(
    Server
)  # so that a process warns once, and all its connections learn from each other


async def connect_once(url: str) -> Connection:
    """A connection outside the pool. Raises `SetupError`."""
    try:
        return await server_of(url).connect()
    except FileNotFoundError as error:
        raise SetupError(
            "a file or socket in POMBO_DATABASE_URL, such as its sslrootcert, does not exist"
        ) from error
    except asyncpg.TargetServerAttributeNotMatched as error:
        raise SetupError("no host of POMBO_DATABASE_URL that answers takes writes") from error
    except (*OUTAGE, asyncpg.PostgresError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n")[0] or "timed out"
        if cause.startswith("root certificate file"):
            cause = "add sslrootcert=system, or sslrootcert with your host's CA file"
        raise SetupError(f"cannot reach Postgres at POMBO_DATABASE_URL: {cause}") from error


@asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[Database]:
    """Open the pool. Raises `SetupError` if Postgres is out of reach or its schema does not fit this code."""
    url = settings.require_database_url()
    probe = await connect_once(url)
    try:
        await functions.check(probe)
    finally:
        await probe.close()
    pool = await asyncpg.create_pool(
        connect=server_of(url).connect,
        min_size=0,
        max_size=settings.database_pool_size,
        reset=_keep_session,
        connection_class=_Pooled,
    )
    try:
        yield Database(pool, url)
    finally:
        pool.terminate()
