"""Encrypts webhook secrets and headers under `POMBO_MASTER_KEY`."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from pombo.errors import PomboError
from pombo.settings import Settings

MIN_KEY_CHARACTERS = 32


class Vault:
    """The first key encrypts and every key decrypts. Methods raise `signing_unavailable`."""

    def __init__(self, settings: Settings) -> None:
        listed = settings.master_key.get_secret_value() if settings.master_key else ""
        keys = [key.strip() for key in listed.split(",")]
        self._cipher = None
        if all(len(key) >= MIN_KEY_CHARACTERS for key in keys):
            digests = (hashlib.sha256(key.encode()).digest() for key in keys)
            self._cipher = MultiFernet([Fernet(base64.urlsafe_b64encode(digest)) for digest in digests])

    def _working(self) -> MultiFernet:
        if self._cipher is None:
            raise PomboError(
                "signing_unavailable",
                f"set POMBO_MASTER_KEY to {MIN_KEY_CHARACTERS} or more random characters",
            )
        return self._cipher

    def seal(self, text: str) -> bytes:
        return self._working().encrypt(text.encode())

    def open(self, sealed: bytes) -> str:
        try:
            return self._working().decrypt(sealed).decode()
        except InvalidToken:
            raise PomboError(
                "signing_unavailable",
                "POMBO_MASTER_KEY lacks the key that this subscription was encrypted under",
            ) from None
