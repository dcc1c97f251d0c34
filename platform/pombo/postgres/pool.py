"""The connection pool. Every call has a deadline, and every failure is classed here, as `pombo.errors` says."""

import asyncio
import functools
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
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
from pombo.postgres import functions, poolers
from pombo.postgres.poolers import Kind
from pombo.postgres.url import Host, parse
from pombo.runtime import turns
from pombo.settings import Settings

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 4.0
# The server ends a statement this long before its deadline, and has that time to say so.
_ANSWER_SECONDS = 0.5
_RECONNECT_SECONDS = 1
_ABANDONED_SECONDS = 8
_DIRECT_POOL_SIZE = 4  # beside a pooler

URL_VARIABLE, DIRECT_URL_VARIABLE = "POMBO_DATABASE_URL", "POMBO_DATABASE_DIRECT_URL"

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
# PgBouncer refuses the others at the start of a connection or, if told to, drops them without a word.
_POOLER_SETTINGS = {name: SERVER_SETTINGS[name] for name in ("application_name", "TimeZone")}
_SET_IN_SESSION = "; ".join(f"SET {name} = '{value}'" for name, value in SERVER_SETTINGS.items())
_SET_IN_TRANSACTION = "; ".join(
    f"SET LOCAL {name} = '{value}'"
    for name, value in SERVER_SETTINGS.items()
    if not name.startswith(("statement_timeout", "tcp_keepalives"))
)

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


def _cause(error: Exception) -> str:
    """Of a failure to connect, which quotes no row."""
    return str(error).partition("\n")[0] or "timed out"


class _Pooled(asyncpg.Connection):
    _deadline_seconds = TIMEOUT_SECONDS

    def has_session(self) -> bool:
        return True

    async def limit_statements(self, deadline_seconds: float) -> None:
        """Costs a round trip only if the last borrower had another deadline."""
        if deadline_seconds != self._deadline_seconds:
            await self.execute(f"SET statement_timeout = '{deadline_seconds - _ANSWER_SECONDS}s'")
            self._deadline_seconds = deadline_seconds


class _Sessionless(_Pooled):
    """Through a transaction pooler, where no setting and no prepared statement outlasts its transaction."""

    def has_session(self) -> bool:
        return False


def _begin_with_settings(deadline_seconds: float) -> str:
    return (
        f"BEGIN; {_SET_IN_TRANSACTION}; SET LOCAL statement_timeout = '{deadline_seconds - _ANSWER_SECONDS}s'"
    )


@asynccontextmanager
async def _transaction(connection: Connection, begin: str) -> AsyncIterator[None]:
    await connection.execute(begin)
    try:
        yield
    except Exception:
        await connection.execute("ROLLBACK")
        raise
    await connection.execute("COMMIT")


class Database:
    def __init__(self, pool: asyncpg.Pool, server: "Server", direct: "Database | None" = None) -> None:
        self._pool = pool
        self._turns = turns.Turns(pool.get_max_size())
        self._next_reconnect = 0.0
        self.server = server
        self.direct = direct or self  # whose connections keep their sessions

    @asynccontextmanager
    async def connection(self, timeout_seconds: float = TIMEOUT_SECONDS) -> AsyncIterator[Connection]:
        """Lend a connection, from the share of `turns.workspace`. The deadline covers the wait and the whole block.

        Behind a transaction pooler the block is one transaction. One that needs more, or a session, borrows from `direct`.
        """
        asked_at, waited_seconds = time.monotonic(), timeout_seconds
        connection: Any = None
        try:
            async with asyncio.timeout(timeout_seconds):
                with await self._turns.take(turns.workspace.get()):
                    waited_seconds = time.monotonic() - asked_at
                    connection = await self._pool.acquire()
                    try:
                        if connection.has_session():
                            await connection.limit_statements(timeout_seconds)
                            yield connection
                        else:
                            async with _transaction(connection, _begin_with_settings(timeout_seconds)):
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
            if connection.is_in_transaction():  # as behind a transaction pooler
                yield connection
            else:
                async with _transaction(connection, "BEGIN"):
                    yield connection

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

    def __init__(self, url: str, variable: str = URL_VARIABLE, needs_sessions: bool = True) -> None:
        self._variable = variable
        self._needs_sessions = needs_sessions
        self._url = parse(url, variable)
        self._kinds: dict[Host, Kind] = {}
        self._hosts = list(self._url.hosts)
        self._timeout_seconds = self._url.timeout_seconds or TIMEOUT_SECONDS
        own = self._url.server_settings.keys() & SERVER_SETTINGS.keys()
        for warning in [
            *self._url.warnings,
            *(f"Pombo sets {name} itself; remove it" for name in sorted(own)),
        ]:
            log.warning("%s: %s", variable, warning)

    async def _connect_to(self, host: Host, options: dict[str, Any]) -> Connection:
        connect = functools.partial(
            asyncpg.connect, **self._url.for_asyncpg(host), timeout=self._timeout_seconds
        )
        through_any = functools.partial(connect, server_settings=_POOLER_SETTINGS, statement_cache_size=0)
        async with asyncio.timeout(self._timeout_seconds):  # a pooler may keep a statement waiting
            kind = self._kinds.get(host) or await poolers.examine(
                through_any, needs_sessions=self._needs_sessions
            )
        self._kinds[host] = kind
        if kind is Kind.DIRECT:
            return await connect(**options, server_settings=SERVER_SETTINGS)
        if kind is Kind.TRANSACTION_POOLER:
            return await through_any(**options | {"connection_class": _Sessionless})
        connection = await connect(**options, server_settings=_POOLER_SETTINGS)
        try:
            await connection.execute(_SET_IN_SESSION, timeout=self._timeout_seconds)
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def connect(self, *_: object, **options: Any) -> Connection:
        """Takes what a pool passes. If no host will do, it raises a refusal in preference to a silence."""
        failures: list[Exception] = []
        for host in list(self._hosts):
            try:
                return await self._connect_to(host, options)
            except BaseException as error:
                if isinstance(
                    error, asyncpg.ProtocolViolationError
                ):  # a pooler may have taken the host's place
                    self._kinds.pop(host, None)
                # Also when the caller's deadline comes first, or a silent host would use up every call.
                self._hosts.sort(key=host.__eq__)
                if not isinstance(error, (*OUTAGE, asyncpg.PostgresError)):
                    raise
                failures.append(error)
        raise min(
            failures,
            key=lambda error: (not isinstance(error, asyncpg.PostgresError), isinstance(error, OSError)),
        )

    async def connect_once(self) -> Connection:
        """A connection outside the pool. Raises `SetupError`."""
        variable = self._variable
        try:
            return await self.connect()
        except FileNotFoundError as error:
            raise SetupError(
                f"a file or socket in {variable}, such as its sslrootcert, does not exist"
            ) from error
        except asyncpg.TargetServerAttributeNotMatched as error:
            raise SetupError(f"no host of {variable} that answers takes writes") from error
        except poolers.TransactionPoolerError as error:
            raise SetupError(
                f"{variable} leads to a pooler in transaction mode, which cannot carry LISTEN or a session's locks: "
                f"set {DIRECT_URL_VARIABLE} to a URL of Postgres itself"
            ) from error
        except (*OUTAGE, asyncpg.PostgresError, ValueError, OverflowError) as error:
            cause = _cause(error)
            if cause.startswith("root certificate file"):
                cause = "add sslrootcert=system, or sslrootcert with your host's CA file"
            raise SetupError(f"cannot reach Postgres at {variable}: {cause}") from error

    def for_libpq(self) -> dict[str, Any]:
        """How to reach the host that answered last."""
        return self._url.for_libpq(self._hosts[0]) | {"connect_timeout": int(self._timeout_seconds)}


# So that a process warns once, and all its connections learn from each other.
server_of = functools.cache(Server)


def direct_server(settings: Settings) -> Server:
    """The one whose connections keep their sessions. Raises `SetupError`."""
    if settings.database_direct_url:
        return server_of(settings.database_direct_url.get_secret_value(), DIRECT_URL_VARIABLE)
    return server_of(settings.require_database_url())


async def connect_once(url: str) -> Connection:
    """A connection outside the pool, with a session of its own. Raises `SetupError`."""
    return await server_of(url).connect_once()


async def _check(server: Server, direct: Server) -> None:
    async with AsyncExitStack() as probes:
        probe = await direct.connect_once()
        probes.push_async_callback(probe.close)
        await functions.check(probe)
        if server is direct:
            return
        pooled = await server.connect_once()
        probes.push_async_callback(pooled.close)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                is_shared = await poolers.share_a_database(probe, pooled)
        except OUTAGE as error:
            raise SetupError(f"cannot use Postgres at {URL_VARIABLE}: {_cause(error)}") from error
        if not is_shared:
            raise SetupError(f"{DIRECT_URL_VARIABLE} and {URL_VARIABLE} must lead to the same database")


@asynccontextmanager
async def _open(server: Server, size: int, direct: Database | None = None) -> AsyncIterator[Database]:
    pool = await asyncpg.create_pool(
        connect=server.connect, min_size=0, max_size=size, reset=_keep_session, connection_class=_Pooled
    )
    try:
        yield Database(pool, server, direct)
    finally:
        pool.terminate()


@asynccontextmanager
async def open_database(settings: Settings) -> AsyncIterator[Database]:
    """Open the pool. Raises `SetupError` if Postgres is out of reach or its schema does not fit this code."""
    url = settings.require_database_url()
    direct = direct_server(settings)
    server = server_of(url, needs_sessions=False) if settings.database_direct_url else direct
    await _check(server, direct)
    async with AsyncExitStack() as pools:
        beside = (
            None if server is direct else await pools.enter_async_context(_open(direct, _DIRECT_POOL_SIZE))
        )
        yield await pools.enter_async_context(_open(server, settings.database_pool_size, beside))
