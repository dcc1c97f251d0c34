"""Checking a request's signature and time, as its source's verifier says. A refusal's message names what to mend."""

import binascii
import hmac
import time
from collections.abc import Sequence

from pombo.errors import PomboError
from pombo.model import times
from pombo.sources.places import Request
from pombo.sources.verifier import FIELD, Verifier

_MAX_TIME_DIGITS = 13
_MILLISECONDS_FROM = 10**11  # as seconds, that is the year 5138


def _refusal(cause: str, message: str) -> PomboError:
    return PomboError(cause, message, status=401)


def _unix_seconds(text: bytes) -> float:
    """Raises `ValueError`."""
    if text.isdigit() and len(text) <= _MAX_TIME_DIGITS:
        return int(text) / (1000 if int(text) >= _MILLISECONDS_FROM else 1)
    return times.parse_time(text.decode()).timestamp()


def _mercadopago_texts(request: Request) -> list[list[bytes]]:
    """Its SDKs differ on whether the id is put in lower case."""
    id = request.find("query.data.id")
    rest = (b"request-id", request.find("header.x-request-id")), (b"ts", request.find("signature.ts"))
    return [[b"%b:%b;" % pair for pair in ((b"id", each), *rest) if pair[1]] for each in {id, id.lower()}]


class Check:
    def __init__(self, kind: str, verifier: Verifier) -> None:
        self._kind = kind
        self._verifier = verifier
        self._header = "|".join("header." + name for name in verifier.header.split("|"))
        self._prefix = verifier.prefix.encode()
        self._template = FIELD.split(verifier.signed)  # text and fields by turns

    def _missing(self, what: str) -> PomboError:
        return _refusal(
            "missing_signature",
            f"the request has no {what}: give the sender this source's secret, and check that the kind {self._kind} fits it",
        )

    def _offered(self, request: Request) -> list[bytes]:
        verifier, name = self._verifier, self._verifier.header.replace("|", " or ")
        if not (header := request.find(self._header)):
            raise self._missing(f"header {name}")
        parts = header.split(verifier.separator.encode()) if verifier.separator else [header]
        parts = request.signature_parts = [part.strip() for part in parts]
        offered = [part[len(self._prefix) :] for part in parts if part.startswith(self._prefix)]
        if not offered:
            raise self._missing(f"{verifier.prefix} in its header {name}")
        return [each.lower() if verifier.encoding == "hex" else each.rstrip(b"=") for each in offered]

    def _field(self, request: Request, name: str) -> bytes:
        if name == "body":
            return request.body
        place = self._verifier.time if name == "time" and self._verifier.time else name
        if not (value := request.find(place)):
            raise self._missing(place.replace("|", " or "))
        return value

    def _signed_texts(self, request: Request) -> list[list[bytes]]:
        """Each text that the sender may have signed, in pieces."""
        if self._kind == "mercadopago":
            return _mercadopago_texts(request)
        return [
            [
                self._field(request, each) if at % 2 else each.encode()
                for at, each in enumerate(self._template)
            ]
        ]

    def _sign(self, key: bytes, text: list[bytes]) -> bytes:
        digest = hmac.digest(key, b"".join(text), self._verifier.algorithm)
        if self._verifier.encoding == "hex":
            return binascii.hexlify(digest)
        return binascii.b2a_base64(digest).rstrip(b"=\n")

    def _check_time(self, text: bytes) -> None:
        tolerance_seconds = self._verifier.tolerance_seconds
        try:
            age_seconds = time.time() - _unix_seconds(text)
        except ValueError:
            message = "the secret is right, but the request's time is neither Unix time nor RFC 3339"
            raise _refusal("stale_time", message) from None
        if abs(age_seconds) > tolerance_seconds:
            raise _refusal(
                "stale_time",
                f"the secret is right, but the request was signed {abs(age_seconds):.0f} s "
                f"{'ago' if age_seconds > 0 else 'in the future'}, and {tolerance_seconds} s are allowed: "
                "check the clocks of the sender and the gateway",
            )

    def verify(self, request: Request, keys: Sequence[bytes]) -> None:
        """Raises `missing_signature`, `wrong_secret` or `stale_time`, all with the status 401."""
        offered, texts = self._offered(request), self._signed_texts(request)
        expected = (self._sign(key, text) for key in keys for text in texts)
        if not any(hmac.compare_digest(one, other) for one in expected for other in offered):
            other_cause = (
                "verifier is not how it signs" if self._kind == "hmac" else "a proxy has changed the request"
            )
            raise _refusal(
                "wrong_secret",
                "wrong secret: the signature does not match. Copy the sender's signing secret into this source; "
                f"if they are the same, {other_cause}",
            )
        if self._verifier.time:  # after the signature, so that this refusal rules out the secret
            self._check_time(request.find(self._verifier.time))
