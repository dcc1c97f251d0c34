"""Each kind of destination through the CLI, and so through the Python client."""

import re

import pytest

from tests.support import manual
from tests.support.stack import clean_env, run
from tests.support.terminal import Terminal


@pytest.fixture
def cli(tenant, tmp_path):
    return Terminal(tenant, tmp_path)


def options_of(delivery, folder):
    for name, value in delivery.items():
        if name == "ca_certificate":
            (folder / "ca.pem").write_text(value.replace("\n", "\r\n"), encoding="utf-8-sig")
            yield f"--ca-file={folder / 'ca.pem'}"
        elif name == "headers":
            yield from (f"--header={header}: {text}" for header, text in value.items())
        elif isinstance(value, dict):
            yield from options_of({f"{name}_{part}": each for part, each in value.items()}, folder)
        elif name != "mode":
            text = ",".join(value) if isinstance(value, list) else value
            yield f"--{name.replace('_', '-')}" + ("" if value is True else f"={text}")


async def test_the_options_imply_the_mode_and_reach_the_server(cli, tmp_path, server, target):
    made = await cli.json("subscription", "create", *options_of(target.delivery, tmp_path))
    assert made["delivery"]["mode"] == server.mode
    tested = await cli.run("subscription", "test", made["subscription_id"])
    assert tested.stdout.startswith(("Confirmed in", "Answered 200")) and len(await target.event_ids(1)) == 1
    shown = await cli.run("subscription", "show", made["subscription_id"])
    assert server.mode in shown.stdout and not any(each in shown.stdout for each in server.secrets)


async def test_a_password_can_be_typed_unseen(cli, tmp_path, every_server):
    target = await every_server["kafka"].new_target()
    password, target.delivery["sasl"]["password"] = target.delivery["sasl"]["password"], "-"
    made = await cli.run(
        "subscription", "create", *options_of(target.delivery, tmp_path), stdin=password.encode()
    )
    assert password not in made.stderr
    await cli.run("subscription", "test", made.stdout.strip())
    assert len(await target.event_ids(1)) == 1


async def test_the_recipe_gives_a_team_its_own_topic(cli, pombo, tenant):
    [commands] = manual.examples("destinations.md", "Give a team its own Kafka topic")
    script = commands.replace("pombo.out.", pombo.topic("out."))
    done = await run("sh", "-ec", script, env=clean_env(**tenant.env, POMBO_KAFKA=pombo.servers.kafka))
    assert done.returncode == 0 and pombo.topic(f"out.{tenant.workspace}.orders") in done.stderr
    assert re.search(
        rf'^{tenant.workspace}/order-7 {{"event_id":.*"data":{{"order": ?7}}}}$', done.stdout, re.M
    )
    assert pombo.topic("out.") in (await cli.run("subscription", "list")).stdout
