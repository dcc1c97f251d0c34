"""`Idempotency-Key` on creating a subscription: the first answer is kept for a day, and given to each repeat."""

import hashlib
from datetime import timedelta
from typing import Any

import msgspec

from pombo.errors import PomboError
from pombo.postgres.pool import Connection, Database
from pombo.subscriptions.cipher import Cipher

KEPT_FOR = timedelta(days=1)

_FIND = "SELECT answer, encrypted FROM pombo.subscription_answers WHERE hash = $1 AND created_at > now() - $2::interval"


class _Kept(msgspec.Struct):
    body_hash: str  # encrypted too, since a body holds secrets that may be weak enough to guess
    answer: msgspec.Raw


class Repeats:
    """The calls that one credential makes with one key."""

    def __init__(self, cipher: Cipher, credential: str, key: str, fields: dict[str, Any]) -> None:
        self._cipher = cipher
        self._hash = hashlib.sha256(f"{credential} {key}".encode()).digest()
        self._body_hash = hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()

    def _answer(self, row: Any) -> msgspec.Raw | None:
        if row is None:
            return None
        text = self._cipher.decrypt(row["answer"]) if row["encrypted"] else row["answer"]
        kept = msgspec.json.decode(text, type=_Kept)
        if kept.body_hash != self._body_hash:
            raise PomboError(
                "idempotency_key_reused",
                "this Idempotency-Key has made a subscription from another body: send that body, or a new key",
            )
        return kept.answer

    async def earlier(self, db: Database) -> msgspec.Raw | None:
        """The first call's answer, if there was one. Raises `idempotency_key_reused`."""
        return self._answer(await db.row(_FIND, self._hash, KEPT_FOR))

    async def claim(self, connection: Connection) -> msgspec.Raw | None:
        """The same, once any other call's transaction has ended. After None, `keep` must follow in this one."""
        await connection.execute(
            """INSERT INTO pombo.subscription_answers AS a (hash, answer, encrypted, created_at)
               VALUES ($1, '', false, '-infinity') ON CONFLICT (hash) DO UPDATE SET hash = a.hash WHERE false""",
            self._hash,
        )
        return self._answer(await connection.fetchrow(_FIND, self._hash, KEPT_FOR))

    async def keep(self, connection: Connection, answer: object) -> None:
        """Without a master key no webhook can be made, and so neither the body nor the answer holds a secret."""
        text = msgspec.json.encode(_Kept(self._body_hash, msgspec.Raw(msgspec.json.encode(answer))))
        await connection.execute(
            "UPDATE pombo.subscription_answers SET answer = $2, encrypted = $3, created_at = now() WHERE hash = $1",
            self._hash,
            self._cipher.encrypt(text.decode()) if self._cipher.has_key else text,
            self._cipher.has_key,
        )
