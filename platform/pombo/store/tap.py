"""Stored events on the public topic, from a stored cursor: a crash can repeat a record, but not skip one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pombo.kafka import event_records, topics
from pombo.kafka.producer import Outgoing, Producer
from pombo.model.events import Event, envelopes, runs_of
from pombo.postgres.pool import Database
from pombo.store import reader, writer

_PAGE = 500


class _Span(NamedTuple):
    """Events of one workspace that follow each other."""

    workspace: str
    organization: str
    seqs: Sequence[int]
    events: list[Event]


def _records(spans: list[_Span]) -> Iterator[Outgoing]:
    for workspace, organization, seqs, events in spans:
        numbers = iter(seqs)
        for run in runs_of(events):
            shared = event_records.shared_headers(workspace, run[0].id[:10], run[0].type, run[0].source)
            for event, value, seq in zip(run, envelopes(run, workspace, organization), numbers, strict=False):
                yield event_records.record(
                    shared,
                    workspace,
                    event.id,
                    event.ordering_key,
                    event.customer,
                    seq,
                    value,
                    event.traceparent,
                )


class Tap:
    def __init__(self, db: Database, producer: Producer) -> None:
        self._db = db
        self._producer = producer
        # Cursors that Postgres does not have yet. While it refuses writes, each try would repeat the records.
        self._sent: dict[str, int] = {}

    def unsaved_seq(self, workspace: str) -> int:
        """The store holds a busy workspace's lock most of the time, so it must save that one's cursor itself."""
        return self._sent.get(workspace, 0)

    async def publish(self, stored: dict[str, list[writer.Stored]]) -> None:
        """Bring each workspace's cursor up to its last batch. Safe to repeat. Raises `UnavailableError`."""
        await self._save_cursors()
        rows = await self._db.fetch(
            "SELECT workspace, announced_seq FROM pombo.heads WHERE workspace = ANY ($1)", list(stored)
        )
        cursors = {workspace: max(seq, self.unsaved_seq(workspace)) for workspace, seq in rows}
        spans: list[_Span] = []
        for workspace in list(cursors):  # without any that has been deleted
            for events, last_seq, organization, _ in stored[workspace]:
                before = last_seq - len(events)
                if cursors[workspace] < before:
                    await self._send(spans, cursors)
                    spans = []
                    await self._catch_up(workspace, organization, cursors[workspace], before)
                    cursors[workspace] = before
                done = cursors[workspace] - before
                seqs = range(before + done + 1, last_seq + 1)
                spans.append(_Span(workspace, organization, seqs, events[done:]))
                cursors[workspace] = max(cursors[workspace], last_seq)
        await self._send(spans, cursors)

    async def _catch_up(self, workspace: str, organization: str, seq: int, until: int) -> None:
        """Publish from the table what an earlier owner, or a write whose answer was lost, left unpublished."""
        while seq < until:
            rows = await reader.read_after(self._db, workspace, seq, _PAGE)
            seqs = [number for number, _ in rows if number <= until]
            events = [event for _, event in rows[: len(seqs)]]
            seq = seqs[-1] if seqs else until
            span = _Span(workspace, organization, seqs, events)
            await self._send([span], {workspace: seq})

    async def _send(self, spans: list[_Span], cursors: dict[str, int]) -> None:
        if any(span.events for span in spans):
            await self._producer.send_many(topics.EVENTS, _records(spans))
        self._sent |= {workspace: max(seq, self.unsaved_seq(workspace)) for workspace, seq in cursors.items()}
        await self._save_cursors()

    async def _save_cursors(self) -> None:
        """Those of locked workspaces wait for the next call."""
        if self._sent:
            saved = await self._db.fetch(
                """WITH saved AS (
                       UPDATE pombo.heads SET announced_seq = greatest(announced_seq, seq)
                       FROM unnest($1::text[], $2::bigint[]) AS cursor (name, seq)
                       WHERE workspace = name AND workspace = ANY (ARRAY(
                           SELECT workspace FROM pombo.heads WHERE workspace = ANY ($1) FOR NO KEY UPDATE SKIP LOCKED))
                       RETURNING workspace)
                   SELECT name FROM unnest($1::text[]) name
                   WHERE name IN (SELECT workspace FROM saved) OR pombo.is_deleted(name)""",
                list(self._sent),
                list(self._sent.values()),
            )
            for (workspace,) in saved:
                del self._sent[workspace]
