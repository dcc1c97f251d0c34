"""The topic `source.directory`: each webhook source under its URL's token, with its secrets encrypted.

Postgres is the truth, and this is its copy for the gateways, which have no database.
"""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec

from pombo.errors import UnavailableError
from pombo.kafka import compacted, topics
from pombo.kafka.producer import Producer
from pombo.kafka.records import encode_record
from pombo.postgres.pool import Database
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import retry_forever
from pombo.settings import Settings

_BATCH = 200
_TIMEOUT_SECONDS = 7
_TURN_SECONDS = 0.05
_PROMPT_SECONDS = 2
_POLL_SECONDS = 10
_COMPARE_SECONDS = 600

_ENTRIES = """
    SELECT token, id, workspace, name, kind, type_prefix, customer, verifier, secret,
           CASE WHEN previous_secret_until > now() THEN previous_secret END,
           CASE WHEN previous_secret_until > now() THEN date_part('epoch', previous_secret_until) END
    FROM pombo.sources"""
_TAKE = f"""DELETE FROM pombo.source_changes
            WHERE number = ANY (ARRAY(SELECT number FROM pombo.source_changes ORDER BY number LIMIT {_BATCH}))
            RETURNING token"""


class Entry(msgspec.Struct, array_like=True):
    id: str
    workspace: str
    name: str
    kind: str
    type_prefix: str
    customer: str | None
    verifier: str | None
    secret: bytes
    previous_secret: bytes | None
    previous_secret_until: float | None  # Unix time


def _values(rows: list[Any]) -> dict[bytes, bytes]:
    return {token.encode(): encode_record(Entry(*fields)) for token, *fields in rows}


async def has_changes(db: Database) -> bool:
    return bool(await db.value("SELECT EXISTS (SELECT FROM pombo.source_changes)"))


async def relay(db: Database, producer: Producer) -> None:
    """Returns once Kafka has every change. Raises `UnavailableError`."""
    while await has_changes(db):
        async with db.transaction(_TIMEOUT_SECONDS) as connection:
            # One process at a time, which reads after it has the lock: no older state can follow a newer one.
            if is_mine := await connection.fetchval(
                "SELECT pg_try_advisory_xact_lock(hashtext('pombo.source_changes'))"
            ):
                tokens = {row[0] for row in await connection.fetch(_TAKE)}
                values = _values(await connection.fetch(_ENTRIES + " WHERE token = ANY ($1)", list(tokens)))
                keys = [token.encode() for token in tokens]
                await asyncio.gather(
                    *(producer.send(topics.SOURCE_DIRECTORY, key, values.get(key)) for key in keys)
                )
        if not is_mine:
            await asyncio.sleep(_TURN_SECONDS)


async def note_differences(db: Database, settings: Settings) -> None:
    """Mends a restore of Postgres or of Kafka, and a write that arrived after its deadline. Raises `UnavailableError`."""
    async with compacted.open_table(settings, topics.SOURCE_DIRECTORY) as table:
        listed = table.values
    wanted = _values(await db.fetch(_ENTRIES + " WHERE token IS NOT NULL", timeout_seconds=30))
    if keys := {key for key, _ in listed.items() ^ wanted.items() if key and key.isalnum()}:
        await db.fetch(
            "INSERT INTO pombo.source_changes (token) SELECT unnest($1::text[])",
            [key.decode() for key in keys],
        )


class Relay:
    """Runs in each API process."""

    def __init__(self, settings: Settings, db: Database, producer: Producer) -> None:
        self._settings = settings
        self._db = db
        self._producer = producer
        self._wanted = asyncio.Event()
        self._next_done = asyncio.Event()

    async def flush(self) -> None:
        """After a change has committed: waits a moment, so that a new URL mostly works by the time that it is known."""
        self._wanted.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._next_done.wait(), _PROMPT_SECONDS)

    async def run(self) -> None:
        """The poll is for changes whose process has died."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _POLL_SECONDS)
            self._wanted.clear()
            done, self._next_done = self._next_done, asyncio.Event()
            await retry_forever(lambda: relay(self._db, self._producer))
            done.set()

    async def keep_comparing(self) -> None:
        while True:
            try:
                await note_differences(self._db, self._settings)
            except UnavailableError as error:
                warn_throttled(error)
                await asyncio.sleep(_POLL_SECONDS)
            else:
                self._wanted.set()
                await asyncio.sleep(_COMPARE_SECONDS)
