"""A workspace's customers, and their tokens."""

from collections.abc import AsyncGenerator
from functools import partial
from typing import Literal

import msgspec

from ..connection import segment
from ..records import Customer, CustomerToken
from .base import Calls, given


class CustomerCalls(Calls):
    def customers(self, *, health: Literal["failing"] | None = None) -> AsyncGenerator[Customer, None]:
        """The customers that have subscriptions, fetched a page at a time."""
        return self._pages(
            "/customers", given(health=health), "customers", partial(msgspec.json.decode, type=Customer)
        )

    async def delete_customer(self, customer: str) -> None:
        """Delete a customer's subscriptions and tokens. Its events stay."""
        await self._call("DELETE", f"/customers/{segment(customer)}")

    async def create_customer_token(
        self, customer: str, *, ttl_seconds: int | None = None, read_only: bool = False
    ) -> CustomerToken:
        """A credential for one customer's subscriptions and events, for an hour by default, and a link to the portal."""
        path, body = (
            f"/customers/{segment(customer)}/tokens",
            given(ttl_seconds=ttl_seconds, read_only=read_only),
        )
        # A token whose answer was lost is known to nobody, so a second one does no harm.
        return msgspec.json.decode(await self._call("POST", path, body), type=CustomerToken)

    async def revoke_customer_tokens(self, customer: str) -> None:
        """All of a customer's tokens stop working within 5 s."""
        await self._call("DELETE", f"/customers/{segment(customer)}/tokens")
