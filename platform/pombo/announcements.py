"""Stored events on the public topic, from a stored cursor: a crash can repeat a record, but not skip one."""

from collections.abc import Iterable

from pombo import store, topics
from pombo.database import Database
from pombo.events import Event, envelope, time_text
from pombo.kafka import Producer, Record

_PAGE = 500
_FIXED_HEADERS = [("ce_specversion", b"1.0"), ("content-type", b"application/json")]


def record_key(workspace: str, ulid: str, ordering_key: str | None) -> bytes:
    return ("evt_" + ulid if ordering_key is None else f"{workspace}/{ordering_key}").encode()


class _Batch:
    def __init__(self) -> None:
        self.keyed: list[Record] = []
        self.anywhere: list[Record] = []

    def add(self, workspace: str, organization: str, events: Iterable[tuple[int, Event]]) -> None:
        tenant = ("ce_workspace", workspace.encode())
        for seq, event in events:
            headers = [
                *_FIXED_HEADERS,
                ("ce_id", b"evt_" + event.id.encode()),
                ("ce_type", event.type.encode()),
                ("ce_source", event.source.encode()),
                ("ce_time", time_text(event.id).encode()),
                tenant,
                ("ce_sequence", b"%020d" % seq),
            ]
            key = record_key(workspace, event.id, event.ordering_key)
            records = self.anywhere if event.ordering_key is None else self.keyed
            records.append((key, envelope(event, workspace, organization), headers))

    async def send(self, producer: Producer) -> None:
        if self.keyed or self.anywhere:
            await producer.send_many(topics.EVENTS, self.keyed, self.anywhere)


class Announcer:
    def __init__(self, db: Database, producer: Producer) -> None:
        self._db = db
        self._producer = producer
        # Cursors that Postgres does not have yet. While it refuses writes, each try would repeat the records.
        self._sent: dict[str, int] = {}

    async def announce(self, stored: dict[str, list[store.Stored]]) -> None:
        """Bring each workspace's cursor up to its last batch. Safe to repeat. Raises `UnavailableError`."""
        await self._save_cursors()
        cursors = dict(
            await self._db.fetch(
                "SELECT workspace, announced_seq FROM pombo.heads WHERE workspace = ANY ($1)", list(stored)
            )
        )
        batch = _Batch()
        for workspace, writes in stored.items():
            for events, last_seq, organization, _ in writes:
                before = last_seq - len(events)
                if cursors[workspace] < before:
                    await self._send(batch, cursors)
                    batch = _Batch()
                    await self._catch_up(workspace, organization, cursors[workspace], before)
                    cursors[workspace] = before
                done = cursors[workspace] - before
                batch.add(workspace, organization, enumerate(events[done:], before + done + 1))
                cursors[workspace] = max(cursors[workspace], last_seq)
        await self._send(batch, cursors)

    async def _catch_up(self, workspace: str, organization: str, seq: int, until: int) -> None:
        """Announce from the table what an earlier owner, or a write whose answer was lost, left unannounced."""
        while seq < until:
            rows = await store.read_after(self._db, workspace, seq, _PAGE)
            page = [item for item in rows if item[0] <= until]
            batch = _Batch()
            batch.add(workspace, organization, page)
            seq = page[-1][0] if page else until
            await self._send(batch, {workspace: seq})

    async def _send(self, batch: _Batch, cursors: dict[str, int]) -> None:
        await batch.send(self._producer)
        self._sent = dict(cursors)
        await self._save_cursors()

    async def _save_cursors(self) -> None:
        if self._sent:
            await self._db.fetch(
                """UPDATE pombo.heads SET announced_seq = greatest(announced_seq, seq)
                   FROM unnest($1::text[], $2::bigint[]) AS cursor (name, seq) WHERE workspace = name""",
                list(self._sent),
                list(self._sent.values()),
            )
            self._sent = {}
