"""docs/operating.md and docs/managed-services.md: their tables, and the way back from a backup."""

import asyncio
import os
import shlex

from pombo.kafka import topics
from pombo.settings import Settings
from pombo_cli.embedded import programs
from pombo_processors.main import STAGES
from tests.support import manual, tools
from tests.support.stack import run


def test_the_table_of_settings_matches_the_code():
    assert manual.table("operating.md", "Settings") == [
        [
            f"`POMBO_{name.upper()}`",
            "" if field.default in (None, []) else f"`{field.default}`",
            field.description,
        ]
        for name, field in Settings.model_fields.items()
    ]


def test_every_topic_and_stage_is_listed():
    rows = manual.table("managed-services.md", "Creating the topics yourself")
    assert sorted(name for row in rows for name in manual.quoted(row[0])) == sorted(topics.ALL)
    assert all(f"| `{stage}` |" in manual.section("operating.md", "Roles") for stage in STAGES)


async def test_a_restore_gets_back_the_events_that_came_after_the_backup(new_deployment, tmp_path):
    deployment = await new_deployment()
    roles = await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    back_up, restore, read_again = manual.examples("operating.md", "Backup and restore")
    env = deployment.env(PATH=f"{await programs.postgres()}{os.pathsep}{os.environ['PATH']}")

    async def shell(command):
        result = await run("sh", "-ec", command, env=env, cwd=tmp_path)
        assert result.returncode == 0, result.stderr

    subscription = await tenant.subscribe()
    before = await tenant.publish()
    await tenant.stats_reach(published=1)
    await shell(back_up)
    after = await tenant.publish()
    await tenant.stats_reach(published=2)

    for role in roles:
        await role.stop()
    await (await deployment.db()).fetch("DROP SCHEMA pombo CASCADE", timeout_seconds=30)
    await shell(restore)
    tool = shlex.join(await tools.kafka_program("org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"))
    await shell(read_again.replace("pombo.", deployment.topic("")).replace("kafka-consumer-groups.sh", tool))
    await deployment.migrate()
    await asyncio.gather(*(role.start() for role in roles))

    await tenant.stats_reach(published=2, depth=2)
    assert [message["event_id"] for message in await tenant.pull(subscription)] == [before, after]
