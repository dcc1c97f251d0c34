"""The upkeep stage: the work that time brings, not a record. Any number of processors may run it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from pombo import retention
from pombo.erasure import finish, own_retention, sweep
from pombo.errors import MisconfiguredError, SetupError, UnavailableError
from pombo.kafka import quarantine
from pombo.postgres import notifications
from pombo.publish.relay import relay_events
from pombo.queue import dead_letters, sweeps, totals
from pombo.runtime.failures import warn_throttled
from pombo.runtime.tasks import background, wait_until_set
from pombo.store import holds, key_days, rewinds, unjudged
from pombo_processors.consumer.stage import Services

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_ABANDONED_CHECK_SECONDS = 2
_HOLDS_SECONDS = 1
_PAGE_SECONDS = 1
_OLDEST_SECONDS = 3
_FOLD_SECONDS = 60
_TRIM_SECONDS = 600
_SUMMARY_SECONDS = 3600
_ASIDE_SECONDS = 3600


async def _repeat(
    job: Callable[[], Awaitable[object]], pause_seconds: float, nudged: asyncio.Event | None = None
) -> None:
    """Run a job for ever: at once again if it returns true, else after the pause or a nudge."""
    nudged = nudged or asyncio.Event()
    while True:
        nudged.clear()
        try:
            if await job():
                continue
        except UnavailableError as error:
            warn_throttled(error)
        await wait_until_set(nudged, pause_seconds)


async def run(services: Services) -> None:
    db, recorded = services.db, asyncio.Event()
    overdue_pages, oldest_pages = sweeps.Pages(), sweeps.Pages()

    async def promote_overdue() -> bool:
        moved = await sweeps.promote_overdue(db)
        await asyncio.sleep(0.05 if moved else 0)
        return moved

    async def promote_customers() -> None:
        await sweeps.promote_overdue(db, overdue_pages)

    async def trim_intake() -> None:
        try:
            await services.consumer_offsets.trim_intake()
        except MisconfiguredError:
            raise
        except (
            UnavailableError
        ) as error:  # no work waits for this, and a new broker has no group coordinator yet
            log.debug("intake is trimmed later: %s", error)

    async def watch_aside() -> None:
        try:
            await quarantine.warn_of_old_records(services.settings)
        except SetupError as error:
            log.debug("aside is looked at later: %s", error)

    finisher = finish.Finisher(services.settings, db, services.producer, services.consumer_offsets)

    async with background(
        _repeat(promote_overdue, _POLL_SECONDS),
        _repeat(promote_customers, _PAGE_SECONDS),
        _repeat(lambda: sweeps.note_oldest(db, oldest_pages), _OLDEST_SECONDS),
        _repeat(lambda: totals.fold(db), _FOLD_SECONDS),
        _repeat(lambda: relay_events(db, services.producer), _POLL_SECONDS, recorded),
        _repeat(lambda: dead_letters.relay(db, services.producer), _POLL_SECONDS),
        _repeat(lambda: rewinds.advance(db, services.consumer_offsets), _POLL_SECONDS),
        _repeat(
            lambda: retention.run_once(db, services.settings), services.settings.retention_interval_seconds
        ),
        _repeat(
            lambda: own_retention.advance(db, services.settings.dead_retention_days),
            services.settings.retention_interval_seconds,
        ),
        _repeat(lambda: holds.advance(db), _HOLDS_SECONDS),
        _repeat(lambda: unjudged.advance(db), _POLL_SECONDS),
        _repeat(lambda: key_days.summarize(db), _SUMMARY_SECONDS),
        _repeat(db.end_abandoned_sessions, _ABANDONED_CHECK_SECONDS),
        _repeat(trim_intake, _TRIM_SECONDS),
        _repeat(watch_aside, _ASIDE_SECONDS),
        _repeat(lambda: sweep.advance(db), _POLL_SECONDS),
        _repeat(finisher.advance, _POLL_SECONDS),
    ):
        await notifications.listen(db, {notifications.OUTBOX: lambda _: recorded.set()})
