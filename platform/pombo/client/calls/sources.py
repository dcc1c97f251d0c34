"""Sources: URLs that take other services' webhooks, and topics that take Kafka producers' records."""

from collections.abc import Mapping
from typing import Any

import msgspec

from .. import jsontext
from ..connection import segment
from ..records import Source
from .base import Calls, given


def _check_secret(secret: object) -> None:
    """`bytes` would be sent as their base64, which is a valid secret and the wrong one."""
    if not isinstance(secret, str | None):
        raise TypeError(f"secret must be a str, not {type(secret).__name__}")


class SourceCalls(Calls):
    async def create_source(
        self,
        name: str,
        kind: str,
        secret: str | None = None,
        *,
        type_prefix: str | None = None,
        customer: str | None = None,
        verifier: Mapping[str, Any] | None = None,
    ) -> Source:
        """Make a `url` for a sender such as `stripe` or `github`, or with the kind `kafka` a `topic`.

        Every kind but `kafka` needs `secret`, and `hmac` needs `verifier`.
        """
        _check_secret(secret)
        body = given(
            name=name, kind=kind, secret=secret, type_prefix=type_prefix, customer=customer, verifier=verifier
        )
        return msgspec.json.decode(await self._call("POST", "/sources", body, repeatable=False), type=Source)

    async def list_sources(self) -> list[Source]:
        """The workspace's sources, by name."""
        answer = jsontext.members(await self._call("GET", "/sources"))
        return msgspec.json.decode(answer["sources"], type=list[Source])

    async def get_source(self, name: str) -> Source:
        """A source, with its counts and the cause of its last refusal."""
        return msgspec.json.decode(await self._call("GET", f"/sources/{segment(name)}"), type=Source)

    async def update_source(self, name: str, patch: Mapping[str, Any]) -> Source:
        """Change `secret`, `type_prefix`, `customer` or `verifier`. An old secret stays valid for `overlap_seconds`."""
        _check_secret(patch.get("secret"))
        # Only two secrets are kept, so a repeat could push out the one that the sender still uses.
        answer = await self._call(
            "PATCH", f"/sources/{segment(name)}", patch, repeatable="secret" not in patch
        )
        return msgspec.json.decode(answer, type=Source)

    async def delete_source(self, name: str) -> None:
        """Delete a source, and its topic if it has one. Its events stay."""
        await self._call("DELETE", f"/sources/{segment(name)}", repeatable=False)
