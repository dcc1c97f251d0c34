"""From today's code to a later release, one process after another, while users keep working."""

import asyncio

from pombo_cli.embedded.child import Child
from tests.support import manual
from tests.support.stack import POMBO, eventually
from tests.upgrade import releases, schema
from tests.upgrade.traffic import Traffic, errors_of


async def test_a_rolling_upgrade_keeps_serving(site, tmp_path, exits):
    deployment = site.deployment
    await site.start(releases.TODAY)
    # The migration first waits for the table that every delivery needs.
    tables = sorted(await schema.tables(deployment), key=lambda table: table != "backlog")
    later = releases.later_release(tmp_path / "later", tables)
    migrate = Child("pombo migrate", tmp_path / "migrate.pid", tmp_path / "migrate.log")
    exits.push_async_callback(migrate.kill)
    api, processor = site.api, site.processor

    async with Traffic.running(site) as traffic:
        # A migration that needs a lock gives way to the traffic for as long as a reader keeps it from that lock.
        async with schema.long_reader(deployment) as reader:
            await migrate.spawn([*POMBO, "migrate"], env=deployment.env(**later.variables))
            await eventually(lambda: "holds a lock" in migrate.log.read_text(), timeout=60)
            await traffic.goes_on()
            assert migrate.running
            [in_its_way] = manual.examples("upgrading.md", "What `pombo migrate` does")
            assert reader in await schema.query(deployment, in_its_way)
        await asyncio.wait_for(migrate.wait(), 120)
        assert migrate.returncode == 0, migrate.log.read_text()
        widened = "SELECT table_name FROM information_schema.columns WHERE column_name ~ '^made_up'"
        assert set(await schema.query(deployment, widened)) >= set(tables)
        await traffic.goes_on()

        await site.start_roles(later)
        traffic.apis.append(site.api)
        traffic.gateways.append(site.gateway)
        await traffic.goes_on()
        for role in (api, processor, site.api, site.processor):
            assert (await errors_of(traffic.tenant, role.url)).keys() <= {"busy"}, role.name
        await processor.stop()
        await traffic.hand_over(site.api, site.gateway)
        await traffic.check_nothing_is_lost()

    assert traffic.failures == []
    assert [role.returncode for role in deployment.roles] == [0, 0, 0, None, None, None]
