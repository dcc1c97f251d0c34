"""Calls to one workspace: where they go, what their failures mean, and which are tried again."""

import asyncio
import itertools
import logging
import os
import random
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import httpx
import msgspec

from pombo.client import jsontext
from pombo.errors import PomboError

log = logging.getLogger("pombo.client")

_MAX_RETRY_AFTER_SECONDS = 120
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


class _Detail(msgspec.Struct):
    code: str
    message: str
    request_id: str | None = None


class _Refusal(msgspec.Struct):
    error: _Detail


def segment(text: str) -> str:
    """Text as one segment of a path."""
    if not isinstance(text, str):
        raise TypeError(f"an id or a name must be a str, not {type(text).__name__}")
    return quote(text, safe="", errors="backslashreplace").replace(".", "%2E")


def query_string(**fields: object) -> str:
    return "?" + urlencode(fields, errors="backslashreplace") if fields else ""


def is_passing(error: PomboError) -> bool:
    """Whether the same call may work later."""
    return error.status == 429 or error.status >= 500


def pause_seconds(error: PomboError | None, failures: int) -> float:
    """The wait after a failure, with `failures` others just before it."""
    backoff = min(0.25 * 2.0 ** min(failures, 10), 5)
    return max(backoff, (error and error.retry_after_seconds) or 0) * random.uniform(1, 1.2)


def refusal(status: int, body: bytes, retry_after: str = "") -> PomboError:
    try:
        detail = msgspec.json.decode(body, type=_Refusal).error
    except (msgspec.DecodeError, UnicodeDecodeError):
        detail = _Detail("unexpected_answer", f"status {status} came from something other than Pombo's API")
    return PomboError(
        detail.code,
        detail.message,
        status=status,
        request_id=detail.request_id,
        retry_after_seconds=float(retry_after) if retry_after.isdecimal() else None,
    )


def refusal_of(response: httpx.Response) -> PomboError:
    return refusal(response.status_code, response.content, response.headers.get("retry-after", ""))


def _header_value(key: str) -> str:
    if not (key and key.isascii() and key.isprintable() and key == key.strip()):
        raise PomboError(
            "invalid_idempotency_key",
            "it is sent as a header: use printable ASCII, with no space at either end",
        )
    return key


def _setting(given: str | None, argument: str) -> str:
    variable = f"POMBO_{argument.upper()}"
    value = (given or os.environ.get(variable, "")).strip()
    if not value:
        raise ValueError(f"{variable} is not set")
    if not (value.isprintable() and (value.isascii() or argument == "url")):
        raise ValueError(f"{variable} holds a character that it cannot have")
    return value


class Connection:
    def __init__(
        self,
        url: str | None,
        workspace: str | None,
        api_key: str | None,
        timeout_seconds: float,
        retries: int,
    ) -> None:
        try:
            self.url = httpx.URL(_setting(url, "url").rstrip("/"))
        except httpx.InvalidURL as error:
            raise ValueError(f"POMBO_URL is not a URL: {error}") from None
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise ValueError("POMBO_URL must start with http:// or https://")
        self.workspace = segment(_setting(workspace, "workspace"))
        self.authorization = f"Bearer {_setting(api_key, 'api_key')}"
        self._timeout_seconds = timeout_seconds
        self._retries = retries
        self._pools: dict[int, httpx.AsyncClient] = {}

    @property
    def http(self) -> httpx.AsyncClient:
        """One for each process, since a forked one must not use or close its parent's sockets."""
        if (pid := os.getpid()) not in self._pools:
            self._pools[pid] = httpx.AsyncClient(base_url=self.url, trust_env=self.url.host not in _LOOPBACK)
        return self._pools[pid]

    async def aclose(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            await pool.aclose()

    def unreachable(self, error: Exception) -> PomboError:
        cause = str(error) or type(error).__name__
        return PomboError(
            "connection_failed", f"no answer from {self.url.netloc.decode()}: {cause}", status=503
        )

    async def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | None = None,
        *,
        repeatable: bool = True,
        idempotency_key: str | None = None,
        wait_seconds: float = 0,
    ) -> bytes:
        """The answer's body. A call that is not `repeatable`, and has no key, is sent again only if it surely did nothing."""
        headers = {"authorization": self.authorization, "content-type": "application/json"}
        if idempotency_key is not None:
            headers["idempotency-key"], repeatable = _header_value(idempotency_key), True
        request = self.http.build_request(
            method,
            f"/v1/workspaces/{self.workspace}{path}",
            content=body if body is None or isinstance(body, bytes) else jsontext.encode(body),
            headers=headers,
            timeout=self._timeout_seconds + wait_seconds,
        )
        for failures in itertools.count():
            try:
                response = await self.http.send(request)
            except httpx.RequestError as cause:
                error, did_nothing = self.unreachable(cause), isinstance(cause, _NEVER_SENT)
            else:
                if response.status_code == 204 or (response.is_success and response.content[:1] == b"{"):
                    return response.content
                error, did_nothing = refusal_of(response), response.status_code == 429
            if (
                failures >= self._retries
                or not (is_passing(error) and (repeatable or did_nothing))
                or error.code == "events_disabled"
                or (error.retry_after_seconds or 0) > _MAX_RETRY_AFTER_SECONDS
            ):
                break
            pause = pause_seconds(error, failures)
            log.log(
                logging.WARNING if pause >= 1 else logging.INFO, "trying again in %.1f s: %s", pause, error
            )
            await asyncio.sleep(pause)
        raise error
