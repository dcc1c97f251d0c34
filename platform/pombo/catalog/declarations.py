"""Declaring a type, and taking that back."""

from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Raw

from pombo.catalog import listing
from pombo.catalog.sandbox import runner
from pombo.errors import BusyError, PomboError
from pombo.model import validation
from pombo.postgres.pool import Connection, Database

MAX_TYPES = 1000
MAX_VERSIONS = 50  # that are kept
MAX_SCHEMA_BYTES = 64 * 1024
MAX_SCHEMA_DEPTH = 64
MAX_EXAMPLES = 10
MAX_CATALOG_BYTES = 8 * 1024 * 1024  # of a workspace's present schemas, examples and descriptions
_MAX_TRIES = 20

_Description = Annotated[str, validation.text(r"[^\x00]*", "text without a NUL", max_length=4096)]


class Declaration(validation.Strict):
    """It replaces the one before it whole. `force` allows a schema that may break readers of the last one."""

    description: _Description | None = None
    schema: Raw = msgspec.field(default_factory=Raw)
    examples: Annotated[list[Raw], msgspec.Meta(max_length=MAX_EXAMPLES)] | None = None
    deprecated: bool | None = None
    validation: listing.Validation | None = None
    force: bool | None = None


class _Schema(NamedTuple):
    text: bytes | None = None
    digest: bytes | None = None
    quick_bytes: int = 0


async def _admit(workspace: str, declaration: Declaration) -> _Schema:
    if (text := bytes(declaration.schema)) in (b"", b"null"):
        return _Schema()
    [result] = await runner.run_all(
        workspace, "admit", [(text, list(map(bytes, declaration.examples or ())))]
    )
    if result is runner.OVERRAN:
        raise PomboError(
            "invalid_schema",
            f"the schema and its examples cannot be checked within {runner.SCHEMA_SECONDS} s: simplify them",
        )
    if len(result[0]) > MAX_SCHEMA_BYTES:
        raise PomboError(
            "invalid_schema",
            f"schema is {len(result[0])} bytes without blanks, and may be {MAX_SCHEMA_BYTES}",
        )
    return _Schema(*result)


async def _check_compatible(workspace: str, present: Any, schema: _Schema) -> None:
    [breaks] = await runner.run_all(
        workspace, "compare", [(present["schema"].encode(), schema.text or b"true")]
    )
    if breaks:
        causes = "the two are too intricate to compare" if breaks is runner.OVERRAN else "; ".join(breaks)
        raise PomboError(
            "incompatible_schema",
            f"this schema may break readers of version {present['version']}: {causes}. "
            "Declare a new type, or set force to true",
        )


async def _mark_changed(connection: Connection, workspace: str) -> None:
    """Tells every process, and locks the workspace's types to the end of the transaction."""
    await connection.execute(
        """INSERT INTO pombo.workspace_settings (workspace, catalog_changed_at) VALUES ($1, clock_timestamp())
           ON CONFLICT (workspace) DO UPDATE SET catalog_changed_at = clock_timestamp()""",
        workspace,
    )


async def _check_room(connection: Connection, workspace: str, type: str, size_bytes: int) -> None:
    [(count, total_bytes)] = await connection.fetch(
        "SELECT count(*), coalesce(sum(size_bytes), 0) FROM pombo.declared_types WHERE workspace = $1 AND type <> $2",
        workspace,
        type,
    )
    if count >= MAX_TYPES or total_bytes + size_bytes > MAX_CATALOG_BYTES:
        raise PomboError(
            "too_many_types",
            f"a workspace may declare {MAX_TYPES} types, of {MAX_CATALOG_BYTES} bytes together: delete one first",
        )


async def _write(
    connection: Connection, workspace: str, type: str, version: int, declaration: Declaration, schema: _Schema
) -> None:
    examples = msgspec.json.encode(declaration.examples or [])
    size_bytes = len(schema.text or b"") + len(examples) + len((declaration.description or "").encode())
    await _check_room(connection, workspace, type, size_bytes)
    await connection.execute(
        """WITH declared AS (
               INSERT INTO pombo.declared_types (workspace, type, version, schema, digest, quick_bytes, description,
                                                 examples, deprecated, validation, size_bytes)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
               ON CONFLICT (workspace, type) DO UPDATE
               SET version = $3, schema = $4, digest = $5, quick_bytes = $6, description = $7, examples = $8,
                   deprecated = $9, validation = $10, size_bytes = $11, updated_at = now()
           ), outdated AS (
               DELETE FROM pombo.type_versions WHERE workspace = $1 AND type = $2 AND version <= $3 - $12::int
           )
           INSERT INTO pombo.type_versions (workspace, type, version, schema) VALUES ($1, $2, $3, $4)
           ON CONFLICT DO NOTHING""",
        workspace,
        type,
        version,
        schema.text and schema.text.decode(),
        schema.digest,
        schema.quick_bytes,
        declaration.description,
        examples.decode(),
        bool(declaration.deprecated),
        declaration.validation or "warn",
        size_bytes,
        MAX_VERSIONS,
    )


async def put(db: Database, workspace: str, type: str, declaration: Declaration) -> listing.EventType:
    """Raises `invalid_schema`, `incompatible_schema` or `too_many_types`."""
    select = "SELECT version, digest, schema FROM pombo.declared_types WHERE workspace = $1 AND type = $2"
    schema = await _admit(workspace, declaration)
    for _ in range(_MAX_TRIES):
        # Comparing may wait for the sandbox, so it holds no connection, and is done again if the type changed meanwhile.
        present = await db.row(select, workspace, type)
        is_new = present is None or present["digest"] != schema.digest
        if is_new and present and present["schema"] and not declaration.force:
            await _check_compatible(workspace, present, schema)
        async with db.transaction() as connection:
            await _mark_changed(connection, workspace)
            if await connection.fetchrow(select, workspace, type) == present:
                version = (present["version"] if present else 0) + is_new
                await _write(connection, workspace, type, version, declaration, schema)
                return await listing.declared(connection, workspace, type)
    raise BusyError("other calls keep changing this type; try again")


async def delete(db: Database, workspace: str, type: str) -> None:
    """With its versions and its count of violations."""
    async with db.transaction() as connection:
        await _mark_changed(connection, workspace)
        if not await connection.fetchval(
            """WITH counts AS (DELETE FROM pombo.type_violations WHERE workspace = $1 AND type = $2)
               DELETE FROM pombo.declared_types WHERE workspace = $1 AND type = $2 RETURNING true""",
            workspace,
            type,
        ):
            raise listing.not_found()
