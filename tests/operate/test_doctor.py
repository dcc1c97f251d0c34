"""`pombo doctor`: each finding, provoked on real servers. Those that need a secured Kafka are in `test_real_clusters.py`."""

import json
import re
import sys

import asyncpg
import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from pombo.kafka import connection
from pombo.postgres import functions
from pombo_cli.embedded.ports import HOST, free_port
from tests.support.doctor import CHECKS, have_offsets_topic, troubles
from tests.support.pgbouncer import PgBouncer
from tests.support.sources import SECRET
from tests.support.stack import eventually, run
from tests.support.tenant import expect

OTHER_KEY = "another-master-key-of-32-characters"
WITH_ANOTHER_CLOCK = """
import sys, time
from pombo_cli.main import main
real, ahead_seconds = time.time, float(sys.argv[1])
time.time = lambda: real() + ahead_seconds
main(["doctor", "--json"])
"""


@pytest.fixture
async def migrated(new_deployment):
    deployment = await new_deployment()
    await deployment.migrate()
    await have_offsets_topic(deployment)
    return deployment


async def execute(deployment, statement):
    session = await asyncpg.connect(deployment.database_url)
    try:
        return await session.execute(statement)
    finally:
        await session.close()


async def test_a_sound_installation_passes_and_a_misspelt_variable_only_warns(pombo):
    result = await pombo.command("doctor", POMBO_KAFKA_PASWORD="not-to-be-shown")
    *lines, _, summary = result.stdout.splitlines()
    assert (result.returncode, result.stderr, summary) == (0, "", "Errors: 0. Warnings: 1. Skipped: 0.")
    assert [line.split()[:2] for line in lines] == [
        ["warning", "settings"],
        *(["ok", each] for each in CHECKS[1:]),
    ]
    assert lines[0].endswith("did you mean POMBO_KAFKA_PASSWORD?")
    assert "not-to-be-shown" not in result.stdout


async def test_it_goes_on_past_every_failure_and_shows_no_secret(deployment):
    nowhere = f"{HOST}:{free_port()}"
    result = await deployment.command(
        "doctor",
        "--json",
        POMBO_DATABASE_URL=f"postgresql://pombo:hush-1@{nowhere}/pombo",
        POMBO_KAFKA=nowhere,
        POMBO_KAFKA_SECURITY_PROTOCOL="SASL_PLAINTEXT",
        POMBO_KAFKA_USERNAME="pombo",
        POMBO_KAFKA_PASSWORD="hush-2",
        POMBO_MASTER_KEY="hush-3",
        POMBO_MAX_STREAMS="hush-4",
        POMBO_LOG_LEVEL="hush-5",
        POMBO_WEBHOOK_PROXY="socks5://pombo:hush-6@127.0.0.1",
        WAHA_WEBHOOK_HMAC_KEY=None,
    )
    answer = json.loads(result.stdout)
    assert (result.returncode, result.stderr, answer["ok"]) == (1, "", False)
    assert "hush" not in result.stdout
    found = [each for each in answer["findings"] if each["status"] != "skipped"]
    expected = [
        ("settings", "error", "POMBO_MAX_STREAMS: "),
        ("settings", "error", "POMBO_LOG_LEVEL: "),
        ("settings", "error", "POMBO_WEBHOOK_PROXY must be"),
        ("settings", "warning", "set WAHA_WEBHOOK_HMAC_KEY"),
        ("postgres", "error", "cannot reach Postgres at POMBO_DATABASE_URL"),
        ("master_key", "error", "32 or more"),
        ("kafka", "error", "check POMBO_KAFKA"),
    ]
    for finding, (check, status, words) in zip(found, expected, strict=True):
        assert (finding["check"], finding["status"]) == (check, status)
        assert words in finding["message"]
    assert {each["check"] for each in answer["findings"]} == set(CHECKS)


@pytest.mark.parametrize(
    "url", ["pombo:hush@db", "postgresql://pombo:hu/sh@127.0.0.1/x", "postgresql://pombo:hu?sh@127.0.0.1"]
)
async def test_a_malformed_url_is_not_quoted(url, deployment):
    found = (await troubles(deployment, POMBO_DATABASE_URL=url))["postgres"]
    assert "POMBO_DATABASE_URL" in found and not re.search(r"\bhu|\bsh\b", found)


async def test_kafka_is_not_asked_with_a_default_in_place_of_a_bad_setting(deployment):
    found = await troubles(deployment, POMBO_KAFKA_SECURITY_PROTOCOL="TLS")
    assert found["kafka"] == "skipped: it needs a valid POMBO_KAFKA_SECURITY_PROTOCOL"


async def test_before_the_first_migration_it_says_so_and_creates_nothing(new_deployment):
    deployment = await new_deployment()
    found = await troubles(deployment)
    assert found["schema"] == "error: the database has no Pombo tables: run `pombo migrate`"
    assert re.match(f"error: these topics are missing.*{deployment.topic('intake')}", found["topics"])
    assert await execute(deployment, "SELECT FROM pg_namespace WHERE nspname = 'pombo'") == "SELECT 0"
    async with connection.admin(deployment.settings) as admin:
        assert not [name for name in await admin.list_topics() if name.startswith(deployment.name)]


async def test_the_schemas_version(migrated):
    newer = functions.VERSION + 1
    for version, oldest_code, words in [
        (functions.VERSION - 1, 1, "error: .*run its `pombo migrate`"),
        (newer, 1, f"warning: a newer Pombo has migrated it to version {newer}"),
        (newer, newer, "error: .*upgrade this process"),
    ]:
        await execute(
            migrated,
            f"UPDATE pombo.schema_version SET version = {version}, oldest_code_version = {oldest_code}",
        )
        assert re.match(words, (await troubles(migrated))["schema"])


async def test_settings_that_postgres_or_a_topic_has_otherwise(migrated):
    assert await troubles(migrated) == {}
    await execute(migrated, f"ALTER DATABASE {migrated.name} SET synchronous_commit = off")
    async with connection.admin(migrated.settings) as admin:
        config = {"max.message.bytes": "8388608", "flush.messages": "1", "retention.ms": "3600000"}
        await admin.alter_configs(
            [ConfigResource(ConfigResourceType.TOPIC, migrated.topic("intake"), config)]
        )

    async def has_all():
        found = await troubles(migrated, POMBO_IDEMPOTENCY_HOURS=24)
        assert found.keys() == {"postgres", "schema", "topics"}
        return found

    found = await eventually(has_all)
    assert found["postgres"].startswith("warning: synchronous_commit is off")
    assert found["schema"].startswith("warning: POMBO_IDEMPOTENCY_HOURS is 24 here, and 168 in the database")
    assert found["topics"].endswith(f"--topic {migrated.topic('intake')} --add-config retention.ms=-1")

    await execute(migrated, f"ALTER DATABASE {migrated.name} SET default_transaction_read_only = on")
    assert re.match("error: .*writes", (await troubles(migrated))["postgres"])


async def test_a_pooler_and_its_direct_url(migrated, deployment, tmp_path):
    direct = {"POMBO_DATABASE_DIRECT_URL": migrated.database_url}
    async with PgBouncer(tmp_path, migrated.database_url, "transaction") as pooler:
        found = await troubles(migrated, POMBO_DATABASE_URL=pooler.url)
        assert re.match("error: .*set POMBO_DATABASE_DIRECT_URL", found["postgres"])
        assert await troubles(migrated, POMBO_DATABASE_URL=pooler.url, **direct) == {}
    found = await troubles(migrated, POMBO_DATABASE_URL=pooler.url, **direct)
    assert found["postgres"].startswith("error: cannot reach Postgres at POMBO_DATABASE_URL")
    found = await troubles(migrated, POMBO_DATABASE_URL=deployment.database_url, **direct)
    assert found["schema"].endswith("must lead to the same database")


async def test_a_user_without_rights_is_given_the_grant_that_mends_it(new_deployment, exits):
    deployment = await new_deployment()
    user = deployment.name
    await execute(deployment, f"CREATE ROLE {user} LOGIN PASSWORD 'x'")
    exits.push_async_callback(execute, deployment, f"DROP OWNED BY {user}; DROP ROLE {user}")
    as_user = {"POMBO_DATABASE_URL": re.sub("//.*@", f"//{user}:x@", deployment.database_url)}

    async def follow_advice():
        await execute(deployment, re.search("GRANT .*", (await troubles(deployment, **as_user))["schema"])[0])
        return (await troubles(deployment, **as_user)).get("schema")

    assert await follow_advice() == "error: the database has no Pombo tables: run `pombo migrate`"
    await deployment.migrate()
    assert await follow_advice() is None


async def test_the_master_key_is_tried_on_what_is_stored(migrated, receiver):
    found = await troubles(migrated, POMBO_MASTER_KEY=None)
    assert found["master_key"].startswith("warning: webhooks and signed sources cannot work")
    await migrated.start("api")
    tenant, key = await migrated.new_tenant(), migrated.variables["POMBO_MASTER_KEY"]
    subscription = await tenant.subscribe(url=receiver.url)
    expect(await tenant.http.post("/sources", json={"name": "code", "kind": "github", "secret": SECRET}), 201)
    assert await troubles(migrated) == {}

    wrong = (await troubles(migrated, POMBO_MASTER_KEY=OTHER_KEY))["master_key"]
    assert wrong.startswith("error: POMBO_MASTER_KEY does not open 2 of 2")
    assert f"{subscription['subscription_id']}, {tenant.workspace}/source:code" in wrong
    rotating = await troubles(migrated, POMBO_MASTER_KEY=f"{OTHER_KEY},{key}")
    assert re.match("warning: .* 2 of 2 .*`pombo key reseal`", rotating["master_key"])
    assert await troubles(migrated) == {}  # so it has resealed nothing


@pytest.mark.parametrize(
    ("seconds", "status", "words"), [(5, "warning", "ahead of"), (-90, "error", "behind")]
)
async def test_a_clock_that_is_off(seconds, status, words, deployment):
    result = await run(sys.executable, "-Pc", WITH_ANOTHER_CLOCK, seconds, env=deployment.env())
    clocks = [each for each in json.loads(result.stdout)["findings"] if each["check"].endswith("_clock")]
    assert [each["status"] for each in clocks] == [status] * 2
    for each in clocks:
        shown = re.match(rf"this host is ([\d.]+) s {words} ", each["message"])[1]
        assert float(shown) == pytest.approx(abs(seconds), abs=1)
    assert result.returncode == (status == "error")
