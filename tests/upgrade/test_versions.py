"""What code does with a schema of another version than its own."""

import asyncio

import pytest

from pombo.errors import SetupError
from pombo.kafka import quarantine
from pombo.postgres import functions
from pombo.postgres.pool import open_database
from pombo_cli.embedded.ports import free_port
from tests.support import manual, sql
from tests.support.stack import eventually
from tests.support.tenant import expect
from tests.upgrade import dataset, releases, schema
from tests.upgrade.traffic import errors_of

NEXT = functions.VERSION + 1
EMPTY, OLDER, NEWER, LEFT_ALONE = (
    row[0].strip("`") for row in manual.table("upgrading.md", "Version errors")
)


async def refusals(deployment):
    """What the two roles that use Postgres print as they exit."""
    results = await asyncio.gather(
        deployment.command("api", f"--port={free_port()}"), deployment.command("process")
    )
    assert [each.returncode for each in results] == [1, 1]
    return {each.stderr.strip() for each in results}


async def test_the_schema_has_exactly_the_functions_of_the_files(deployment):
    listing = "SELECT (proname::text, prosrc) FROM pg_proc WHERE pronamespace = 'pombo'::regnamespace"
    defined = [(each.name, each.body) for each in sql.defined_functions()]
    assert sorted(await schema.query(deployment, listing)) == sorted(defined)


async def test_the_manual_gives_todays_version(deployment):
    [statement] = manual.examples("upgrading.md", "Version errors")
    [version] = await schema.query(deployment, statement)
    assert f"today's is version {version}." in manual.section("upgrading.md", "Version errors")


async def test_installing_the_functions_again_changes_nothing(deployment):
    before, rows = await schema.definitions(deployment), await schema.function_rows(deployment)
    await deployment.migrate()
    assert set(await schema.function_rows(deployment)).isdisjoint(rows)
    assert await schema.definitions(deployment) == before


async def test_a_process_refuses_an_older_schema_and_says_what_to_run(site):
    with pytest.raises(SetupError, match=f"{EMPTY}: run `pombo migrate`"):
        await site.deployment.db()
    await dataset.load(site)
    assert await refusals(site.deployment) == {
        f"Error: the database has version 1 of Pombo's schema, and this Pombo needs {functions.VERSION}: "
        "run its `pombo migrate`"
    }


async def test_a_migration_that_fails_among_the_functions_leaves_the_old_ones_and_can_run_again(
    site, monkeypatch
):
    deployment = site.deployment
    await dataset.load(site)
    rows = await schema.function_rows(deployment)
    with monkeypatch.context() as patch, pytest.raises(SetupError, match="Postgres refused the migration"):
        patch.setattr(functions, "FILES", (*functions.FILES, "migrations/0001_tenants.sql"))
        await deployment.migrate()
    assert await schema.function_rows(deployment) == rows
    with pytest.raises(SetupError, match=OLDER):
        await deployment.db()

    await deployment.migrate()
    assert await (await deployment.db()).is_up()


async def test_an_older_migrate_installs_nothing_and_older_code_still_starts(new_deployment, tmp_path):
    deployment = await new_deployment()
    await releases.later_release(tmp_path / "later").command(deployment, "migrate")
    rows = await schema.function_rows(deployment)

    done = await deployment.command("migrate")

    assert (done.returncode, LEFT_ALONE in done.stderr) == (0, True)
    assert await schema.function_rows(deployment) == rows
    async with open_database(deployment.settings) as db:
        assert await db.value("SELECT version FROM pombo.schema_version") == NEXT


async def test_code_that_the_schema_has_left_behind_holds_events_and_does_not_start_again(
    new_deployment, tmp_path
):
    deployment = await new_deployment()
    await deployment.migrate()
    later = releases.later_release(tmp_path / "later", oldest_code_version=NEXT)
    store, _ = await asyncio.gather(deployment.start("process", "store"), deployment.start("api"))
    tenant = await deployment.new_tenant()
    subscription = await tenant.subscribe()
    await tenant.publish()
    assert await tenant.ack(subscription, await tenant.receive(subscription)) == 1

    await later.command(deployment, "migrate")
    expect(await tenant.http.patch(tenant.path(subscription), json={"filter": "event.data == 2"}), 200)
    _, wanted = await tenant.publish_all([{"type": "order.paid", "data": number} for number in (1, 2)])

    async def has_tried_twice():
        return (await errors_of(tenant, store.url)).get("misconfigured", 0) >= 2

    await eventually(has_tried_twice)
    assert f"work is waiting: {functions.TOO_OLD}" in store.log.read_text()
    await tenant.stats_reach(published=1, depth=0)
    assert store.running
    assert await refusals(deployment) == {f"Error: {functions.TOO_OLD}"}
    rows = await schema.function_rows(deployment)
    with pytest.raises(SetupError, match=NEWER):
        await deployment.migrate()
    assert await schema.function_rows(deployment) == rows

    await asyncio.gather(store.stop(), deployment.start("process", "store", **later.variables))
    await tenant.stats_reach(published=3, depth=1)
    assert [each["event_id"] for each in await tenant.receive(subscription)] == [wanted]
    assert await quarantine.list_all(deployment.settings) == []
