"""Tokens for the mechanism OAUTHBEARER, by OAuth's grant of client credentials."""

import asyncio
import functools
import logging
import re
import ssl
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import quote_plus

import httpx
import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from pombo.errors import SetupError
from pombo.settings import Settings

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 3
_PATIENCE_SECONDS = 0.25  # for a new token, while the old one still holds
_RETRY_SECONDS = 1
_SERVER = "the token server at POMBO_KAFKA_OAUTH_TOKEN_URL"


class TokenError(KafkaConnectionError):  # type: ignore[misc]
    """There is no token. To aiokafka it is a connection that failed, and may be tried again."""

    def __str__(self) -> str:
        return str(self.args[0])


class _Grant(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] = 60


class _Refusal(msgspec.Struct):
    error: str


def _why_refused(answer: httpx.Response) -> str:
    """Of the body only the standard's code is shown, since the rest may quote the request."""
    code = f"status {answer.status_code}"
    with suppress(msgspec.DecodeError):
        if re.fullmatch(r"[a-z_]{1,40}", error := msgspec.json.decode(answer.content, type=_Refusal).error):
            code = error
    if code == "invalid_scope":
        return f"{_SERVER} refused POMBO_KAFKA_OAUTH_SCOPE ({code})"
    if answer.status_code == 401 or code in ("invalid_client", "unauthorized_client"):
        return f"{_SERVER} refused POMBO_KAFKA_OAUTH_CLIENT_ID and POMBO_KAFKA_OAUTH_CLIENT_SECRET ({code})"
    return f"{_SERVER} gave no token ({code})"


class _Client(NamedTuple):
    url: str
    id: str
    secret: str
    scope: str | None
    ca_file: Path | None

    def ask(self) -> _Grant:
        """Blocks. Raises `TokenError`."""
        try:
            trusted = ssl.create_default_context()
            if self.ca_file:
                trusted.load_verify_locations(self.ca_file)
            answer = httpx.post(
                self.url,
                data={"grant_type": "client_credentials"} | ({"scope": self.scope} if self.scope else {}),
                auth=(quote_plus(self.id), quote_plus(self.secret)),  # as RFC 6749 asks
                headers={"accept": "application/json"},
                verify=trusted,
                timeout=_TIMEOUT_SECONDS,
            )
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise TokenError(f"{_SERVER} cannot be reached ({cause})") from None
        if answer.status_code != 200:
            raise TokenError(_why_refused(answer))
        try:
            # Not strict, because some servers give `expires_in` as a string.
            return msgspec.json.decode(answer.content, type=_Grant, strict=False)
        except msgspec.DecodeError:
            raise TokenError(f"{_SERVER} answered without a valid access_token and expires_in") from None


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """One token for all of a process's connections, whichever thread's loop they are on.

    It is replaced from half of its life on, so the token server may be away for the other half.
    """

    def __init__(self, client: _Client) -> None:
        self._client = client
        self._thread = ThreadPoolExecutor(1, "tokens")
        self._lock = threading.Lock()
        self._asking: Future[None] | None = None
        self._token = self._failure = ""
        self._asked_at = self._replace_at = self._expires_at = 0.0

    def _replace(self) -> None:
        self._asked_at = time.monotonic()
        try:
            grant = self._client.ask()
        except TokenError as error:
            # Without a first token the process does not start, and says why itself.
            if self._token and str(error) != self._failure:
                log.error("cannot renew the token for Kafka: %s", error)
            self._failure, self._replace_at = str(error), time.monotonic() + _RETRY_SECONDS
        else:
            self._token, self._failure = grant.access_token, ""
            self._expires_at = self._asked_at + grant.expires_in
            self._replace_at = self._asked_at + grant.expires_in / 2

    async def token(self) -> str:
        """Raises `TokenError`."""
        if time.monotonic() >= self._replace_at:
            with self._lock:
                if self._asking is None or self._asking.done():
                    self._asking = self._thread.submit(self._replace)
            holds = time.monotonic() + _PATIENCE_SECONDS < self._expires_at
            asking = asyncio.wrap_future(self._asking)
            await asyncio.wait([asking], timeout=_PATIENCE_SECONDS if holds else _TIMEOUT_SECONDS)
        if time.monotonic() >= self._expires_at:
            raise TokenError(self._failure or f"{_SERVER} does not answer")
        return self._token

    def note_refusal(self) -> None:
        """A broker may stop taking a token before its time, as when the key that signed it is withdrawn."""
        self._replace_at = min(self._replace_at, self._asked_at + _RETRY_SECONDS)


_tokens_of = functools.cache(Tokens)


def tokens(settings: Settings) -> Tokens:
    """Raises `SetupError`."""
    url, id = settings.kafka_oauth_token_url, settings.kafka_oauth_client_id
    if not (url and id and (secret := settings.kafka_oauth_client_secret)):
        raise SetupError(
            "OAUTHBEARER needs POMBO_KAFKA_OAUTH_TOKEN_URL, POMBO_KAFKA_OAUTH_CLIENT_ID "
            "and POMBO_KAFKA_OAUTH_CLIENT_SECRET"
        )
    scope = settings.kafka_oauth_scope
    return _tokens_of(_Client(url, id, secret.get_secret_value(), scope, settings.kafka_ca_file))
