"""Webhook signatures: Pombo's own scheme and Standard Webhooks, from one secret."""

import base64
import hashlib
import hmac
import secrets

PREFIX = "whsec_"


def new_secret() -> str:
    return PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def standard_key(secret: str) -> bytes:
    """The key that Standard Webhooks takes from a secret. Raises `ValueError`."""
    encoded = secret.removeprefix(PREFIX).rstrip("=")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


class Signer:
    def __init__(self, secret: str) -> None:
        self._own = hmac.new(secret.encode(), digestmod=hashlib.sha256)
        self._standard = hmac.new(standard_key(secret), digestmod=hashlib.sha256)

    def own(self, timestamp: bytes, body: bytes) -> bytes:
        mac = self._own.copy()
        mac.update(b"%b.%b" % (timestamp, body))
        return b"v1=" + mac.hexdigest().encode()

    def standard(self, event_id: bytes, timestamp: bytes, body: bytes) -> bytes:
        mac = self._standard.copy()
        mac.update(b"%b.%b.%b" % (event_id, timestamp, body))
        return b"v1," + base64.b64encode(mac.digest())
