"""What a workspace's declared types ask of an event."""

import asyncio
from dataclasses import dataclass, field
from typing import NamedTuple

from pombo.postgres.pool import Database

_BYTES_OF_A_TYPE = 400

_LOAD = """
    SELECT s.catalog_changed_at, s.unknown_types, t.type, t.version, t.validation, t.digest, t.quick_bytes,
           CASE WHEN t.validation <> 'off' AND t.digest <> ALL ($2) THEN t.schema END AS schema
    FROM pombo.workspace_settings s LEFT JOIN pombo.declared_types t USING (workspace)
    WHERE s.workspace = $1 AND s.catalog_changed_at IS NOT NULL"""


class Rule(NamedTuple):
    version: int
    schema: bytes
    digest: bytes
    enforces: bool
    quick_bytes: int  # data up to this size may be judged on the event loop
    explains_quickly: bool  # to explain failed alternatives, the library lists every error of each


@dataclass(slots=True)
class Rules:
    changed_at: object
    rejects_unknown: bool
    by_type: dict[str, Rule | None]  # None if the type is declared and not checked
    size_bytes: int
    # The workspace's calls judge one at a time, and let the loop go on whenever they have used up a slice.
    judging: asyncio.Lock = field(default_factory=asyncio.Lock)
    judged_seconds: float = 0


async def load(db: Database, workspace: str, earlier: Rules | None) -> Rules | None:
    """None if the workspace has never had any. Schemas that `earlier` holds are not read again."""
    known = {rule.digest: rule for rule in (earlier.by_type.values() if earlier else ()) if rule}
    if not (rows := await db.fetch(_LOAD, workspace, list(known))):
        return None
    by_type: dict[str, Rule | None] = {}
    for row in rows if rows[0]["type"] else ():
        rule = None
        if row["validation"] != "off" and row["digest"]:
            if same := known.get(row["digest"]):
                schema, is_plain = same.schema, same.explains_quickly
            else:
                schema = row["schema"].encode()
                is_plain = b'"anyOf"' not in schema and b'"oneOf"' not in schema
            enforces = row["validation"] == "enforce"
            rule = Rule(row["version"], schema, row["digest"], enforces, row["quick_bytes"], is_plain)
        by_type[row["type"]] = rule
    size = _BYTES_OF_A_TYPE * len(rows) + sum(len(rule.schema) for rule in by_type.values() if rule)
    return Rules(rows[0]["catalog_changed_at"], rows[0]["unknown_types"] == "reject", by_type, size)
