"""A webhook's signing secrets: rotating them. And decrypting any pushed subscription's secrets, to send."""

import time
from typing import Any

from pombo.destinations.interface import Endpoint
from pombo.destinations.spec import Pushed
from pombo.errors import PomboError
from pombo.model import signing
from pombo.postgres.pool import Database
from pombo.queue import starts
from pombo.subscriptions import stored
from pombo.subscriptions.cipher import Cipher
from pombo.subscriptions.registry import decrypt_credentials, lock


async def rotate_secret(db: Database, cipher: Cipher, workspace: str, id: str, overlap_seconds: int) -> str:
    secret = signing.new_secret()
    async with db.transaction() as connection:
        row = await lock(connection, workspace, id)
        if row["secret"] is None:
            raise PomboError("wrong_delivery_mode", "only a webhook subscription has a secret")
        if not row["secret_managed"]:
            raise PomboError(
                "secret_not_managed", "you supplied this secret: create a subscription with a new one"
            )
        await connection.execute(
            """WITH rotated AS (UPDATE pombo.subscriptions
                                SET secret = $2, previous_secret = $3, previous_secret_until = now() + make_interval(secs => $4)
                                WHERE id = $1)
               UPDATE pombo.queues SET revision = revision + 1 WHERE subscription = $1""",
            id,
            cipher.encrypt(secret),
            cipher.encrypt(cipher.decrypt(row["secret"])),
            overlap_seconds,
        )
    await starts.outwait(db, id)
    return secret


async def endpoint(db: Database, cipher: Cipher, id: str) -> Endpoint | None:
    """Raises `signing_unavailable`. None if there is no such pushed subscription."""
    row = await db.row(
        f"""SELECT spec, {stored.EXTENSIONS}, headers, secret, previous_secret, revision, s.workspace, customer,
                  failures, last_success_at IS NOT NULL AS has_succeeded,
                  date_part('epoch', previous_secret_until - now()) AS overlap
           FROM pombo.subscriptions s JOIN pombo.queues q ON q.subscription = s.id WHERE s.id = $1""",
        id,
    )
    if found := row and endpoint_of(cipher, row["workspace"], row, row["extensions"]):
        found.failures_in_a_row, found.has_succeeded = row["failures"], row["has_succeeded"]
    return found or None


def endpoint_of(cipher: Cipher, workspace: str, row: Any, extensions: str | None = None) -> Endpoint | None:
    """From a subscription's row, with its queue's `revision` and `customer`, and the seconds left of an `overlap`."""
    if not isinstance(delivery := stored.decode(row["spec"], extensions).delivery, Pushed):
        return None
    overlap = row["overlap"] or 0
    return Endpoint(
        row["revision"],
        delivery,
        decrypt_credentials(cipher, row["headers"]),
        row["secret"] and cipher.decrypt(row["secret"]),
        cipher.decrypt(row["previous_secret"]) if overlap > 0 else None,
        time.time() + overlap,
        workspace,
        row["customer"],
    )
