"""`pombo migrate`, `workspace` and `key`, and how the roles refuse to start."""

import asyncio
import json
import os
import secrets
import socket
import sys
from unittest import mock

import pytest
from click.testing import CliRunner

from pombo_cli.embedded.ports import HOST, free_port
from pombo_cli.main import COMMANDS, main
from tests.support.stack import eventually, run
from tests.support.tenant import Tenant


@pytest.fixture
def cli(pombo):
    """Runs a command in this process, which spares the start of an interpreter."""

    async def cli(*arguments):
        with mock.patch.dict(os.environ, pombo.env(), clear=True):
            return await asyncio.to_thread(CliRunner().invoke, main, arguments, catch_exceptions=False)

    return cli


@pytest.fixture
def cli_json(cli):
    async def cli_json(*arguments):
        result = await cli(*arguments, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return cli_json


@pytest.fixture
def client(pombo, exits):
    def client(workspace, key):
        tenant = Tenant(pombo.url, workspace, key)
        exits.push_async_callback(tenant.http.aclose)
        return tenant

    return client


async def answers(tenant, status):
    async def check():
        return (await tenant.http.get("/stats")).status_code == status

    await eventually(check)


async def test_a_new_workspace_and_key_publish_under_their_names(cli, cli_json, client):
    workspace = f"shop-{secrets.token_hex(4)}"
    made = await cli_json("workspace", "create", workspace, "--organization", "acme")
    assert made in (await cli_json("workspace", "list"))["workspaces"]
    assert workspace in (await cli("workspace", "list")).stdout

    key = (await cli("key", "create", "--workspace", workspace, "--application", "checkout")).stdout.strip()
    tenant = client(workspace, key)
    subscription = await tenant.subscribe()
    await tenant.publish()
    [message] = await tenant.receive(subscription)
    assert message["tenant"] == {"organization": "acme", "account": workspace, "application": "checkout"}


async def test_a_workspaces_limit_reaches_the_api(cli, cli_json, tenant):
    update = "workspace", "update", tenant.workspace, "--events-per-second"

    async def publishing_gets(status):
        response = await tenant.http.post("/events", json={"events": [{"type": "a", "data": 1}] * 100})
        return response.status_code == status

    await tenant.publish()
    limited = await cli_json(*update, "1")
    assert (
        limited["events_per_second"] == 1 and limited in (await cli_json("workspace", "list"))["workspaces"]
    )
    await eventually(lambda: publishing_gets(429))
    assert (await cli(*update, "0")).exit_code == 2
    assert (await cli_json(*update, "none"))["events_per_second"] is None
    await eventually(lambda: publishing_gets(202))


async def test_disable_and_enable(cli_json, tenant):
    assert (await cli_json("workspace", "disable", tenant.workspace))["disabled"] is True
    await answers(tenant, 503)
    assert (await cli_json("workspace", "enable", tenant.workspace))["disabled"] is False
    await answers(tenant, 200)


async def test_a_key_has_only_the_named_permissions(cli_json, client, tenant):
    permissions = ("--permission", "events:event.publish", "--permission", "dead.read")
    made = await cli_json("key", "create", "--workspace", tenant.workspace, *permissions)
    limited = client(tenant.workspace, made["key"])
    await limited.publish()
    assert await limited.dead() == []
    await answers(limited, 403)


async def test_a_keys_rate_is_changed_and_the_key_revoked(cli_json, client, tenant):
    made = await cli_json("key", "create", "--workspace", tenant.workspace, "--rate", "0")
    assert made["rate"] == 0
    user = client(tenant.workspace, made["key"])
    await answers(user, 200)
    await cli_json("key", "update", made["key_id"], "--rate", "1")
    await answers(user, 429)
    await cli_json("key", "revoke", made["key_id"])
    await answers(user, 401)


async def test_keys_are_listed_without_their_secrets(cli, cli_json, tenant):
    origin = ("--publishable", "--origin", "https://app.example.com")
    publishable = await cli_json("key", "create", "--workspace", tenant.workspace, *origin)
    operator = await cli_json("key", "create", "--operator")
    assert (publishable["key"][:4], operator["key"][:4]) == ("apb_", "aop_")

    listed = (await cli_json("key", "list", "--workspace", tenant.workspace))["keys"]
    assert {key["key_id"] for key in listed} == {tenant.key_id, publishable["key_id"]}
    for text in ((await cli("key", "list")).stdout, (await cli("key", "list", "--json")).stdout):
        assert operator["key_id"] in text
        assert not any(secret in text for secret in (tenant.key, publishable["key"], operator["key"]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("workspace create WORKSPACE", "exists"),
        ("workspace create Loja", "a-z"),
        ("workspace disable nowhere", "nowhere"),
        ("workspace enable caf\udce9", "UTF-8"),
        ("key create", "--workspace"),
        ("key create --workspace nowhere", "nowhere"),
        ("key create --workspace WORKSPACE --permission everything", "event.publish"),
        ("key create --workspace WORKSPACE --publishable", "origins"),
        ("key create --workspace WORKSPACE --publishable --origin example.com", "https://"),
        ("key create --workspace WORKSPACE --rate -1", "--rate"),
        ("key create --operator --workspace WORKSPACE", "operator"),
        ("key update key_unknown --rate 5", "key_unknown"),
        ("key revoke key_unknown", "key_unknown"),
    ],
    ids=ascii,
)
async def test_a_mistake_is_named(cli, tenant, arguments, cause):
    result = await cli(*arguments.replace("WORKSPACE", tenant.workspace).split())
    assert result.exit_code != 0
    assert result.stdout == ""
    assert cause in result.stderr.splitlines()[-1]


async def test_migrate_runs_twice_at_once_and_again(new_deployment):
    deployment = await new_deployment()
    assert "pombo migrate" in (await deployment.command("workspace", "list")).stderr
    results = await asyncio.gather(deployment.command("migrate"), deployment.command("migrate"))
    results.append(await deployment.command("workspace", "create", "kept"))
    results.append(await deployment.command("migrate"))
    assert [result.returncode for result in results] == [0] * 4, results
    assert "kept" in (await deployment.command("workspace", "list")).stdout


@pytest.mark.parametrize("role", ["api", "gateway", "process"])
async def test_a_role_that_cannot_start_says_why_in_one_line(pombo, role):
    with socket.create_server((HOST, 0)) as taken:
        port = str(taken.getsockname()[1])
        on_taken_port, without_kafka = await asyncio.gather(
            pombo.command(role, "--port", port), pombo.command(role, "--port", free_port(), POMBO_KAFKA=None)
        )
    for result, cause in ((on_taken_port, port), (without_kafka, "POMBO_KAFKA")):
        [line] = result.stderr.splitlines()
        assert (result.returncode, cause in line) == (1, True), line


@pytest.mark.parametrize("name", [name for section in COMMANDS.values() for name in section])
def test_each_listed_command_has_help(name):
    result = CliRunner().invoke(main, [name, "--help"], catch_exceptions=False)
    assert (result.exit_code, "--data-dir" in result.stdout) == (0, True)


async def test_help_loads_no_driver():
    result = await run(sys.executable, "-X", "importtime", "-Pm", "pombo_cli", "--help")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "migrate" in result.stdout
    assert "click" in imported
    assert not imported & {"aiokafka", "asyncpg", "fastapi", "faust", "httpx", "pydantic"}
