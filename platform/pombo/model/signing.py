"""Webhook signatures: Pombo's own scheme and Standard Webhooks, from one secret."""

import base64
import binascii
import hashlib
import secrets
from collections.abc import Iterable

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

PREFIX = "whsec_"


def new_secret() -> str:
    return PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def padded(secret: str) -> str:
    encoded = secret.removeprefix(PREFIX).rstrip("=")
    return PREFIX + encoded + "=" * (-len(encoded) % 4)


def standard_key(secret: str) -> bytes:
    """The key that Standard Webhooks takes from a secret. Raises `ValueError`."""
    return base64.b64decode(padded(secret).removeprefix(PREFIX), validate=True)


def batch_id(event_ids: Iterable[str]) -> bytes:
    """The `webhook-id` of a batch, from its events' ULIDs: the same whenever the same events go together."""
    return b"batch_" + hashlib.sha256("".join(sorted(event_ids)).encode()).hexdigest()[:32].encode()


class Signer:
    """On cryptography's HMAC, which is copied in two thirds of the time of the standard library's."""

    def __init__(self, secret: str) -> None:
        self._own = HMAC(secret.encode(), SHA256())
        self._standard = HMAC(standard_key(secret), SHA256())

    def own(self, timestamp: bytes, body: bytes) -> bytes:
        mac = self._own.copy()
        mac.update(b"%b.%b" % (timestamp, body))
        return b"v1=" + binascii.hexlify(mac.finalize())

    def standard(self, event_id: bytes, timestamp: bytes, body: bytes) -> bytes:
        mac = self._standard.copy()
        mac.update(b"%b.%b.%b" % (event_id, timestamp, body))
        return b"v1," + binascii.b2a_base64(mac.finalize(), newline=False)
