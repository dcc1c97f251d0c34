"""Reading a workspace's types: those that it has declared, and those that it has only published."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Raw, UnsetType

from pombo.errors import PomboError
from pombo.model import pagination, validation
from pombo.model.times import format_time
from pombo.model.validation import Time
from pombo.postgres.pool import Connection, Database

Validation = Literal["off", "warn", "enforce"]

_SELECT = """
    SELECT names.type, t.version, t.description, t.schema, t.examples, t.deprecated, t.validation, t.updated_at,
           v.count, v.at, v.event_id, v.message
    FROM ({}) names
    LEFT JOIN pombo.declared_types t ON t.workspace = $1 AND t.type = names.type
    LEFT JOIN pombo.type_violations v ON v.workspace = $1 AND v.type = names.type AND v.version = coalesce(t.version, 0)
    ORDER BY names.type"""
_PAGE = _SELECT.format("""
    (SELECT type FROM pombo.declared_types WHERE workspace = $1 AND type > $2 AND $4 ORDER BY type LIMIT $3)
    UNION ALL
    (SELECT type FROM pombo.event_types p WHERE workspace = $1 AND type > $2 AND $5
       AND NOT EXISTS (SELECT FROM pombo.declared_types d WHERE d.workspace = $1 AND d.type = p.type)
     ORDER BY type LIMIT $3)
    ORDER BY type LIMIT $3""")
_ONE = _SELECT.format("""
    SELECT type FROM pombo.declared_types WHERE workspace = $1 AND type = $2
    UNION SELECT type FROM pombo.event_types WHERE workspace = $1 AND type = $2 AND $3""")


class TypeQuery(validation.Strict):
    declared: (
        Annotated[bool, msgspec.Meta(description="Only the declared types, or only the others.")] | None
    ) = None
    limit: pagination.Limit = 100
    # Not `TYPE_PATTERN`: a pattern has one wording in errors, and that one's is of a type.
    cursor: Annotated[str, validation.text("[a-z0-9_.-]{1,128}", pagination.CURSOR_RULE)] | None = None


class Violation(msgspec.Struct):
    at: Time
    event_id: str
    message: str


class EventType(msgspec.Struct):
    """`violations` counts the stored events that broke this version. A customer's token is not shown those."""

    type: str
    declared: bool
    version: int | None
    description: str | None
    schema: Raw
    examples: Raw
    deprecated: bool
    validation: Validation
    updated_at: Time | None
    violations: int | UnsetType = UNSET
    last_violation: Violation | UnsetType | None = UNSET


class TypeVersion(msgspec.Struct):
    version: int
    schema: Raw
    created_at: Time


class TypeHistory(EventType, kw_only=True):
    """`versions` are the latest 50, oldest first."""

    versions: list[TypeVersion]


class TypePage(msgspec.Struct):
    types: list[EventType]
    next_cursor: str | None


def not_found() -> PomboError:
    return PomboError(
        "type_not_found", "this workspace has declared no such type; list them to see the names"
    )


def _type(row: Any, for_customer: bool) -> EventType:
    shown = EventType(
        type=row["type"],
        declared=row["version"] is not None,
        version=row["version"],
        description=row["description"],
        schema=Raw(row["schema"] or "null"),
        examples=Raw(row["examples"] or "[]"),
        deprecated=bool(row["deprecated"]),
        validation=row["validation"] or "off",
        updated_at=row["updated_at"] and format_time(row["updated_at"]),
    )
    if not for_customer:
        shown.violations = row["count"] or 0
        shown.last_violation = row["at"] and Violation(
            format_time(row["at"]), "evt_" + row["event_id"], row["message"]
        )
    return shown


async def page(db: Database, workspace: str, query: TypeQuery, for_customer: bool) -> TypePage:
    """A customer is shown only the declared types: the others could tell of other customers' events."""
    wants = query.declared is not False, not (query.declared or for_customer)
    rows = await db.fetch(_PAGE, workspace, query.cursor or "", query.limit + 1, *wants)
    types = [_type(row, for_customer) for row in rows[: query.limit]]
    return TypePage(types, types[-1].type if len(rows) > query.limit else None)


async def declared(connection: Connection, workspace: str, type: str) -> EventType:
    return _type(await connection.fetchrow(_ONE, workspace, type, False), for_customer=False)


async def history(db: Database, workspace: str, type: str, for_customer: bool) -> TypeHistory:
    if (found := await db.row(_ONE, workspace, type, not for_customer)) is None:
        raise not_found()
    shown = _type(found, for_customer)
    rows = await db.fetch(
        """SELECT version, schema, created_at FROM pombo.type_versions
           WHERE workspace = $1 AND type = $2 AND version <= $3 ORDER BY version""",
        workspace,
        type,
        shown.version,
    )
    versions = [
        TypeVersion(row["version"], Raw(row["schema"] or "null"), format_time(row["created_at"]))
        for row in rows
    ]
    return TypeHistory(**msgspec.structs.asdict(shown), versions=versions)


async def first_example(db: Database, workspace: str, type: str) -> Raw | None:
    examples = await db.value(
        "SELECT examples FROM pombo.declared_types WHERE workspace = $1 AND type = $2", workspace, type
    )
    return next(iter(msgspec.json.decode(examples or "[]", type=list[Raw])), None)


async def unmatched(
    db: Database, workspace: str, patterns: Sequence[str], for_customer: bool
) -> list[validation.InputWarning]:
    """A warning for each pattern that matches no known type, if the workspace has declared any."""
    # Pombo's own notices need no declaration.
    if not (
        patterns := [
            each for each in dict.fromkeys(patterns) if each != "*" and not each.startswith("pombo.")
        ]
    ):
        return []
    rows = await db.fetch(
        """SELECT pattern FROM unnest($2::text[]) pattern,
                LATERAL (SELECT rtrim(pattern, '*') AS first, replace(pattern, '*', '~') AS last) span
           WHERE EXISTS (SELECT FROM pombo.declared_types WHERE workspace = $1)
             AND NOT EXISTS (SELECT FROM pombo.declared_types WHERE workspace = $1 AND type BETWEEN first AND last OFFSET 0)
             AND NOT EXISTS (SELECT FROM pombo.event_types WHERE workspace = $1 AND type BETWEEN first AND last AND $3 OFFSET 0)""",
        workspace,
        patterns,
        not for_customer,
    )
    known = "declared" if for_customer else "declared or has been published"
    return [
        validation.InputWarning(
            "no_matching_type", f"{row['pattern']} matches no type that is {known}: check its spelling"
        )
        for row in rows
    ]
