"""Calls to one workspace: where they go, what their failures mean, and which are tried again."""

import asyncio
import itertools
import logging
import os
import random
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from . import jsontext
from .errors import PomboError
from .transport import Answer, NotSentError, Origin, Pool, TransportError

log = logging.getLogger("pombo.client")

_MAX_RETRY_AFTER_SECONDS = 120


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


def refusal_of(answer: Answer, body: bytes) -> PomboError:
    return refusal(answer.status, body, answer.header(b"retry-after"))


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
        self._origin = Origin.parse(_setting(url, "url"), "POMBO_URL")
        self.workspace = segment(_setting(workspace, "workspace"))
        self.authorization = f"Bearer {_setting(api_key, 'api_key')}"
        self._timeout_seconds = timeout_seconds
        self._retries = retries
        self._pools: dict[tuple[int, asyncio.AbstractEventLoop], Pool] = {}

    def request(
        self,
        method: str,
        target: str,
        timeout_seconds: float,
        headers: Mapping[str, str] | None = None,
        body: bytes = b"",
    ) -> AbstractAsyncContextManager[Answer]:
        """One try, which may raise `TransportError`. `target` is a path and query below the URL."""
        # A socket belongs to one loop, and a forked process must not use or close its parent's.
        if (user := (os.getpid(), asyncio.get_running_loop())) not in self._pools:
            for ended in [each for each in list(self._pools) if each[1].is_closed()]:
                self._pools.pop(ended, None)
            self._pools[user] = Pool(self._origin)
        return self._pools[user].request(method, target, headers or {}, body, timeout_seconds)

    async def aclose(self) -> None:
        """Close the running loop's sockets."""
        if pool := self._pools.pop((os.getpid(), asyncio.get_running_loop()), None):
            await pool.aclose()

    def unreachable(self, error: Exception) -> PomboError:
        cause = str(error) or type(error).__name__
        return PomboError("connection_failed", f"no answer from {self._origin.netloc}: {cause}", status=503)

    async def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | None = None,
        *,
        repeatable: bool = True,
        idempotency_key: str | None = None,
        wait_seconds: float = 0,
        patient: bool = False,
        traceparent: str | None = None,
    ) -> bytes:
        """The answer's body. A call that is not `repeatable`, and has no key, is sent again only if it surely did nothing.

        One that is `patient` has no limit on its retries.
        """
        headers = {"authorization": self.authorization, "content-type": "application/json"}
        if idempotency_key is not None:
            headers["idempotency-key"], repeatable = _header_value(idempotency_key), True
        # One that no header can hold is malformed, and the API would ignore it too.
        if (
            (traceparent := (traceparent or "").strip())
            and traceparent.isascii()
            and traceparent.isprintable()
        ):
            headers["traceparent"] = traceparent
        target, seconds = f"/v1/workspaces/{self.workspace}{path}", self._timeout_seconds + wait_seconds
        text = b"" if body is None else body if isinstance(body, bytes) else jsontext.encode(body)
        for failures in itertools.count():
            try:
                async with self.request(method, target, seconds, headers, text) as answer:
                    content = await answer.read()
            except TransportError as cause:
                error, did_nothing = self.unreachable(cause), isinstance(cause, NotSentError)
            else:
                if answer.status == 204 or (200 <= answer.status < 300 and content[:1] == b"{"):
                    return content
                error, did_nothing = refusal_of(answer, content), answer.status == 429
            may_repeat = is_passing(error) and (repeatable or did_nothing) and error.code != "events_disabled"
            is_late = failures >= self._retries or (error.retry_after_seconds or 0) > _MAX_RETRY_AFTER_SECONDS
            if not may_repeat or (is_late and not patient):
                break
            pause = pause_seconds(error, failures)
            log.log(
                logging.WARNING if pause >= 1 else logging.INFO, "trying again in %.1f s: %s", pause, error
            )
            await asyncio.sleep(pause)
        raise error
