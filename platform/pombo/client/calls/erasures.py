"""Erasing a person's events."""

import asyncio
import time
from collections.abc import Sequence

import msgspec

from ..connection import segment
from ..records import Erasure
from .base import Calls, as_list, given

_POLL_SECONDS = 1


class ErasureCalls(Calls):
    async def erase(
        self, *, event_ids: Sequence[str] | None = None, seat: str | None = None, customer: str | None = None
    ) -> Erasure:
        """Begin to erase up to 1,000 events, or all of a seat or a customer so far. Give one of the three."""
        body = given(ids=None if event_ids is None else as_list(event_ids), seat=seat, customer=customer)
        # A second erasure of a seat or a customer would also cover what was accepted between the two.
        answer = await self._call("POST", "/erasures", body, repeatable=event_ids is not None)
        return msgspec.json.decode(answer, type=Erasure)

    async def get_erasure(self, erasure_id: str, *, wait_seconds: float = 0) -> Erasure:
        """How far an erasure is, once it is done or `wait_seconds` have passed."""
        deadline = time.monotonic() + wait_seconds
        while True:
            erasure = msgspec.json.decode(
                await self._call("GET", f"/erasures/{segment(erasure_id)}"), type=Erasure
            )
            if erasure.state == "done" or (left_seconds := deadline - time.monotonic()) <= 0:
                return erasure
            await asyncio.sleep(min(left_seconds, _POLL_SECONDS))
