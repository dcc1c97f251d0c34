"""Accepting a call's events. From here they go through Kafka to `pombo.store.writer`."""

import time
from collections.abc import Callable

import msgspec

from pombo.catalog.cache import Catalog
from pombo.catalog.checking import Finding
from pombo.errors import PomboError
from pombo.kafka.producer import Producer
from pombo.model import ids
from pombo.model.events import Event
from pombo.model.validation import InputWarning
from pombo.postgres.pool import Database
from pombo.publish import idempotency
from pombo.publish.batcher import Batcher
from pombo.publish.screening import screen_call
from pombo.publish.validation import parse_request, validate

DEADLINE_SECONDS = 4  # the promise is 5, also on a busy machine


class Accepted(msgspec.Struct, gc=False):
    index: int
    event_id: str
    duplicate: bool
    warnings: list[InputWarning] | msgspec.UnsetType = msgspec.UNSET


class Rejected(msgspec.Struct):
    index: int
    code: str
    message: str


class PublishResult(msgspec.Struct):
    accepted: list[Accepted]
    rejected: list[Rejected]


def _validate_all(body: bytes, source: str) -> tuple[list[Event], PublishResult]:
    """The good events, each under a new id, and the answer for all."""
    parsed, tier = parse_request(body)
    ulids, now_us = ids.mint(len(parsed)), time.time_ns() // 1000
    events, result = [], PublishResult([], [])
    for index, new in enumerate(parsed):
        try:
            if isinstance(new, PomboError):
                raise new
            events.append(validate(new, tier, ulids[index], source, now_us))
            result.accepted.append(Accepted(index, "evt_" + ulids[index], False))
        except PomboError as error:
            result.rejected.append(Rejected(index, error.code, error.message))
    return events, result


def _apply_findings(findings: dict[int, Finding], events: list[Event], result: PublishResult) -> list[Event]:
    """Enters them in the answer, and returns the events that are not rejected."""
    entries = list(zip(result.accepted, events, strict=True))
    result.accepted, kept = [], []
    for position, (answer, event) in enumerate(entries):
        finding = findings.get(position)
        if finding and finding.rejects:
            result.rejected.append(Rejected(answer.index, finding.code, finding.message))
            continue
        if finding:
            answer.warnings = [InputWarning(finding.code, finding.message)]
        result.accepted.append(answer)
        kept.append(event)
    result.rejected.sort(key=lambda each: each.index)
    return kept


def _mark_duplicates(answers: list[Accepted], events: list[Event]) -> None:
    for answer, event in zip(answers, events, strict=True):
        if not answer.event_id.endswith(event.id):
            answer.event_id, answer.duplicate = "evt_" + event.id, True


class Publisher:
    def __init__(self, db: Database, producer: Producer, catalog: Catalog) -> None:
        self._db = db
        self._catalog = catalog
        self._keys = idempotency.Keys(db)
        self._batcher = Batcher(producer)

    async def publish(
        self,
        workspace: str,
        source: str,
        body: bytes,
        spend: Callable[[int], None] | None = None,
        traceparent: str | None = None,
    ) -> PublishResult:
        """Validate the events, hold them to their types, claim their idempotency keys, and wait until Kafka holds them.

        `spend` is told how many are valid before any is claimed, and may raise to refuse the call.
        Raises `invalid_body`, or `UnavailableError`, after which the outcome is unknown.
        """
        deadline = time.monotonic() + DEADLINE_SECONDS
        events, result = _validate_all(body, source)
        if spend and events:
            spend(len(events))
        if findings := await screen_call(self._catalog, self._db, workspace, events, deadline):
            events = _apply_findings(findings, events, result)
        if traceparent:
            for event in events:
                event.traceparent = traceparent
        unwritten = events
        if any(event.idempotency_key for event in events):
            unwritten = await self._keys.claim(workspace, events, deadline)
        if unwritten is not events:
            _mark_duplicates(result.accepted, events)
        if unwritten:
            await self._batcher.write(workspace, unwritten, len(body), deadline)
        return result
