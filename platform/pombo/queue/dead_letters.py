"""Dead letters: list them, publish them on their topic, send them again, and discard them."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec

from pombo.errors import PomboError, subscription_not_found
from pombo.kafka import topics
from pombo.kafka.producer import Producer
from pombo.model import pagination, validation
from pombo.model.ids import ULID_PATTERN, parse_event_id
from pombo.model.times import format_time
from pombo.postgres import outbox
from pombo.postgres.pool import Database

_REPLAY_BATCH = 500  # each batch holds the lock that the store needs, and copies its envelopes
_REPLAY = "SELECT pombo.replay($1, $2, $3, $4, $5)"
_REPLAY_FITTING = f"""
    SELECT pombo.replay($1, NULL, $2, $3, (count(*) FILTER (WHERE total_bytes - bytes < pombo.read_bytes()))::integer),
           count(*) = {_REPLAY_BATCH} OR coalesce(max(total_bytes), 0) >= pombo.read_bytes()
    FROM (SELECT octet_length(envelope) AS bytes,
                 sum(octet_length(envelope)) OVER (ORDER BY dead_at, number ROWS UNBOUNDED PRECEDING) AS total_bytes
          FROM pombo.dead_letters WHERE subscription = $1 AND dead_at >= $2 AND dead_at < $3
          ORDER BY dead_at, number LIMIT {_REPLAY_BATCH}) oldest"""
_COLUMNS = "dead_at, number, attempts, subscription, event_id, last_error, envelope"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DISCARD_BATCH = 2000
_CURSOR = re.compile(r"([0-9]{1,14})-([0-9]{1,18})")

# The queue is locked first, as by every writer of its dead letters.
_DISCARD = """
    WITH queue AS (SELECT subscription FROM pombo.queues WHERE subscription = $1 FOR NO KEY UPDATE),
         gone AS (DELETE FROM pombo.dead_letters WHERE ctid = ANY (ARRAY({letters})) RETURNING 1)
    UPDATE pombo.queues SET dead_letters = dead_letters - (SELECT count(*) FROM gone)
    WHERE subscription = $1 AND EXISTS (SELECT FROM gone) RETURNING (SELECT count(*) FROM gone)"""
_IN_SPAN = """SELECT ctid FROM pombo.dead_letters
              WHERE subscription = (SELECT subscription FROM queue) AND dead_at >= $2 AND dead_at < $3"""
_DISCARD_SPAN = _DISCARD.format(letters=f"{_IN_SPAN} ORDER BY dead_at LIMIT {_DISCARD_BATCH}")
_DISCARD_IDS = _DISCARD.format(letters=f"{_IN_SPAN} AND event_id = ANY ($4)")
_ON_INDEXES = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off"

SubscriptionId = Annotated[str, validation.text("sub_" + ULID_PATTERN, "a subscription id")]


class Selection(pagination.Span):
    subscription_id: SubscriptionId | None = None
    customer: validation.Customer | None = None


class Discard(Selection):
    """Needs at least one of `subscription_id`, `ids`, `since` and `until`. All that are given must match."""

    ids: Annotated[list[str], msgspec.Meta(min_length=1, max_length=1000)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.subscription_id or self.ids or self.since or self.until):
            raise ValueError("say which to discard, with subscription_id, ids, since or until")


class Query(Selection):
    limit: pagination.Limit = 50
    cursor: Annotated[str, validation.text(r"[0-9A-Za-z_-]{1,200}", pagination.CURSOR_RULE)] | None = None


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


async def _look_up(db: Database, sql: str, *args: object) -> list[Any]:
    """Dead letters pile up faster than statistics follow, and a plan made for a few would read all for each queue."""
    async with db.transaction() as connection:
        await connection.execute(_ON_INDEXES)
        return await connection.fetch(sql, *args)


def _selected(selection: Selection) -> tuple[str, str | None]:
    """A condition on `queues q` that takes the workspace as $1, and its value for $2.

    Each case is a statement of its own, so that its plan has an index and never visits all of a workspace's queues.
    Here and below, `|| ''` keeps the planner from a column's index where another is far narrower.
    """
    if selection.subscription_id:
        return "q.workspace || '' = $1 AND q.subscription = $2", selection.subscription_id
    if selection.customer:
        return "q.workspace = $1 AND q.customer = $2", selection.customer
    return "q.workspace = $1 AND q.dead_letters > 0 AND $2::text IS NULL", None


async def page(db: Database, workspace: str, query: Query) -> DeadPage:
    since, until = query.bounds()
    before = (until, 0)
    if query.cursor:
        if not (place := _CURSOR.fullmatch(query.cursor)):
            raise PomboError("invalid_query", f"cursor must be {pagination.CURSOR_RULE}")
        before = min(before, (_EPOCH + int(place[1]) * _MILLISECOND, int(place[2])))
    condition, value = _selected(query)
    # A letter of the page can only be in a queue whose newest letter is on the page too.
    letters = """FROM pombo.dead_letters d
                 WHERE d.subscription = q.subscription AND dead_at >= $3 AND (dead_at, number) < ($4, $5)
                 ORDER BY dead_at DESC, number DESC"""
    rows = await _look_up(
        db,
        f"""SELECT dead_at, number, attempts, subscription, event_id, last_error,
                  CASE WHEN sum(octet_length(envelope)) OVER (ORDER BY dead_at DESC, number DESC ROWS UNBOUNDED PRECEDING)
                            - octet_length(envelope) < pombo.read_bytes() THEN envelope END AS envelope
           FROM (SELECT d.* FROM (
               SELECT q.subscription FROM pombo.queues q, LATERAL (SELECT dead_at, number {letters} LIMIT 1) newest
               WHERE {condition} AND ($7::text IS NULL OR q.customer || '' = $7)
               ORDER BY dead_at DESC, number DESC LIMIT $6) q, LATERAL (SELECT {_COLUMNS} {letters} LIMIT $6) d
               ORDER BY dead_at DESC, number DESC LIMIT $6) page
           ORDER BY dead_at DESC, number DESC""",
        workspace,
        value,
        since,
        *before,
        query.limit + 1,
        query.customer,
    )
    shown, cursor = [row for row in rows[: query.limit] if row["envelope"]], None
    if len(rows) > len(shown):
        cursor = f"{(shown[-1]['dead_at'] - _EPOCH) // _MILLISECOND}-{shown[-1]['number']}"
    return DeadPage([_from_row(row) for row in shown], cursor)


async def _queues(db: Database, workspace: str, selection: Selection) -> list[tuple[str, datetime]]:
    """The one that is named, or those with a letter in the span. Raises `subscription_not_found`.

    Each comes with the end of the span, which leaves out what dies from now on.
    """
    condition, value = _selected(selection)
    rows = await _look_up(
        db,
        f"""SELECT subscription, least($4, now()) FROM pombo.queues q
            WHERE {condition} AND ($5::text IS NULL OR q.customer || '' = $5)
              AND (q.subscription = $6 OR (SELECT min(dead_at) FROM pombo.dead_letters d
                                           WHERE d.subscription = q.subscription AND dead_at >= $3) < $4)""",
        workspace,
        value,
        *selection.bounds(),
        selection.customer,
        selection.subscription_id,
    )
    if selection.subscription_id and not rows:
        raise subscription_not_found()
    return rows


async def _holders(
    db: Database, workspace: str, ulids: list[str], selection: Selection
) -> dict[str, list[str]]:
    """The selected subscriptions on which any of these events is dead, each with those events."""
    if selection.subscription_id:
        return {id: ulids for id, _ in await _queues(db, workspace, selection)}
    rows = await _look_up(
        db,
        """SELECT subscription, array_agg(event_id) FROM pombo.dead_letters d
           WHERE event_id = ANY ($2) AND (SELECT q.workspace = $1 AND ($3::text IS NULL OR q.customer = $3)
                                          FROM pombo.queues q WHERE q.subscription = d.subscription)
           GROUP BY subscription ORDER BY subscription""",
        workspace,
        ulids,
        selection.customer,
    )
    return dict(rows)


async def replay_event(db: Database, workspace: str, ulid: str, selection: Selection) -> list[str]:
    """Returns those of the selected subscriptions on which the event had died."""
    holders = await _holders(db, workspace, [ulid], selection)
    if replayed := [id for id in holders if await db.value(_REPLAY, id, ulid, None, None, 1)]:
        return replayed
    raise PomboError("dead_event_not_found", "this event is not among the dead letters")


async def replay_all(db: Database, workspace: str, selection: Selection) -> int:
    """Goes in batches, so that deliveries go on meanwhile. What dies after the call began is left."""
    since, replayed = selection.bounds()[0], 0
    for subscription, before in await _queues(db, workspace, selection):
        is_full = True
        while is_full:
            [(count, is_full)] = await _look_up(db, _REPLAY_FITTING, subscription, since, before)
            replayed += count
    return replayed


async def discard(db: Database, workspace: str, selection: Discard) -> int:
    """Goes in batches too, and leaves what dies after the call began."""
    since, until = selection.bounds()
    discarded = 0
    if selection.ids:
        holders = await _holders(db, workspace, list(map(parse_event_id, selection.ids)), selection)
        for subscription, ulids in holders.items():
            discarded += await db.value(_DISCARD_IDS, subscription, since, until, ulids) or 0
        return discarded
    for subscription, before in await _queues(db, workspace, selection):
        while count := await db.value(_DISCARD_SPAN, subscription, since, before):
            discarded += count
    return discarded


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

    return await outbox.drain(
        db, "pombo.dead_outbox", f"{_COLUMNS}, workspace, ordering_key", send, "octet_length(envelope)"
    )
