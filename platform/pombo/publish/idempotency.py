"""Idempotency keys: an event whose key has been used gets the id of the key's first event."""

import asyncio
import time
from functools import partial
from itertools import chain
from typing import Any

from pombo.errors import UnavailableError
from pombo.model.events import Event
from pombo.postgres.arrays import text_column
from pombo.postgres.pool import Database
from pombo.runtime.coalescer import Coalescer

_CLAIM = """SELECT taken_key, first_id, stored FROM pombo.claim_keys(
                $1, pombo.text_column($2), pombo.text_column($3), (SELECT idempotency_window FROM pombo.policy))"""
_CLAIM_NEW = "SELECT pombo.claim_new_keys($1, pombo.text_column($2), pombo.text_column($3))"
_KEYS_A_QUERY = 2000

Claim = dict[str, str]  # each key of a call, with the id of its first event there


class Keys:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._coalescer = Coalescer(_KEYS_A_QUERY, fail_together=True)

    async def claim(self, workspace: str, events: list[Event], deadline: float) -> list[Event]:
        """Give each repeat its first id, in place. Returns the events that must be written: the same list, if all are new.

        A repeat is among them if its first event is not stored yet: that one's writer may have died after its claim.
        Raises `UnavailableError`, at the monotonic `deadline` at the latest.
        """
        first = {event.idempotency_key: event.id for event in reversed(events) if event.idempotency_key}
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                are_new = await self._coalescer.submit(
                    workspace, partial(self._claim_new, workspace), first, len(first)
                )
                taken = [] if are_new else await self._db.fetch(_CLAIM, workspace, *_columns([first]))
        except TimeoutError:
            raise UnavailableError("Postgres did not answer in time; try again") from None
        return _unwritten(events, first, taken) if taken or len(first) < len(events) else events

    async def _claim_new(self, workspace: str, claims: list[Claim]) -> list[bool]:
        """Calls that overlap share a commit."""
        return [await self._db.value(_CLAIM_NEW, workspace, *_columns(claims))] * len(claims)


def _columns(claims: list[Claim]) -> tuple[bytes | None, bytes | None]:
    return text_column(list(chain(*claims))), text_column(list(chain(*map(dict.values, claims))))


def _unwritten(events: list[Event], first: Claim, taken: list[Any]) -> list[Event]:
    first.update((row["taken_key"], row["first_id"]) for row in taken)
    settled = {row["taken_key"] for row in taken if row["stored"]}
    unwritten = []
    for event in events:
        if key := event.idempotency_key:
            event.id = first[key]
            if key in settled:
                continue
            settled.add(key)
        unwritten.append(event)
    return unwritten
