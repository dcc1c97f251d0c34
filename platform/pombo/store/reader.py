"""Reading stored events back, in the order of their sequence."""

from pombo.model.events import Event
from pombo.postgres.large_events import BYTES_OF_ROW
from pombo.postgres.pool import Database

COLUMNS = """id, type, source, convert_to(payload::text, 'UTF8'), (extract(epoch FROM occurred_at) * 1e6)::bigint,
             idempotency_key, seat_id, ordering_key, deliver_at, customer, pombo.is_erased(head),
             traceparent"""  # those of `Event`, in its order

# Only one of the two parts runs.
_AFTER = f"""
    (SELECT seq, {COLUMNS} FROM pombo.events_following($1, $2, $3) WHERE NOT pombo.has_large_events($1) ORDER BY seq LIMIT $3)
    UNION ALL
    (SELECT seq, {COLUMNS} FROM (
        SELECT *, sum(bytes) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - bytes AS bytes_before
        FROM (SELECT *, {BYTES_OF_ROW} AS bytes FROM pombo.events_following($1, $2, $3) WHERE pombo.has_large_events($1)
              ORDER BY seq LIMIT $3) page) counted
     WHERE bytes_before < pombo.read_bytes() ORDER BY seq)"""


async def read_after(db: Database, workspace: str, seq: int, limit: int) -> list[tuple[int, Event]]:
    """The next events that are still kept, each with its sequence number. It stops early once it has `READ_BYTES`."""
    rows = await db.fetch(_AFTER, workspace, seq, limit)
    return [(row[0], Event(*row[1:])) for row in rows]


async def position_of(db: Database, workspace: str, ulid: str) -> int | None:
    seq: int | None = await db.value(
        "SELECT seq FROM pombo.events_with_ids($1, ARRAY[$2]) WHERE id >= (SELECT pombo.horizon_of($1))",
        workspace,
        ulid,
    )
    return seq


async def last_seq(db: Database, workspace: str) -> int:
    return int(await db.value("SELECT last_seq FROM pombo.heads WHERE workspace = $1", workspace))


async def revisions(db: Database, workspaces: list[str]) -> dict[str, int]:
    """A number that rises whenever a workspace's stored events change. Those whose events never have are left out."""
    sql = "SELECT workspace, revision FROM pombo.erasure_heads WHERE workspace = ANY ($1)"
    return dict(await db.fetch(sql, workspaces))


async def moved_past(db: Database, seqs: dict[str, int]) -> list[str]:
    """Those of these workspaces that have events after the given sequence number. It locks and writes nothing."""
    rows = await db.fetch(
        """SELECT workspace FROM unnest($1::text[], $2::bigint[]) AS seen (workspace, seq)
           JOIN pombo.heads h USING (workspace) WHERE h.last_seq > seen.seq""",
        list(seqs),
        list(seqs.values()),
    )
    return [row[0] for row in rows]
