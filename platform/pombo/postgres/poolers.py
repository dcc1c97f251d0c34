"""Finds out what answers at a URL: Postgres itself, or a pooler such as PgBouncer, and of which kind."""

import secrets
from collections.abc import Awaitable, Callable
from enum import Enum, auto

import asyncpg

_ROUNDS = 5


class Kind(Enum):
    DIRECT = auto()
    SESSION_POOLER = auto()  # a connection keeps its session in the server
    TRANSACTION_POOLER = auto()  # each transaction may get another


class TransactionPoolerError(ConnectionError):
    """Through it, notifications would go to other clients, and locks and time limits would stay with them."""


async def _session(connection: asyncpg.Connection) -> int:
    return int(await connection.fetchval("SELECT pg_backend_pid()"))


async def examine(connect: Callable[[], Awaitable[asyncpg.Connection]], *, needs_sessions: bool) -> Kind:
    """`connect` must prepare no named statement. Raises `TransactionPoolerError` only if `needs_sessions`.

    Otherwise any pooler counts as one of transactions, since what works through that works through the other.
    """
    first = await connect()
    try:
        # A pooler names a process of its own invention, by which it routes requests to cancel.
        if await _session(first) == first.get_server_pid():
            return Kind.DIRECT
        if not needs_sessions:
            return Kind.TRANSACTION_POOLER
        second = await connect()
        try:
            # Whether a pooler lends its last used session or its least used, one of these meets the other's, or a third.
            seen = {(each, await _session(each)) for each in (first, first, second) * _ROUNDS}
        finally:
            second.terminate()
    finally:
        first.terminate()
    if not len(seen) == len({session for _, session in seen}) == 2:
        raise TransactionPoolerError
    return Kind.SESSION_POOLER


async def share_a_database(direct: asyncpg.Connection, other: asyncpg.Connection) -> bool:
    """By a lock, which a replica or a copy does not see, though it has the same names and ids."""
    key = secrets.randbits(63)
    async with direct.transaction(), other.transaction():
        await direct.execute("SELECT pg_advisory_xact_lock($1)", key)
        return not await other.fetchval("SELECT pg_try_advisory_xact_lock($1)", key)
