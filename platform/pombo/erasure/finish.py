"""An erasure is done when nothing that it covers is on its way to the store, in a process's memory, or set aside."""

import asyncio
import logging
from datetime import timedelta
from functools import partial
from typing import Any

from pombo.accounts import workspaces
from pombo.erasure import aside, deletion
from pombo.errors import SetupError, UnavailableError
from pombo.kafka import expiry
from pombo.kafka.offsets import ConsumerOffsets
from pombo.kafka.producer import Producer
from pombo.postgres.pool import Database
from pombo.runtime.rounds import run_round
from pombo.settings import Settings
from pombo.sources import directory

log = logging.getLogger(__name__)

# Within this, a worker's leave to start an attempt has lapsed, and each API process has polled for changed events.
_MEMORY_SECONDS = 2.5
_LAG_AGE_SECONDS = 0.5  # by which a reading of the lag may be out of date
_AT_ONCE = 100  # erasures of one workspace
_TRACES_SECONDS = 60

_WORKSPACES = "SELECT DISTINCT workspace FROM pombo.erasures WHERE done_at IS NULL"
_PASS_GATEWAY = """
    UPDATE pombo.erasures SET gateway_passed_at = now()
    WHERE workspace = $1 AND done_at IS NULL AND gateway_passed_at IS NULL AND created_at < now() - make_interval(secs => $2)"""
_PAST_OUTBOXES = """
    SELECT ARRAY(
        SELECT id FROM pombo.erasures
        WHERE workspace = $1 AND done_at IS NULL AND intake_offset IS NULL AND gateway_passed_at < least('infinity',
            (SELECT recorded_at FROM pombo.outbox WHERE workspace = $1 COLLATE "default" ORDER BY number LIMIT 1),
            (SELECT recorded_at FROM pombo.outbox_v2 WHERE workspace = $1 COLLATE "default" ORDER BY number LIMIT 1)))"""
_RIPE = f"""
    SELECT id FROM pombo.erasures
    WHERE workspace = $1 AND done_at IS NULL AND intake_offset <= $2 AND swept_at < now() - make_interval(secs => $3)
    ORDER BY id LIMIT {_AT_ONCE}"""
_TAKE = "SELECT true FROM pombo.erasures WHERE id = $1 AND done_at IS NULL FOR UPDATE SKIP LOCKED"
_DONE = """
    UPDATE pombo.erasures
    SET done_at = now(), ids = NULL, seat = NULL, customer = NULL, kafka_clear_at = now() + $2, warnings = $3
    WHERE id = $1 RETURNING events"""


class Finisher:
    def __init__(
        self, settings: Settings, db: Database, producer: Producer, consumer_offsets: ConsumerOffsets
    ) -> None:
        self._settings = settings
        self._db = db
        self._producer = producer
        self._offsets = consumer_offsets

    async def advance(self) -> bool:
        """Returns whether any erasure ended. Raises `UnavailableError`."""
        return await run_round(
            (workspace, partial(self._step, workspace)) for (workspace,) in await self._db.fetch(_WORKSPACES)
        )

    async def _ripe(self, workspace: str) -> list[Any]:
        """Each hop is asked only after the one before it has passed on what it held."""
        db, offsets = self._db, self._offsets
        lags = await asyncio.gather(offsets.lag_seconds("providers"), offsets.lag_seconds("sources"))
        await db.fetch(_PASS_GATEWAY, workspace, max(lags) + _LAG_AGE_SECONDS)
        if ids := await db.value(_PAST_OUTBOXES, workspace):
            end = await offsets.intake_end(workspace)
            await db.fetch("UPDATE pombo.erasures SET intake_offset = $2 WHERE id = ANY ($1)", ids, end)
        return await db.fetch(_RIPE, workspace, await offsets.intake_stored(workspace), _MEMORY_SECONDS)

    async def _clear_kafka(self, workspace: str, is_deleted: bool) -> tuple[timedelta | None, list[str]]:
        """For how long copies stay from now on; or None, and why some stay for ever."""
        if is_deleted:
            await directory.relay(self._db, self._producer)
            await deletion.remove_topics(self._settings, workspace)
        try:
            warnings = await aside.erase(self._settings, self._db, self._producer, workspace, is_deleted)
            kept_for, endless = await expiry.by_topics(self._settings, workspace)
        except SetupError as error:
            raise UnavailableError(str(error)) from error
        warnings += [
            f"the topic {name} keeps records for ever: have the operator set its retention.ms"
            for name in endless
        ]
        return None if warnings else kept_for, warnings

    async def _step(self, workspace: str) -> bool:
        if not (ripe := await self._ripe(workspace)):
            return False
        is_deleted = await workspaces.is_deleted(self._db, workspace)
        kept_for, warnings = await self._clear_kafka(workspace, is_deleted)
        for (id,) in ripe:
            async with self._db.transaction(_TRACES_SECONDS) as connection:
                if not await connection.fetchval(_TAKE, id):
                    continue
                if is_deleted:
                    await connection.execute("SELECT pombo.remove_workspace($1, $2)", workspace, id)
                else:
                    await connection.execute("SELECT pombo.erase_traces($1)", id)
                events = await connection.fetchval(_DONE, id, kept_for, warnings)
            log.info("the erasure %s of the workspace %s is done, with %d events", id, workspace, events)
            for warning in warnings:
                log.warning("%s has left a copy in Kafka: %s", id, warning)
        return True
