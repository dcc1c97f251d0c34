"""Seals the cursors that a customer is handed: in the clear, they would count the other customers' events."""

import base64
import hashlib
import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pombo.postgres.pool import Database

_NONCE_BYTES = 12
_PADDED_LENGTH = 35  # of the longest cursor, or a sealed one's length would tell its number of digits


class Seal:
    """Opens only what it has closed, for the same customer."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    def close(self, cursor: str) -> str:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, cursor.ljust(_PADDED_LENGTH).encode(), None)
        return base64.urlsafe_b64encode(sealed).decode()

    def open(self, text: str) -> str | None:
        try:
            sealed = base64.b64decode(text, b"-_", validate=True)
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None).decode().rstrip()
        except (ValueError, InvalidTag):
            return None


class Cursors:
    """Its key is in the database, because cursors must also work without a master key, and through its rotation."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._key = b""

    async def seal_for(self, workspace: str, customer: str) -> Seal:
        self._key = self._key or await self._db.value("SELECT key FROM pombo.cursor_key")
        return Seal(
            hashlib.blake2b(f"{workspace}/{customer}".encode(), key=self._key, digest_size=32).digest()
        )
