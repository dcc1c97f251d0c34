"""`pombo doctor`'s checks, run in this process."""

import os
from unittest import mock

from aiokafka.errors import KafkaError

from pombo.doctor.checks import examine
from pombo.kafka import connection, topics
from tests.support import manual
from tests.support.stack import eventually

CHECKS = [manual.quoted(row[0])[0] for row in manual.table("operating.md", "Checking an installation")]


async def troubles(deployment, **variables):
    """What is not `ok`, as `{check: "status: message"}` with a line for each finding."""
    with mock.patch.dict(os.environ, deployment.env(**variables), clear=True):
        report = await examine([])
    assert list(dict.fromkeys(each.check for each in report.findings)) == CHECKS
    found = {}
    for check, status, message in report.findings:
        if status != "ok":
            found[check] = f"{found.get(check, '')}\n{status}: {message}".strip()
    return found


async def have_offsets_topic(deployment):
    """A new cluster makes it when a consumer first looks for its group."""
    async with connection.admin(deployment.settings) as admin:

        async def has_coordinators():
            try:
                return [await admin.find_coordinator(deployment.topic(each)) for each in topics.READ_BY_STAGE]
            except KafkaError:
                return False

        await eventually(has_coordinators)

    async def tells_of_groups():
        return "skipped" not in (await troubles(deployment)).get("acls", "")

    await eventually(tells_of_groups)
