"""Leasing for pulls and sockets, and waiting until there is something to lease."""

import time
from functools import partial
from itertools import islice
from typing import NamedTuple

from pombo.errors import PomboError
from pombo.postgres.pool import Database
from pombo.queue import ledger
from pombo.queue.messages import Handles, Message
from pombo.subscriptions import registry
from pombo.subscriptions.stored import ListedPull
from pombo_api.consume.coalescer import Convoys
from pombo_api.consume.connections import Waiter

_POLL_SECONDS = 2  # behind the notifications, which a dropped connection loses
_MAX_KNOWN = 50_000


class Inbox(NamedTuple):
    workspace: str
    subscription: str
    revision: int
    delivery: ListedPull


class Inboxes:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._convoys = Convoys()
        self._known: dict[tuple[str, str], Inbox] = {}
        # Only the first in a line looks for messages, so a notification costs one query however many wait.
        self._lines: dict[str, dict[Waiter, None]] = {}

    def notify(self, subscription: str) -> None:
        if line := self._lines.get(subscription):
            next(iter(line)).woken.set()

    async def find(self, workspace: str, subscription: str, *, afresh: bool = False) -> Inbox:
        """May be out of date, unless `afresh`; the ledger says so when it is used."""
        key = workspace, subscription
        if afresh or key not in self._known:
            self._known.pop(key, None)
            revision, spec = await registry.revised_spec(self._db, workspace, subscription)
            if not isinstance(spec.delivery, ListedPull):
                raise PomboError(
                    "wrong_delivery_mode", "this subscription is a webhook: its events are sent to its url"
                )
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
            self._known[key] = Inbox(workspace, subscription, revision, spec.delivery)
        return self._known[key]

    async def lease(self, inbox: Inbox, most: int, seconds: int | None) -> ledger.Leased:
        """Without `seconds`, for as long as the subscription says."""
        afresh = False
        while True:
            inbox = await self.find(inbox.workspace, inbox.subscription, afresh=afresh)
            lease_seconds = seconds or inbox.delivery.lease_seconds
            work = partial(self._lease_for_all, inbox, lease_seconds)
            leased = await self._convoys.join(inbox.subscription, (inbox.revision, lease_seconds), work, most)
            if leased.revision == inbox.revision:
                return leased
            afresh = True

    async def _lease_for_all(self, inbox: Inbox, seconds: int, wishes: list[int]) -> list[ledger.Leased]:
        leased = await ledger.lease(self._db, inbox.subscription, sum(wishes), seconds, inbox.revision)
        messages = iter(leased.messages)
        return [leased._replace(messages=list(islice(messages, most))) for most in wishes]

    async def ack(self, inbox: Inbox, handles: Handles) -> int:
        work = partial(ledger.ack, self._db, inbox.subscription)
        return await self._convoys.join(
            inbox.subscription, "receipts" if handles.leases else "ids", work, handles
        )

    async def wait_for(
        self, inbox: Inbox, most: int, seconds: int | None, waiter: Waiter, wait_seconds: float
    ) -> list[Message]:
        """Lease as soon as there is something, unless the waiter ends or the time is up first."""
        deadline = time.monotonic() + wait_seconds
        line = self._lines.setdefault(inbox.subscription, {})
        line[waiter] = None
        try:
            while True:
                leased = await self.lease(inbox, most, seconds)
                if leased.messages:
                    return leased.messages
                due = leased.next_due_seconds
                pause = _POLL_SECONDS if due is None else min(due, _POLL_SECONDS)
                await waiter.sleep(min(pause, deadline - time.monotonic()))
                while next(iter(line)) is not waiter and not waiter.ended and time.monotonic() < deadline:
                    await waiter.sleep(deadline - time.monotonic())
                if waiter.ended or time.monotonic() >= deadline:
                    return []
        finally:
            was_first = next(iter(line)) is waiter
            del line[waiter]
            if not line:
                del self._lines[inbox.subscription]
            elif was_first:
                self.notify(inbox.subscription)
