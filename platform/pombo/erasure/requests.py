"""Asking for an erasure, and reading how far it is. `sweep` and `finish` do the work."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal

import msgspec

from pombo.errors import PomboError
from pombo.kafka import expiry
from pombo.model import times, validation
from pombo.model.ids import ULID_PATTERN, floor_at, new_id, parse_event_id
from pombo.model.validation import InputWarning
from pombo.postgres import functions
from pombo.postgres.pool import Connection, Database
from pombo.settings import Settings

MAX_IDS = 1000
MAX_RUNNING = 1000  # of one workspace

COLUMNS = "id, events, created_at, done_at, kafka_clear_at, warnings"

_is_id = re.compile("ers_" + ULID_PATTERN).fullmatch


class NewErasure(validation.Strict):
    """Takes exactly one of `ids`, `seat` and `customer`."""

    ids: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_IDS)] | None = None
    seat: validation.Seat | None = None
    customer: validation.Customer | None = None

    def __post_init__(self) -> None:
        if [self.ids, self.seat, self.customer].count(None) != 2:
            raise ValueError("say whose events to erase, with exactly one of ids, seat and customer")


class Erasure(msgspec.Struct):
    """`kafka_clear_at` is an estimate until it is done. It is then null if a copy has no expiry, and `warnings` says where."""

    erasure_id: str
    state: Literal["running", "done"]
    events: int
    created_at: validation.Time
    done_at: validation.Time | None
    kafka_clear_at: validation.Time | None
    warnings: list[InputWarning] | msgspec.UnsetType = msgspec.UNSET


def erasure_of(row: Any) -> Erasure:
    return Erasure(
        row["id"],
        "done" if row["done_at"] else "running",
        row["events"],
        times.format_time(row["created_at"]),
        row["done_at"] and times.format_time(row["done_at"]),
        row["kafka_clear_at"] and times.format_time(row["kafka_clear_at"]),
        [InputWarning("kafka_copy_kept", message) for message in row["warnings"]] or msgspec.UNSET,
    )


async def insert(
    connection: Connection,
    settings: Settings,
    workspace: str,
    ulids: list[str] | None = None,
    seat: str | None = None,
    customer: str | None = None,
) -> Any:
    """Its row. It covers what has been accepted by now, by the clock that also gives events their ids."""
    await functions.refuse_older_code(connection, functions.OLDEST_WITH_ERASURES)
    return await connection.fetchrow(
        f"""INSERT INTO pombo.erasures (id, workspace, before_id, ids, seat, customer, kafka_clear_at)
            VALUES ($1, $2, $3, $4, $5, $6, now() + $7) RETURNING {COLUMNS}, before_id""",
        new_id("ers"),
        workspace,
        floor_at(times.now() + timedelta(microseconds=1)),
        ulids,
        seat,
        customer,
        expiry.by_settings(settings),
    )


async def create(db: Database, settings: Settings, workspace: str, new: NewErasure) -> Erasure:
    """From its commit on, the store erases what it covers on arrival. Raises `invalid_id` and `rate_limited`."""
    ulids = sorted(set(map(parse_event_id, new.ids))) if new.ids else None
    field = "id" if ulids else "seat" if new.seat else "customer"
    async with db.transaction() as connection:
        running = "SELECT count(*) FROM pombo.erasures WHERE workspace = $1 AND done_at IS NULL"
        if await connection.fetchval(running, workspace) >= MAX_RUNNING:
            raise PomboError(
                "rate_limited", f"a workspace may have {MAX_RUNNING} erasures running: let some end first"
            )
        if new.seat:
            # A provider's request becomes an event under this lock: either before now, or in sight of the tombstone.
            await connection.execute(
                "SELECT FROM pombo.channels WHERE workspace = $1 AND seat = $2 FOR SHARE", workspace, new.seat
            )
        row = await insert(connection, settings, workspace, ulids, new.seat, new.customer)
        await connection.execute(
            "SELECT pombo.add_tombstones($1, $2, $3, $4, $5)",
            workspace,
            row["id"],
            field,
            ulids or [new.seat or new.customer],
            row["before_id"],
        )
    return erasure_of(row)


async def get(db: Database, workspace: str, id: str) -> Erasure:
    sql = f"SELECT {COLUMNS} FROM pombo.erasures WHERE id = $1 AND workspace = $2"
    if _is_id(id) and (row := await db.row(sql, id, workspace)):
        return erasure_of(row)
    raise PomboError("erasure_not_found", "this workspace has no such erasure: use the erasure_id of its 202")
