"""The programs that the first release's manual shows."""

import json
import re

from tests.upgrade.dataset import FOLDER
from tests.upgrade.schema import SERVICE_ROLE, connected

EXAMPLES = json.loads((FOLDER / "examples.json").read_text())


async def use_the_client(release, deployment, tenant):
    """Each example prints what its comments say."""
    script = "\n".join(EXAMPLES["client.md"]["python"])
    printed = await release.python(deployment, script, **tenant.env)
    assert printed.splitlines() == re.findall(r"^# (.*)", script, re.M)


async def record_as_a_service(release, deployment, tenant):
    """With the release's library and in SQL, as a role that has the two documented grants and no more."""
    [script], (call, grants) = EXAMPLES["publishing.md"].values()
    subscription = await tenant.subscribe()
    async with connected(deployment) as connection:
        await connection.execute(grants.replace("my_service", SERVICE_ROLE))
        as_service = (
            f"{deployment.database_url}{'&' if '?' in deployment.database_url else '?'}role={SERVICE_ROLE}"
        )
        await release.python(deployment, script, POMBO_DATABASE_URL=as_service, **tenant.env)
        await connection.execute(f"SET ROLE {SERVICE_ROLE}")
        await connection.execute(call.replace("'default'", f"'{tenant.workspace}'"))
    events = await tenant.receive(subscription, 3)
    assert [(each.get("idempotency_key"), each["data"]) for each in events] == [
        (key, {"order": 7}) for key in (None, "pay_82", "pay_83")
    ]
