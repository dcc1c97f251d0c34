"""What a relay knows of its own state: its log, `/health` and `/metrics`."""

import logging
import math
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from pombo.errors import PomboError
from pombo.runtime import probes
from pombo_cli.relay.sender import Outcome
from pombo_cli.relay.table import Survey

log = logging.getLogger("pombo.relay")

_WARN_EVERY_SECONDS = 10
# Longer than the time between two failed calls. It must end by itself, as another relay may have taken over.
_FAILING_SECONDS = 15

_REGISTRY = CollectorRegistry()
ProcessCollector(registry=_REGISTRY)
_ROWS = Counter("pombo_relay_rows", "Rows that this relay has sent.", ["result"], registry=_REGISTRY)
_FAILURES = Counter("pombo_relay_failures", "Times that it had to wait.", ["cause"], registry=_REGISTRY)
_ACTIVE = Gauge("pombo_relay_active", "1 while it holds the table's lock.", registry=_REGISTRY)
_PENDING = Gauge("pombo_relay_pending_rows", "Committed rows that wait to be sent.", registry=_REGISTRY)
_REJECTED = Gauge("pombo_relay_rejected_rows", "Rows that have an error.", registry=_REGISTRY)
_OLDEST = Gauge("pombo_relay_oldest_pending_seconds", "Age of the oldest row that waits.", registry=_REGISTRY)
_SIZE = Gauge("pombo_relay_table_bytes", "The table with its indexes, on disk.", registry=_REGISTRY)
# A series that begins at 1 shows no increase.
for _result in ("accepted", "duplicate", "rejected"):
    _ROWS.labels(_result)
for _cause in ("database", "pombo", "rate_limited"):
    _FAILURES.labels(_cause)


class Status:
    def __init__(self) -> None:
        self._is_database_up = self.is_api_up = False
        self._is_active: bool | None = None
        self._failing_until = -math.inf
        self._next_warning_at: dict[str, float] = {}

    def _warn(self, subject: str, message: str) -> None:
        if time.monotonic() >= self._next_warning_at.get(subject, -math.inf):
            self._next_warning_at[subject] = time.monotonic() + _WARN_EVERY_SECONDS
            log.warning("%s", message)

    def note_turn(self, is_active: bool) -> None:
        if is_active != self._is_active and not self._is_failing():
            log.info("publishing the rows of pombo_outbox" if is_active else "standing by for another relay")
            self._is_active = is_active
        self._is_database_up = True
        _ACTIVE.set(is_active)

    def note_unlocked(self) -> None:
        _ACTIVE.set(0)

    def note_database_failure(self, cause: str) -> None:
        self._is_database_up, self._is_active = False, None
        _ACTIVE.set(0)
        _FAILURES.labels("database").inc()
        self._warn("database", f"waiting for the database: {cause}")

    def note_survey(self, survey: Survey) -> None:
        _PENDING.set(survey.pending)
        _REJECTED.set(survey.rejected)
        _OLDEST.set(survey.oldest_pending_seconds)
        _SIZE.set(survey.table_bytes)

    def note_survey_failure(self, cause: str) -> None:
        for gauge in (_PENDING, _REJECTED, _OLDEST, _SIZE):
            gauge.set(math.nan)
        if self._is_database_up:
            self._warn("survey", f"cannot count the table's rows: {cause}")

    def note_outcome(self, outcome: Outcome) -> None:
        _ROWS.labels("accepted").inc(len(outcome.accepted) - outcome.duplicates)
        _ROWS.labels("duplicate").inc(outcome.duplicates)
        _ROWS.labels("rejected").inc(len(outcome.rejected))
        if outcome.accepted:
            self._failing_until, self.is_api_up = -math.inf, True
        if outcome.rejected:
            row, error = next(iter(outcome.rejected.items()))
            code = error.partition(":")[0]  # the rest may quote the data
            self._warn(
                "rejected", f"row {row.id} was rejected ({code}): see the column error of pombo_outbox"
            )
        if outcome.failure:
            self._note_refusal(outcome.failure)

    def _note_refusal(self, error: PomboError) -> None:
        cause = "rate_limited" if error.status == 429 else "pombo"
        if cause == "pombo":
            self._failing_until = time.monotonic() + _FAILING_SECONDS
        _FAILURES.labels(cause).inc()
        self._warn(cause, f"waiting for Pombo: {error}")

    def _is_failing(self) -> bool:
        return time.monotonic() < self._failing_until

    async def health(self) -> probes.Health:
        return probes.health(database=self._is_database_up, pombo=self.is_api_up and not self._is_failing())

    async def metrics(self) -> bytes:
        return generate_latest(_REGISTRY)
