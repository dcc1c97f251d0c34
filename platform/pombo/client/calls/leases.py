"""Pulling messages, and ending their leases."""

import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from .. import jsontext
from ..errors import PomboError
from ..records import Message
from .base import Calls, given, subscription_path

_MAX_RECEIPTS = 1000
_MAX_REASON_BYTES = 1024
_OLD_SERVER_SECONDS = 300  # before a server that did not know a field is sent it again


def _is_unknown(field: str, error: PomboError) -> bool:
    return error.code == "invalid_body" and f"unknown field `{field}`" in error.message


def _fitted(reason: str) -> str:
    """Whatever an error's text holds, the nack that carries it must not be refused."""
    encoded = reason.replace("\0", "\\x00").encode(errors="backslashreplace")
    return encoded[:_MAX_REASON_BYTES].decode(errors="ignore")


class LeaseCalls(Calls):
    _ack_apart_until = 0.0
    _no_reasons_until = 0.0

    async def pull(
        self,
        subscription_id: str,
        *,
        max: int = 10,
        lease_seconds: int | None = None,
        wait_seconds: float = 0,
        ack: Iterable[Message] = (),
    ) -> list[Message]:
        """Lease the oldest available messages, waiting up to `wait_seconds` for the first.

        The messages in `ack` are finished first, in the same call. If it raises, send them again.
        """
        body = given(max=max, lease_seconds=lease_seconds, wait_seconds=wait_seconds)
        answer = await self._ack_and_pull(subscription_id, list(ack), body, wait_seconds)
        members = jsontext.members(answer)
        terms = [jsontext.decode(members.get(name, b"null")) for name in ("lease_seconds", "max_attempts")]
        messages = [Message.parse(text) for text in jsontext.items(members["messages"])]
        for message in messages:
            message.lease_seconds, message.max_attempts = terms
        return messages

    async def _ack_and_pull(
        self, subscription_id: str, done: list[Message], body: dict[str, Any], wait_seconds: float
    ) -> bytes:
        pull = partial(
            self._call, "POST", subscription_path(subscription_id, "/pull"), wait_seconds=wait_seconds
        )
        if 0 < len(done) <= _MAX_RECEIPTS and time.monotonic() >= self._ack_apart_until:
            try:
                return await pull(body | {"ack": {"receipts": [each.receipt for each in done]}})
            except PomboError as error:
                if not _is_unknown("ack", error):
                    raise
                self._ack_apart_until = time.monotonic() + _OLD_SERVER_SECONDS
        await self.ack(subscription_id, done)
        return await pull(body)

    async def ack(self, subscription_id: str, messages: Iterable[Message]) -> int:
        """Finish messages. Returns how many were still yours."""
        return await self._on_leases(subscription_path(subscription_id, "/ack"), messages, "acked")

    async def nack(
        self,
        subscription_id: str,
        messages: Iterable[Message],
        *,
        delay_seconds: float = 0,
        reason: str | None = None,
    ) -> int:
        """Give back messages that failed, to be available after the delay. Returns how many were still yours.

        The first KiB of `reason` is shown as the attempt's `response`, if the server is new enough to keep it.
        """
        path = subscription_path(subscription_id, "/nack")
        nack = partial(self._on_leases, path, list(messages), "nacked", delay_seconds=delay_seconds)
        if reason and time.monotonic() >= self._no_reasons_until:
            try:
                return await nack(reason=_fitted(reason))
            except PomboError as error:
                if not _is_unknown("reason", error):
                    raise
                self._no_reasons_until = time.monotonic() + _OLD_SERVER_SECONDS
        return await nack()

    async def extend(
        self, subscription_id: str, messages: Iterable[Message], *, lease_seconds: int | None = None
    ) -> int:
        """Make leases end `lease_seconds` from now. Returns how many were still yours."""
        path = subscription_path(subscription_id, "/extend")
        return await self._on_leases(path, messages, "extended", lease_seconds=lease_seconds)

    async def release(self, subscription_id: str, messages: Iterable[Message]) -> int:
        """Give back messages that were not tried, which uses no attempt. Returns how many were still yours."""
        return await self._on_leases(subscription_path(subscription_id, "/release"), messages, "released")

    async def _on_leases(self, path: str, messages: Iterable[Message], count: str, **fields: object) -> int:
        receipts, total = [message.receipt for message in messages], 0
        for start in range(0, len(receipts), _MAX_RECEIPTS):
            body = given(receipts=receipts[start : start + _MAX_RECEIPTS], **fields)
            total += jsontext.decode(await self._call("POST", path, body))[count]
        return total
