"""Checking that a webhook request came from Pombo."""

import base64
import hmac
import time
from collections.abc import Iterable
from typing import Protocol

from . import jsontext
from .errors import PomboError
from .records import Event

_BATCH_START = b'{"events":'


class Headers(Protocol):
    def items(self) -> Iterable[tuple[str, str]]: ...


def _refusal(message: str) -> PomboError:
    return PomboError("invalid_signature", message, status=401)


def verify_webhook(body: bytes, headers: Headers, secret: str, *, tolerance_seconds: float = 300) -> Event:
    """The event of a webhook request, given its body exactly as it came.

    During a rotation's overlap either secret passes. Raises `PomboError` with the code `invalid_signature`, or
    `ValueError` if `secret` is not a signing secret, or the request is a batch.
    """
    _check_signature(body, headers, secret, tolerance_seconds)
    if body.startswith(_BATCH_START):
        raise ValueError("this subscription sends batches: use verify_webhook_batch")
    return Event.parse(bytes(body))


def verify_webhook_batch(
    body: bytes, headers: Headers, secret: str, *, tolerance_seconds: float = 300
) -> list[Event]:
    """The events of a batched request, in its order. Otherwise as `verify_webhook`.

    A request that is no batch gives its one event, so a receiver can be changed before its subscription is.
    """
    _check_signature(body, headers, secret, tolerance_seconds)
    if not body.startswith(_BATCH_START):
        return [Event.parse(bytes(body))]
    return [Event.parse(text) for text in jsontext.items(jsontext.members(bytes(body))["events"])]


def _is_signing_secret(secret: str) -> bool:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        return bool(base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True))
    except ValueError:
        return False


def _check_signature(body: bytes, headers: Headers, secret: str, tolerance_seconds: float) -> None:
    if not isinstance(body, bytes | bytearray):
        raise TypeError("give the body as the bytes that came, not decoded or parsed")
    if not _is_signing_secret(secret):
        raise ValueError("secret must be the subscription's signing_secret, which starts with whsec_")
    given = {name.lower(): value.strip().encode(errors="replace") for name, value in headers.items()}
    timestamp = given.get("x-event-timestamp", b"")
    if not (timestamp.isdigit() and len(timestamp) < 20):
        raise _refusal("the header x-event-timestamp is missing or malformed")
    expected = b"v1=" + hmac.digest(secret.encode(), b"%b.%b" % (timestamp, body), "sha256").hex().encode()
    names = ("x-event-signature", "x-event-signature-previous")
    if not any(hmac.compare_digest(expected, given.get(name, b"")) for name in names):
        raise _refusal("the signature does not match: check the secret, and pass the body unchanged")
    if abs(time.time() - int(timestamp)) > tolerance_seconds:
        raise _refusal(f"the request was signed more than {tolerance_seconds:g} s from now: check the clock")
