"""Leasing for pulls and sockets, and waiting until there is something to lease."""

import asyncio
import contextlib
import math
import time
from functools import partial
from itertools import islice
from typing import NamedTuple

from cachetools import LRUCache

from pombo.errors import BusyError, PomboError, UnavailableError
from pombo.postgres.pool import Database
from pombo.queue import ledger
from pombo.queue.attempt_spans import record_leases
from pombo.queue.messages import Handles, Message
from pombo.runtime.coalescer import Coalescer, Linger
from pombo.subscriptions import registry
from pombo.subscriptions.stored import ListedPull
from pombo_api.consume.connections import HeldConnection

_POLL_SECONDS = 2  # behind the notifications, which a dropped connection loses
_MESSAGES_A_QUERY = 1000
_BUSY_MESSAGES = 50
_LINGER_SECONDS = 0.004  # for busy clients to come back: a query costs as much as 200 messages do
_MAX_KNOWN = 50_000


class PullConsumer(NamedTuple):
    workspace: str
    subscription: str
    revision: int
    delivery: ListedPull


class Leases(NamedTuple):
    """What one pull or socket has leased, and on what terms."""

    messages: list[Message]
    seconds: int
    max_attempts: int | None
    next_due_seconds: float | None
    revision: int
    acked: int = 0


class _Pull(NamedTuple):
    most: int
    ack: Handles | None


def _is_busy(result: int | tuple[int, ledger.Leased]) -> bool:
    """Whether a call has acknowledged or got so many that its client is working through a backlog."""
    return (result if isinstance(result, int) else len(result[1].messages)) >= _BUSY_MESSAGES


class PullConsumers:
    def __init__(self, db: Database) -> None:
        self._db = db
        # Calls on one subscription take turns at its lock anyway.
        self._coalescer = Coalescer(
            _MESSAGES_A_QUERY,
            linger=Linger(_LINGER_SECONDS, _MESSAGES_A_QUERY, comes_back=_is_busy),
            fail_together=True,
        )
        self._known: LRUCache[tuple[str, str], PullConsumer] = LRUCache(_MAX_KNOWN)
        # Only the first who waits looks for messages, so a notification costs one query however many wait.
        self._waiting: dict[str, dict[HeldConnection, int]] = {}  # each with the revision that it last saw

    def notify(self, subscription: str) -> None:
        if waiting := self._waiting.get(subscription):
            next(iter(waiting)).woken.set()

    async def run(self) -> None:
        """Make up for lost notifications, with one query for all who wait."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            revisions = {
                subscription: next(iter(held.values())) for subscription, held in self._waiting.items()
            }
            try:
                stirred = await ledger.worth_leasing(self._db, revisions, _POLL_SECONDS) if revisions else []
            except BusyError:
                continue
            except UnavailableError:
                stirred = list(revisions)  # each then tells its client of the outage
            for subscription in stirred:
                self.notify(subscription)

    async def find(self, workspace: str, subscription: str, *, afresh: bool = False) -> PullConsumer:
        """May be out of date, unless `afresh`; the ledger says so when it is used."""
        key = workspace, subscription
        if afresh or (consumer := self._known.get(key)) is None:
            self._known.pop(key, None)
            revision, spec = await registry.revised_spec(self._db, workspace, subscription)
            if not isinstance(spec.delivery, ListedPull):
                raise PomboError(
                    "wrong_delivery_mode", "this subscription is a webhook: its events are sent to its url"
                )
            consumer = self._known[key] = PullConsumer(workspace, subscription, revision, spec.delivery)
        return consumer

    async def lease(
        self, consumer: PullConsumer, most: int, seconds: int | None, ack: Handles | None = None
    ) -> Leases:
        """Acknowledges `ack` first. Without `seconds`, it leases for as long as the subscription says."""
        afresh, acked = False, 0
        while True:
            consumer = await self.find(consumer.workspace, consumer.subscription, afresh=afresh)
            lease_seconds = seconds or consumer.delivery.lease_seconds
            work = partial(self._lease_for_all, consumer, lease_seconds)
            kind = consumer.revision, lease_seconds, bool(ack and ack.leases)
            size = max(most, len(ack.ids) if ack else 0)
            count, leased = await self._coalescer.submit(
                consumer.subscription, work, _Pull(most, ack), size, kind
            )
            acked += count
            if leased.was_cut and not leased.messages:  # the pulls that it shared a query with got them all
                afresh, ack = False, None
                continue
            if leased.revision == consumer.revision:
                limit = consumer.delivery.retry.max_attempts
                return Leases(
                    leased.messages, lease_seconds, limit, leased.next_due_seconds, consumer.revision, acked
                )
            afresh, ack = True, None

    async def _lease_for_all(
        self, consumer: PullConsumer, seconds: int, pulls: list[_Pull]
    ) -> list[tuple[int, ledger.Leased]]:
        workspace, subscription, revision, _ = consumer
        most, began = sum(pull.most for pull in pulls), time.time()
        if acks := [pull.ack for pull in pulls if pull.ack]:
            counts, leased = await ledger.ack_then_lease(
                self._db, subscription, acks, most, seconds, revision
            )
        else:
            counts, leased = [], await ledger.lease(self._db, subscription, most, seconds, revision)
        record_leases(workspace, subscription, leased.messages, began)
        acked, messages = iter(counts), iter(leased.messages)
        return [
            (next(acked) if pull.ack else 0, leased._replace(messages=list(islice(messages, pull.most))))
            for pull in pulls
        ]

    def ack(self, consumer: PullConsumer, handles: Handles) -> asyncio.Future[int]:
        work = partial(ledger.ack, self._db, consumer.subscription)
        kind = "receipts" if handles.leases else "ids"
        return self._coalescer.submit(consumer.subscription, work, handles, len(handles.ids), kind)

    async def release(self, consumer: PullConsumer, messages: list[Message]) -> None:
        """For messages whose client left before they could be sent. If this fails, their leases run out."""
        if messages:
            with contextlib.suppress(UnavailableError):
                await ledger.release_unstarted(self._db, consumer.subscription, messages)

    async def wait_for(
        self,
        consumer: PullConsumer,
        most: int,
        seconds: int | None,
        held: HeldConnection,
        wait_seconds: float,
    ) -> Leases:
        """Lease as soon as there is something, unless the connection ends or the time is up first."""
        deadline = time.monotonic() + wait_seconds
        waiting = self._waiting.setdefault(consumer.subscription, {})
        waiting[held] = consumer.revision
        try:
            while True:
                leased = await self.lease(consumer, most, seconds)
                if leased.messages:
                    return leased
                waiting[held] = leased.revision
                due = math.inf if leased.next_due_seconds is None else leased.next_due_seconds
                await held.sleep(min(due, deadline - time.monotonic()))
                while next(iter(waiting)) is not held and not held.ended and time.monotonic() < deadline:
                    await held.sleep(deadline - time.monotonic())
                if held.ended or time.monotonic() >= deadline:
                    return leased
        finally:
            was_first = next(iter(waiting)) is held
            del waiting[held]
            if not waiting:
                del self._waiting[consumer.subscription]
            elif was_first:
                self.notify(consumer.subscription)
