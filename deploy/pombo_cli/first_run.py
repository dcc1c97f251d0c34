"""A program that `pombo up` runs before the roles: it migrates, and sees to the first workspace and key.

Its argument is the state file, which keeps the key.
"""

import asyncio
import contextlib
import sys
from pathlib import Path

from aiokafka.errors import KafkaError

from pombo import settings
from pombo.accounts import keys, workspaces
from pombo.errors import PomboError, SetupError
from pombo.kafka import connection
from pombo.migrate import migrate
from pombo.postgres.pool import open_database
from pombo.runtime import logs
from pombo_cli import data_dir


async def set_up(state_file: Path) -> None:
    loaded = settings.load()
    logs.configure(loaded)
    await migrate(loaded)
    # A new broker makes its offsets topic when first asked; the processor would report that as an outage.
    async with connection.admin(loaded) as admin:
        with contextlib.suppress(KafkaError):
            await admin.find_coordinator(loaded.topic_prefix)
    state = data_dir.read_variables(state_file)
    async with open_database(loaded) as db:
        # The kept key may have been revoked, or belong to another database.
        if await keys.credentials(db, [keys.hash_of(state.get("POMBO_API_KEY", ""))]):
            return
        try:
            await workspaces.create(db, data_dir.WORKSPACE)
        except PomboError as error:
            if error.code != "workspace_exists":
                raise
        made = await keys.create(
            db, {"workspace": data_dir.WORKSPACE, "permissions": keys.PERMISSIONS, "rate": 0}
        )
    data_dir.write_variables(state_file, {**state, "POMBO_API_KEY": made.key})


if __name__ == "__main__":
    try:
        asyncio.run(set_up(Path(sys.argv[1])))
    except (SetupError, PomboError) as error:
        sys.exit(f"Error: {error}")
