"""Moves the sources' secrets under the first master key, in Postgres and then for the gateways."""

from pombo.kafka.producer import open_producer
from pombo.postgres.pool import Connection, Database
from pombo.settings import Settings
from pombo.sources import directory, registry
from pombo.subscriptions.cipher import Cipher
from pombo.subscriptions.reencryption import Reencrypted, changes_for

_BATCH = 100
SECRETS = """SELECT id, workspace || '/source:' || name, secret, CASE WHEN previous_secret_until > now() THEN previous_secret END
             FROM pombo.sources WHERE id > $1 AND secret IS NOT NULL ORDER BY id LIMIT $2"""


async def _reencrypt_batch(
    connection: Connection, cipher: Cipher, after: str, tally: Reencrypted
) -> str | None:
    rows = await connection.fetch(f"{SECRETS} FOR NO KEY UPDATE", after, _BATCH)
    for change in changes_for(rows, cipher, tally):
        token = await connection.fetchval(
            "UPDATE pombo.sources SET secret = $2, previous_secret = $3 WHERE id = $1 RETURNING token",
            *change,
        )
        await registry.note_change(connection, token)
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
