"""Encrypts secrets and credentials under `POMBO_MASTER_KEY`."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from pombo.errors import PomboError
from pombo.settings import Settings

MIN_KEY_CHARACTERS = 32


class Cipher:
    """The first key encrypts and every key decrypts. Methods raise `signing_unavailable`."""

    def __init__(self, settings: Settings) -> None:
        listed = settings.master_key.get_secret_value() if settings.master_key else ""
        keys = [key.strip() for key in listed.split(",")]
        self._keys: list[Fernet] = []
        if all(len(key) >= MIN_KEY_CHARACTERS for key in keys):
            digests = (hashlib.sha256(key.encode()).digest() for key in keys)
            self._keys = [Fernet(base64.urlsafe_b64encode(digest)) for digest in digests]

    @property
    def has_key(self) -> bool:
        return bool(self._keys)

    def check(self) -> None:
        if not self._keys:
            raise PomboError(
                "signing_unavailable",
                f"set POMBO_MASTER_KEY to {MIN_KEY_CHARACTERS} or more random characters, "
                "or to several such keys joined by commas",
            )

    def _working(self) -> MultiFernet:
        self.check()
        return MultiFernet(self._keys)

    def encrypt(self, text: str) -> bytes:
        return self._working().encrypt(text.encode())

    def decrypt(self, encrypted: bytes) -> str:
        try:
            return self._working().decrypt(encrypted).decode()
        except InvalidToken:
            raise PomboError(
                "signing_unavailable",
                "POMBO_MASTER_KEY lacks the key that this subscription was encrypted under",
            ) from None

    def reencrypt(self, encrypted: bytes) -> bytes:
        """The same text under the first key: `encrypted` itself, if it is so already."""
        self.check()
        try:
            self._keys[0].decrypt(encrypted)
        except InvalidToken:
            return self.encrypt(self.decrypt(encrypted))
        return encrypted
