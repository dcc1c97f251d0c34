"""Sources and the catalogue of types, through the Python client and the commands, against the real API."""

import asyncio
import json
from decimal import Decimal
from typing import get_args

import pytest

from pombo import AsyncClient, Client, PomboError
from pombo.sources.verifier import Kind
from pombo_cli.commands import source as source_command
from tests.support.producers import KafkaSource
from tests.support.sources import SECRET, Source, github_headers
from tests.support.stack import eventually
from tests.support.terminal import Terminal

SCHEMA = {"type": "object", "required": ["order"], "properties": {"order": {"type": "integer"}}}


@pytest.fixture
def cli(tenant, tmp_path):
    return Terminal(tenant, tmp_path)


@pytest.fixture
async def client(tenant):
    async with AsyncClient(tenant.env["POMBO_URL"], tenant.workspace, tenant.key) as client:
        yield client


async def answers(source, status, secret=SECRET):
    async def does():
        return (await source.post(b"{}", github_headers(b"{}", secret))).status_code == status

    await eventually(does)


async def test_a_wrong_secret_is_explained_and_mended_from_standard_input(cli, client, pombo, tenant):
    made = await cli.run("source", "create", "--name", "code", "--kind", "github", "--secret", "wrong ")
    assert "suspicious_secret" in made.stderr
    source = Source(tenant, {"name": "code", "url": made.stdout.strip()}, pombo.gateway_url)
    await answers(source, 401)
    message = (await source.refusal("wrong_secret"))["message"]
    for shown in (await cli.run("source", "list"), await cli.run("source", "show", "code")):
        assert made.stdout.strip() in shown.stdout
        assert f"wrong_secret: {message}" in shown.stderr
        assert "pombo source update code --secret -" in shown.stderr
    assert (await client.get_source("code")).last_refusal.cause == "wrong_secret"

    await cli.run("source", "update", "code", "--secret", "-", "--overlap-seconds", 0, stdin=SECRET + "\n")
    await answers(source, 200)
    await answers(source, 401, "wrong ")
    await cli.run("source", "delete", "code")
    assert await cli.json("source", "list") == {"sources": []}
    assert "source_not_found" in (await cli.run("source", "show", "code", exit_code=1)).stderr


async def test_a_secret_comes_from_a_file_and_empty_options_reset(cli, pombo, tenant, tmp_path):
    (file := tmp_path / "secret").write_bytes(SECRET.encode() + b"\r\n")
    create = ("source", "create", "--name", "own", "--kind", "hmac", "--secret-file", file)
    verifier = json.dumps({"header": "X-Hub-Signature-256", "prefix": "sha256="})
    assert "not JSON" in (await cli.run(*create, "--verifier", "{", exit_code=2)).stderr
    assert "either" in (await cli.run(*create, "--secret", "x", exit_code=2)).stderr
    made = await cli.json(*create, "--verifier", verifier, "--customer", "ana", "--type-prefix", "shop")
    assert (made["customer"], made["type_prefix"]) == ("ana", "shop")
    await answers(Source(tenant, made, pombo.gateway_url), 200)
    assert "verifier_header" in (await cli.run("source", "show", "own")).stdout

    same_secret = ("--secret", SECRET + "\r")
    changed = await cli.json("source", "update", "own", "--customer", "", "--type-prefix", "", *same_secret)
    assert (changed["customer"], changed["type_prefix"]) == (None, "hmac")
    assert changed.get("previous_secret_until") is None
    await cli.run("source", "update", "own", exit_code=2)


async def test_a_kafka_source_prints_its_topic_and_the_place_of_a_bad_record(cli, pombo, tenant):
    topic = (await cli.run("source", "create", "--name", "orders", "--kind", "kafka")).stdout.strip()
    source = KafkaSource(pombo, tenant, "orders", topic)
    await source.kcat([b"garbage"], "-p", "0")
    await source.counts_reach(0, refused=1)
    assert "partition 0, offset 0" in (await cli.run("source", "show", "orders")).stderr
    await cli.run("source", "delete", "orders")


async def test_a_type_is_declared_tightened_and_exported_by_the_commands(cli):
    put = ("type", "put", "order.paid")
    described = ("--description", "Paid\x1b[2J", "--example", '{"order": 7}')
    await cli.run(*put, "--schema", "-", *described, stdin=json.dumps(SCHEMA))
    assert "Warning: schema_violation" in (await cli.run("publish", "order.paid", "{}")).stderr
    assert (await cli.json("publish", "order.paid", "{}"))["warnings"][0]["code"] == "schema_violation"
    lines = 'bad\n{"type": "order.paid", "data": {"order": 1}}\n{"type": "order.paid", "data": {}}\n'
    from_file = await cli.run("publish", "--file", "-", stdin=lines, exit_code=1)
    assert "Warning: line 3: schema_violation" in from_file.stderr
    assert "1 with a warning" in from_file.stdout

    kept = await cli.json(*put, "--keep", "--validation", "enforce")
    assert (kept["version"], kept["schema"], kept["examples"]) == (1, SCHEMA, [{"order": 7}])
    assert "schema_violation" in (await cli.run("publish", "order.paid", "{}", exit_code=1)).stderr
    shown = (await cli.run("type", "show", "order.paid")).stdout
    assert '"order": 7' in shown and "Paid\\x1b[2J" in shown

    assert "incompatible_schema" in (await cli.run(*put, "--schema", "-", stdin="{}", exit_code=1)).stderr
    assert "not JSON" in (await cli.run(*put, "--example", "{", exit_code=1)).stderr
    assert "version 2" in (await cli.run(*put, "--schema", "-", "--force", stdin="{}")).stdout
    assert (await cli.run("type", "list")).stdout.splitlines()[1].split()[:3] == ["order.paid", "yes", "2"]
    assert list(json.loads((await cli.run("type", "export")).stdout)["webhooks"]) == ["order.paid"]
    assert "asyncapi" in await cli.json("type", "export", "--format", "asyncapi")

    await cli.run("type", "delete", "order.paid")
    assert await cli.json("type", "list", "--declared") == {"types": []}
    assert (await cli.json("settings", "update", "--unknown-types", "reject"))["unknown_types"] == "reject"
    assert "unknown_type" in (await cli.run("publish", "order.paid", "{}", exit_code=1)).stderr


async def test_the_usual_mistakes_are_named(client, tenant):
    for call in (
        client.create_source("a", "github", b"secret"),
        client.update_source("a", {"secret": b"secret"}),
        client.create_customer_token(42),
    ):
        with pytest.raises(TypeError, match="must be a str"):
            await call
    for call, cause in (
        (client.create_source("a", "github", "secret\n"), "line break"),
        (client.create_source("a", "github", "secret", type_prefix="GitHub"), "joined by single dots"),
        (client.put_type("a", schema="{}".encode("utf-16")), "the schema is not JSON in UTF-8"),
        (client.put_type("a", examples=[b"1", b"{"]), "example 2 is not JSON"),
    ):
        with pytest.raises(PomboError, match=cause):
            await call
    [warning, *_] = (await client.create_source("a", "github", "\ufeffsecret")).warnings
    assert "byte-order mark" in warning.message
    assert (await client.put_type("a", schema=json.dumps(SCHEMA).encode("utf-8-sig"))).schema == SCHEMA
    assert "this is a schema itself" in (await tenant.http.put("/types/a", json=SCHEMA)).text


def test_the_command_offers_every_kind_of_source():
    [kind] = (each for each in source_command.create.params if each.name == "kind")
    assert tuple(kind.type.choices) == get_args(Kind)


async def test_the_client_keeps_a_types_text_and_reports_warnings(client, tenant, caplog):
    examples = [b'{"order": 7, "total": 1.10}', {"order": 8, "total": Decimal("2.50")}]
    await client.put_type("order.paid", schema=SCHEMA, examples=examples)
    stored = (await tenant.http.get("/types/order.paid")).text
    assert "1.10" in stored and "2.50" in stored
    with pytest.raises(TypeError):
        await client.put_type("order.paid", examples={"order": 7})
    with pytest.raises(PomboError, match="invalid_schema"):
        await client.put_type("order.paid", schema=SCHEMA, examples=[{}])

    receipt = await client.publish_many([{"type": "order.paid", "data": {}}, {"type": "other", "data": {}}])
    assert [[each.code for each in entry.warnings] for entry in receipt.accepted] == [
        ["schema_violation"],
        [],
    ]
    assert f"{await client.publish('order.paid', {})} was accepted with schema_violation" in caplog.text
    await tenant.stats_reach(published=3)

    def read():
        with Client(tenant.env["POMBO_URL"], tenant.workspace, tenant.key) as blocking:
            names = [[each.type for each in blocking.types(declared=which)] for which in (None, True, False)]
            return names, blocking.get_type("order.paid")

    names, found = await asyncio.to_thread(read)
    assert names == [["order.paid", "other"], ["order.paid"], ["other"]]
    assert [(each.version, each.schema) for each in found.versions] == [(1, SCHEMA)]
