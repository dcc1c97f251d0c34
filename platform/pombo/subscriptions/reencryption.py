"""Moves every stored secret under the first master key, so that the other keys can be dropped."""

from contextlib import suppress
from typing import Any

import msgspec

from pombo.errors import PomboError
from pombo.postgres.pool import Connection, Database
from pombo.subscriptions.cipher import Cipher

_BATCH = 100
# Up to $2 rows after the id $1. Each is an id, a name for the operator, and what is encrypted.
SECRETS = """SELECT id, id AS name, secret, previous_secret, headers FROM pombo.subscriptions
             WHERE id > $1 AND (secret IS NOT NULL OR headers IS NOT NULL) ORDER BY id LIMIT $2"""


class Reencrypted(msgspec.Struct):
    """Counts subscriptions and sources that have a secret."""

    resealed: int = 0
    unchanged: int = 0
    unreadable: list[str] = []  # the ids of those under a key that is not listed


def changes_for(rows: list[Any], cipher: Cipher, tally: Reencrypted) -> list[tuple[Any, ...]]:
    """Of rows like those of `SECRETS`, the id and the new values of each that is under an older key. Counts all."""
    changes = []
    for id, name, *stored in rows:
        try:
            encrypted = [value and cipher.reencrypt(value) for value in stored]
        except PomboError:
            tally.unreadable.append(name)
            continue
        if encrypted == stored:
            tally.unchanged += 1
        else:
            changes.append((id, *encrypted))
    tally.resealed += len(changes)
    return changes


async def _reencrypt_batch(
    connection: Connection, cipher: Cipher, after: str, tally: Reencrypted
) -> str | None:
    # The lock keeps out a rotation or a patch, whose new secret this would otherwise overwrite.
    rows = await connection.fetch(f"{SECRETS} FOR NO KEY UPDATE", after, _BATCH)
    await connection.executemany(
        "UPDATE pombo.subscriptions SET secret = $2, previous_secret = $3, headers = $4 WHERE id = $1",
        changes_for(rows, cipher, tally),
    )
    return rows[-1]["id"] if rows else None


async def _reencrypt_answers(connection: Connection, cipher: Cipher, after: bytes) -> bytes | None:
    """Those kept for an `Idempotency-Key`. One under a key that is not listed is left to expire."""
    rows = await connection.fetch(
        """SELECT hash, answer FROM pombo.subscription_answers
           WHERE hash > $1 AND encrypted ORDER BY hash LIMIT $2 FOR NO KEY UPDATE""",
        after,
        _BATCH,
    )
    changes = []
    for hash, stored in rows:
        with suppress(PomboError):
            if (encrypted := cipher.reencrypt(stored)) != stored:
                changes.append((hash, encrypted))
    await connection.executemany("UPDATE pombo.subscription_answers SET answer = $2 WHERE hash = $1", changes)
    return rows[-1]["hash"] if rows else None


async def reencrypt_all(db: Database, cipher: Cipher) -> Reencrypted:
    """Safe under traffic, to interrupt and to repeat. Raises `signing_unavailable` and `UnavailableError`."""
    cipher.check()
    tally = Reencrypted()
    after: str | None = ""
    while after is not None:
        async with db.transaction() as connection:
            after = await _reencrypt_batch(connection, cipher, after, tally)
    last_answer: bytes | None = b""
    while last_answer is not None:
        async with db.transaction() as connection:
            last_answer = await _reencrypt_answers(connection, cipher, last_answer)
    return tally
