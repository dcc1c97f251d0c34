"""Dead letters: list them, publish them on their topic, and send them again."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec

from pombo.errors import PomboError, subscription_not_found
from pombo.kafka import topics
from pombo.kafka.producer import Producer
from pombo.model import pagination, validation
from pombo.model.ids import ULID_PATTERN
from pombo.model.times import format_time
from pombo.postgres import outbox
from pombo.postgres.pool import Database

_REPLAY_BATCH = 500  # each batch holds the lock that the store needs, and copies its envelopes
_REPLAY = "SELECT pombo.replay($1, $2, $3, $4, $5)"
_COLUMNS = "dead_at, number, attempts, subscription, event_id, last_error, envelope"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Selection(pagination.Span):
    subscription_id: Annotated[str, validation.text("sub_" + ULID_PATTERN, "a subscription id")] | None = None


class Query(Selection):
    limit: pagination.Limit = 50
    cursor: Annotated[str, validation.text(r"[0-9]{1,14}-[0-9]{1,18}", pagination.CURSOR_RULE)] | None = None


class DeadLetter(msgspec.Struct):
    event_id: str
    subscription_id: str
    attempts: int
    last_error: str
    dead_at: validation.Time
    event: msgspec.Raw


class DeadPage(msgspec.Struct):
    dead: list[DeadLetter]
    next_cursor: str | None


def _from_row(row: Any) -> DeadLetter:
    return DeadLetter(
        "evt_" + row["event_id"],
        row["subscription"],
        row["attempts"],
        row["last_error"],
        format_time(row["dead_at"]),
        msgspec.Raw(row["envelope"].encode()),
    )


async def page(db: Database, workspace: str, query: Query) -> DeadPage:
    since, until = query.bounds()
    before = (until, 0)
    if query.cursor:
        milliseconds, number = map(int, query.cursor.split("-"))
        before = min(before, (_EPOCH + milliseconds * _MILLISECOND, number))
    rows = await db.fetch(
        f"""SELECT d.* FROM pombo.queues q, LATERAL (
               SELECT {_COLUMNS} FROM pombo.dead_letters d
               WHERE d.subscription = q.subscription AND dead_at >= $3 AND (dead_at, number) < ($4, $5)
               ORDER BY dead_at DESC, number DESC LIMIT $6) d
           WHERE q.workspace = $1 AND ($2::text IS NULL OR q.subscription = $2)
           ORDER BY dead_at DESC, number DESC LIMIT $6""",
        workspace,
        query.subscription_id,
        since,
        *before,
        query.limit + 1,
    )
    shown, cursor = rows[: query.limit], None
    if len(rows) > query.limit:
        cursor = f"{(shown[-1]['dead_at'] - _EPOCH) // _MILLISECOND}-{shown[-1]['number']}"
    return DeadPage([_from_row(row) for row in shown], cursor)


async def replay_event(db: Database, workspace: str, ulid: str) -> list[str]:
    """Returns the subscriptions on which the event had died."""
    rows = await db.fetch(
        """SELECT subscription FROM pombo.dead_letters JOIN pombo.queues USING (subscription)
           WHERE workspace = $1 AND event_id = $2 ORDER BY subscription""",
        workspace,
        ulid,
    )
    if replayed := [id for (id,) in rows if await db.value(_REPLAY, id, ulid, None, None, 1)]:
        return replayed
    raise PomboError("dead_event_not_found", "this event is not among the workspace's dead letters")


async def replay_all(db: Database, workspace: str, selection: Selection) -> int:
    """Goes in batches, so that deliveries go on meanwhile. What dies after the call began is left."""
    since, until = selection.bounds()
    rows = await db.fetch(
        """SELECT subscription, least($3, now()) FROM pombo.queues
           WHERE workspace = $1 AND ($2::text IS NULL OR subscription = $2)""",
        workspace,
        selection.subscription_id,
        until,
    )
    if selection.subscription_id and not rows:
        raise subscription_not_found()
    replayed = 0
    for subscription, before in rows:
        while count := await db.value(_REPLAY, subscription, None, since, before, _REPLAY_BATCH):
            replayed += count
    return replayed


async def relay(db: Database, producer: Producer) -> bool:
    """Publish one batch of new dead letters on their topic. Returns whether more may wait."""

    async def send(rows: list[Any]) -> None:
        records = [
            (
                topics.record_key(row["workspace"], row["event_id"], row["ordering_key"]),
                msgspec.json.encode(_from_row(row)),
                [("ce_workspace", row["workspace"].encode()), ("content-type", b"application/json")],
            )
            for row in rows
        ]
        await producer.send_many(topics.DEAD, records)

    return await outbox.drain(db, "pombo.dead_outbox", f"{_COLUMNS}, workspace, ordering_key", send)
