"""The roles amid other programs' variables, and on a database URL with several hosts."""

import json
import socket
import sys
from urllib.parse import urlsplit

import asyncpg
import pytest

from pombo.errors import SetupError, UnavailableError
from pombo.postgres.pool import connect_once
from pombo_cli.embedded import programs
from pombo_cli.embedded.ports import HOST
from pombo_cli.embedded.postgres import Postgres
from tests.support.proxy import Proxy
from tests.support.stack import clean_env, eventually, run
from tests.support.up import pull_one_event


async def test_other_programs_variables_change_nothing_and_a_misspelt_one_is_named(new_deployment, tmp_path):
    deployment = await new_deployment(
        APP_VERSION="1.4.2",
        BROKER_URL="memory://",
        F_LOOP="gevent",
        FAUST_WEB_PORT="http",
        DJANGO_SETTINGS_MODULE="shop.settings",
        WEB_CONCURRENCY="auto",
        PROMETHEUS_MULTIPROC_DIR=tmp_path / "missing",
        POMBO_EVENT_RETENTON_DAYS="hunter2",
        POMBO_LOG_FORMAT="json",
    )
    roles = await deployment.start_all("api", "process")
    await pull_one_event(await deployment.new_tenant())
    for role in roles:
        lines = map(json.loads, role.log.read_text().splitlines())
        assert [line["message"] for line in lines if line["logger"] in ("pombo.settings", "py.warnings")] == [
            "POMBO_EVENT_RETENTON_DAYS is not a variable that Pombo reads; did you mean POMBO_EVENT_RETENTION_DAYS?"
        ]
    listing = await deployment.command("workspace", "list", "--json")
    assert json.loads(listing.stdout)["workspaces"]
    assert listing.stderr.count("did you mean POMBO_EVENT_RETENTION_DAYS?") == 1


async def test_a_client_command_warns_without_loading_the_servers_settings(tmp_path):
    command = (sys.executable, "-X", "importtime", "-Pm", "pombo_cli", "stats")
    result = await run(
        *command, env=clean_env(POMBO_DATA_DIR=tmp_path, POMBO_APIKEY="hunter2", POMBO_KAFKA_USERNAME="pombo")
    )
    assert result.stderr.count("Warning: ") == result.stderr.count("did you mean POMBO_API_KEY?") == 1
    assert "pydantic" not in result.stderr


async def test_the_embedded_brokers_java_gets_no_other_programs_options(monkeypatch):
    for name in ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"):
        monkeypatch.setenv(name, "-XX:+UseG1GC")
    command = (await programs.java(), "-XX:+UseSerialGC", "-version")
    assert (await run(*command)).returncode == 1
    assert (await run(*command, env=programs.java_env())).returncode == 0


def with_ports(url, *ports, query="connect_timeout=2"):
    parts, hosts = urlsplit(url), ",".join(f"{HOST}:{port}" for port in ports)
    return f"postgresql://{parts.username}:{parts.password}@{hosts}{parts.path}?{query}"


async def test_of_several_hosts_the_writable_one_is_used(new_deployment, tmp_path, exits):
    deployment = await new_deployment(PGHOSTADDR="not-an-address")
    url = deployment.database_url
    standby = Postgres(tmp_path / "standby", password=urlsplit(url).password)
    exits.push_async_callback(standby.kill)
    await standby.start()
    connection = await asyncpg.connect(standby.url)
    await connection.execute(f"CREATE DATABASE {deployment.name}")
    await connection.execute(f"ALTER DATABASE {deployment.name} SET default_transaction_read_only = on")
    await connection.close()
    silent = exits.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
    refusing = exits.enter_context(socket.socket())
    refusing.bind((HOST, 0))
    down = refusing.getsockname()[1]

    several = with_ports(url, silent, down, standby.port, urlsplit(url).port)
    result = await deployment.command("migrate", POMBO_DATABASE_URL=several)
    assert (result.returncode, result.stderr) == (0, "")
    deployment.variables["POMBO_DATABASE_URL"] = several
    assert await (await deployment.db()).value("SELECT inet_server_port()") == urlsplit(url).port

    with pytest.raises(SetupError, match="takes writes"):
        await connect_once(with_ports(url, standby.port, down))


async def test_a_pool_leaves_a_host_that_falls_silent_though_its_calls_end_first(new_deployment, exits):
    deployment = await new_deployment()
    await deployment.migrate()
    port = urlsplit(deployment.database_url).port
    first = await exits.enter_async_context(Proxy(port))
    url = with_ports(deployment.database_url, first.port, port, query="connect_timeout=600")
    deployment.variables["POMBO_DATABASE_URL"] = url
    db = await deployment.db()
    assert await db.is_up()
    first.cut()
    with pytest.raises(UnavailableError):
        await db.value("SELECT 1", timeout_seconds=1)
    await eventually(db.is_up)
