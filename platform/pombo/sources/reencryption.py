"""Moves the sources' secrets under the first master key, in Postgres and then for the gateways."""

from pombo.errors import PomboError
from pombo.kafka.producer import open_producer
from pombo.postgres.pool import Connection, Database
from pombo.settings import Settings
from pombo.sources import directory, registry
from pombo.subscriptions.cipher import Cipher
from pombo.subscriptions.reencryption import Reencrypted

_BATCH = 100


async def _reencrypt_batch(
    connection: Connection, cipher: Cipher, after: str, tally: Reencrypted
) -> str | None:
    rows = await connection.fetch(
        """SELECT id, workspace, name, token, secret, CASE WHEN previous_secret_until > now() THEN previous_secret END
           FROM pombo.sources WHERE id > $1 AND secret IS NOT NULL ORDER BY id LIMIT $2 FOR NO KEY UPDATE""",
        after,
        _BATCH,
    )
    for id, workspace, name, token, *stored in rows:
        try:
            encrypted = [value and cipher.reencrypt(value) for value in stored]
        except PomboError:
            tally.unreadable.append(f"{workspace}/source:{name}")
            continue
        if encrypted == stored:
            tally.unchanged += 1
            continue
        await connection.execute(
            "UPDATE pombo.sources SET secret = $2, previous_secret = $3 WHERE id = $1", id, *encrypted
        )
        await registry.note_change(connection, token)
        tally.resealed += 1
    return rows[-1]["id"] if rows else None


async def reencrypt_all(db: Database, settings: Settings, tally: Reencrypted) -> None:
    """Safe under traffic, to interrupt and to repeat. Raises `UnavailableError`, and `SetupError` without Kafka."""
    cipher = Cipher(settings)
    after: str | None = ""
    while after is not None:
        async with db.transaction() as connection:
            after = await _reencrypt_batch(connection, cipher, after, tally)
    if await directory.has_changes(db):
        async with open_producer(settings) as producer:
            await directory.relay(db, producer)
