"""Deleting a workspace. It is an erasure without a subject, which `sweep` and `finish` take through the same steps."""

from pombo.accounts import workspaces
from pombo.erasure import requests
from pombo.erasure.requests import Erasure
from pombo.errors import PomboError
from pombo.kafka import tenant_topics
from pombo.postgres.pool import Database
from pombo.settings import Settings

_ITS_ERASURE = f"""SELECT {requests.COLUMNS} FROM pombo.erasures
                   WHERE id = (SELECT erasure FROM pombo.deleted_workspaces WHERE digest = pombo.workspace_digest($1))"""


async def request(db: Database, settings: Settings, workspace: str) -> Erasure:
    """Safe to repeat while it runs. Raises `not_found` and `workspace_enabled`."""
    async with db.transaction() as connection:
        disabled = await connection.fetchval(
            "SELECT disabled FROM pombo.workspaces WHERE id = $1 FOR NO KEY UPDATE", workspace
        )
        if disabled is None:
            raise workspaces.not_found(workspace)
        if row := await connection.fetchrow(_ITS_ERASURE, workspace):
            return requests.erasure_of(row)
        if not disabled:
            raise PomboError("workspace_enabled", f"disable the workspace {workspace} before you delete it")
        await connection.execute("SELECT pombo.close_workspace($1)", workspace)
        # It covers all that these would, and nobody can ask about them any more.
        await connection.execute(
            "DELETE FROM pombo.erasures WHERE workspace = $1 AND done_at IS NULL", workspace
        )
        row = await requests.insert(connection, settings, workspace)
        await connection.execute(
            "INSERT INTO pombo.deleted_workspaces (digest, erasure) VALUES (pombo.workspace_digest($1), $2)",
            workspace,
            row["id"],
        )
    return requests.erasure_of(row)


async def read(db: Database, workspace: str) -> Erasure | None:
    """How far it is, also after it is done."""
    row = await db.row(_ITS_ERASURE, workspace)
    return requests.erasure_of(row) if row else None


async def remove_topics(settings: Settings, workspace: str) -> None:
    """Those that Kafka does not let go expire as the others do. Raises `UnavailableError`."""
    for prefix in tenant_topics.prefixes_of(settings, workspace):
        for name in await tenant_topics.starting_with(settings, prefix):
            await tenant_topics.delete(settings, name)
