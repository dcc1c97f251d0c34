"""The API's pages, held to the code; their examples, run."""

import sys

from pombo.errors import REJECTION_CODES, STATUS_OF_CODE
from pombo.settings import Settings
from tests.support.manual import examples, quoted, table
from tests.support.stack import clean_env, run
from tests.support.tenant import expect


def test_the_error_table_is_the_codes():
    documented = [(quoted(code)[0], int(status)) for status, code, _ in table("api.md", "Errors")]
    assert sorted(documented) == sorted(STATUS_OF_CODE.items())
    assert {quoted(row[2])[0] for row in table("publishing.md", "Over HTTP")} == set(REJECTION_CODES)


async def test_the_route_tables_are_the_openapi_document(pombo, tenant):
    documented = []
    for heading, prefix in (("Workspace routes", "/v1/workspaces/{workspace}"), ("Other routes", "")):
        for route, needs, status, _ in table("api.md", heading):
            method, path = quoted(route)[0].split()
            documented.append((prefix + path, method.lower(), quoted(needs)[0], status))
    paths = expect(await tenant.http.get(pombo.url + "/openapi.json"), 200)["paths"]
    assert sorted(documented) == sorted(
        (path, method, operation["x-needs"], min(operation["responses"]))
        for path in paths
        for method, operation in paths[path].items()
    )


async def test_the_stats_table_is_the_answer(tenant):
    assert {quoted(row[0])[0] for row in table("api.md", "Stats")} == set(await tenant.stats())


def test_limits_and_retention_show_the_settings_defaults():
    for row in table("api.md", "Limits") + table("erasure.md", "Retention"):
        for variable in quoted(row[2]):
            default = Settings.model_fields[variable.removeprefix("POMBO_").lower()].default
            assert row[1] == "For ever" if default is None else row[1].split()[0] == f"{default:,}"


async def test_the_in_process_examples_publish(pombo, tenant, pool):
    python, sql, _ = examples("relay.md", "In Pombo's own database")
    ran = await run(
        sys.executable, "-Pc", python, env=clean_env(**tenant.env, POMBO_DATABASE_URL=pombo.database_url)
    )
    assert ran.returncode == 0, ran.stderr
    await pool.execute(sql.replace("'default'", f"'{tenant.workspace}'"))
    await tenant.stats_reach(published=3)


async def test_the_shell_examples_work_in_order(tenant):
    sections = [
        ("publishing.md", "Over HTTP"),
        ("pull-and-streams.md", "Pull"),
        ("pull-and-streams.md", "The account stream"),
        ("api.md", "A first call"),
        ("webhooks.md", None),
    ]
    script = "".join(examples(*section)[0] for section in sections)
    ran = await run("sh", "-ec", script, env=clean_env(**tenant.env))
    assert ran.returncode == 0, ran.stdout + ran.stderr
    for shown in ('"code":"invalid_type"', '{"acked":1}', "event: expired", '"pay_81"', '"whsec_'):
        assert shown in ran.stdout
