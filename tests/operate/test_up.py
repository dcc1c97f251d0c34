"""`pombo up`, with its own Kafka and Postgres. The tests that start it share one folder."""

import asyncio
import contextlib
import json
import os
import re
import shlex
import signal
import socket
import stat
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from standardwebhooks import Webhook

from pombo_cli.embedded.ports import HOST, free_port
from tests.support.manual import ROOT, examples, section
from tests.support.stack import POMBO, PROVIDER_SECRETS, clean_env, eventually, read_topic, run
from tests.support.tenant import expect
from tests.support.terminal import shell
from tests.support.up import Up, pull_one_event


@pytest.fixture(scope="module")
async def up(tmp_path_factory):
    # A private home, as /root is, with a name that needs quoting.
    home = tmp_path_factory.mktemp("up") / "casa do João"
    home.mkdir(0o700)
    # Meant for another server than the one that it starts, and so to be left alone.
    other_database = f"postgresql://pombo@{HOST}:{free_port()}/other"
    async with Up(home, "--allow-local", POMBO_DATABASE_DIRECT_URL=other_database) as up:
        yield up


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def child(up, word):
    return next(each for each in psutil.Process(up.pid).children() if word in each.cmdline())


def assert_one_line(result, *words):
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert all(word in line for word in words), line


async def test_allow_local_also_covers_customers_webhooks(up, receiver):
    body = {"types": ["local"], "customer": "ana", "delivery": {"mode": "webhook", "url": receiver.url}}
    assert (await up.tenant.http.post("/subscriptions", json=body)).status_code == 201
    assert (await up.tenant.http.delete("/customers/ana")).status_code == 204
    assert up.variables["POMBO_CUSTOMER_WEBHOOK_ALLOW"] == up.variables["POMBO_WEBHOOK_ALLOW"]


async def test_the_whole_job(up, new_receiver):
    tenant = up.tenant
    before = await tenant.stats()
    pulled_id = await pull_one_event(tenant)

    healthy, failing = await new_receiver(), await new_receiver(500, 500)
    hook = await tenant.subscribe("invoice.*", url=healthy.url)
    retry = {"max_attempts": 2, "initial_seconds": 0.1}
    flaky = await tenant.subscribe("invoice.*", url=failing.url, retry=retry)
    event_id = await tenant.publish("invoice.sent", {"total": 12})
    [request] = await healthy.wait_for(1)
    assert Webhook(hook["signing_secret"]).verify(request.body, dict(request.headers))["event_id"] == event_id

    [letter] = await eventually(tenant.dead)
    assert (letter["event_id"], letter["subscription_id"]) == (event_id, flaky["subscription_id"])
    assert (letter["attempts"], letter["last_error"]) == (2, "webhook_status_500")
    replayed = expect(await tenant.http.post(f"/dead/{event_id}/replay"), 202)
    assert replayed["subscriptions"] == [flaky["subscription_id"]]

    added = {"published": 2, "completed": 3, "retries": 1, "dlq_inflow": 1}
    await tenant.stats_reach(depth=0, **{name: before[name] + count for name, count in added.items()})
    assert (healthy.event_ids, failing.event_ids) == ([event_id], [event_id] * 3)
    assert await tenant.dead() == []

    def is_ours(record):
        return json.loads(record.value)["event_id"] in (pulled_id, event_id)

    records = await read_topic(up.variables["POMBO_KAFKA"], "pombo.events", where=is_ours, count=2)
    assert len(records) == 2
    assert request.body in [record.value for record in records]


async def test_a_first_run_logs_no_warning(up):
    before_ready, _ = up.log.read_text().split("Pombo is ready")
    assert " warning " not in before_ready and "Starting..." not in before_ready


async def test_the_doctor_finds_it_through_the_folder_and_has_no_complaint(up):
    result = await run(*POMBO, "doctor", cwd=up.cwd)
    assert result.stdout.endswith("Errors: 0. Warnings: 0. Skipped: 0.\n"), result.stdout + result.stderr


async def test_the_env_file_is_private_and_names_everything(up):
    assert stat.S_IMODE(up.env_file.stat().st_mode) == 0o600
    assert stat.S_IMODE(up.cwd.stat().st_mode) == 0o700
    names = "URL GATEWAY_URL WORKSPACE API_KEY KAFKA DATABASE_URL MASTER_KEY METRICS_URLS"
    assert {*(f"POMBO_{name}" for name in names.split()), *PROVIDER_SECRETS} <= set(up.variables)
    async with httpx.AsyncClient(trust_env=False) as http:
        pages = [await http.get(url) for url in up.variables["POMBO_METRICS_URLS"].split(",")]
    assert [page.status_code for page in pages] == [200, 200, 200]


async def test_the_printed_curl_line_publishes(up):
    published = (await up.tenant.stats())["published"]
    [line] = [line for line in up.log.read_text().splitlines() if line.startswith("curl ")]
    assert len(json.loads((await run("sh", "-c", line)).stdout)["accepted"]) == 1
    await up.tenant.stats_reach(published=published + 1)


async def test_the_readmes_commands_work(up):
    [script] = examples("../README.md", language="sh")
    env = clean_env(PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    ran = await run("sh", "-ec", script, cwd=up.cwd, env=env)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert '"data":{"order": 7},"delivery_count":1' in ran.stdout and "published" in ran.stdout


async def test_the_tutorial_prints_what_it_shows(up):
    [start] = examples("tutorial.md", language="console")
    planned = await run(*shlex.split(start.removeprefix("$ ")), "--dry-run", "--silent", cwd=ROOT)
    assert "exec .venv/bin/pombo up --allow-local" in planned.stdout.splitlines()

    (up.cwd / ".venv/bin").mkdir(parents=True)
    (up.cwd / ".venv/bin/activate").write_text(f'PATH="{Path(sys.executable).parent}:$PATH"')
    page = section("tutorial.md").replace("8000", str(free_port()))
    [receiver] = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    (up.cwd / "receiver.py").write_text(receiver)
    steps = re.findall(r"^```sh\n(.*?)^```\n\n```text\n(.*?)^```", page, re.M | re.S)
    assert len(steps) == page.count("```sh") > 0
    async with shell(up.cwd) as type_in:
        for commands, output in steps:
            if "dead list" in commands:
                await eventually(up.tenant.dead)  # the receiver prints before Pombo has its answer
            await type_in(commands, output)


async def test_everything_listens_on_loopback_only(up):
    addresses = set()
    for process in psutil.Process(up.pid).children():
        addresses |= {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"}
    assert {address.removeprefix("::ffff:") for address in addresses} == {HOST}


async def test_other_commands_find_it_through_the_folder(up, tmp_path):
    folder = up.env_file.parent
    results = await asyncio.gather(
        run(*POMBO, "workspace", "list", cwd=up.cwd),
        run(*POMBO, "workspace", "list", "--data-dir", folder, cwd=tmp_path),
        run(*POMBO, "--data-dir", folder, "workspace", "list", cwd=tmp_path),
        run(*POMBO, "workspace", "list", cwd=tmp_path, env=clean_env(POMBO_DATA_DIR=folder)),
    )
    assert all("default" in result.stdout for result in results), results
    overridden = await run(
        *POMBO, "workspace", "list", cwd=up.cwd, env=clean_env(POMBO_DATABASE_URL="nonsense")
    )
    assert_one_line(overridden, "POMBO_DATABASE_URL")


async def test_a_folder_in_use_is_refused_and_its_owner_goes_on(up):
    assert_one_line(await run(*POMBO, "up", *free_port_options(), cwd=up.cwd), ".pombo", "in use")
    assert up.env_file.exists()
    await pull_one_event(up.tenant)


async def test_a_role_that_dies_is_started_again(up):
    child(up, "process").kill()
    await pull_one_event(up.tenant)
    assert "pombo process was ended by signal 9; starting it again" in up.log.read_text()


async def test_ctrl_c_stops_everything_and_the_data_is_there_next_time(up):
    subscription = await up.tenant.subscribe("kept")
    event_id = await up.tenant.publish("kept")
    variables, processes = up.variables, up.descendants()

    up.send_signal(signal.SIGINT)
    await asyncio.wait_for(up.wait(), 60)
    assert (up.returncode, alive(processes), up.env_file.exists()) == (0, [], False)
    assert "Traceback" not in up.log.read_text()

    up.env |= variables  # as in a shell that has loaded the file
    await up.start()
    assert up.variables == variables
    assert [message["event_id"] for message in await up.tenant.receive(subscription)] == [event_id]
    assert await up.tenant.ack(subscription, [event_id]) == 1


async def test_kill_9_under_load_loses_no_accepted_event(up):
    subscription = await up.tenant.subscribe("load")
    accepted = set()

    async def publish_until_refused():
        with contextlib.suppress(httpx.TransportError):
            while True:
                body = {"events": [{"type": "load", "data": number} for number in range(20)]}
                response = await up.tenant.http.post("/events", json=body)
                if response.status_code == 202:
                    accepted.update(each["event_id"] for each in response.json()["accepted"])

    publishers = asyncio.gather(*(publish_until_refused() for _ in range(4)))
    await eventually(lambda: len(accepted) >= 3000, interval=0.01)
    processes = up.descendants()
    await up.kill()
    await up.start()
    assert alive(processes) == []
    await asyncio.wait_for(publishers, 30)

    async def all_arrived():
        messages = await up.tenant.pull(subscription, max=100, wait_seconds=1)
        if messages:
            await up.tenant.ack(subscription, messages)
        accepted.difference_update(message["event_id"] for message in messages)
        assert not accepted, f"{len(accepted)} accepted events are missing"
        return True

    await eventually(all_arrived, timeout=60, interval=0)


def free_port_options():
    return [f"{option}={free_port()}" for option in ("--port", "--gateway-port", "--kafka-port")]


@pytest.mark.parametrize("option", ["--port", "--gateway-port", "--kafka-port"])
async def test_a_taken_port_gets_one_line(tmp_path, option):
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        result = await run(*POMBO, "up", *free_port_options(), f"{option}={port}", cwd=tmp_path)
    assert_one_line(result, str(port), option)


async def test_one_port_for_two_servers_gets_one_line(tmp_path):
    port = free_port()
    result = await run(*POMBO, "up", f"--port={port}", f"--gateway-port={port}", cwd=tmp_path)
    assert_one_line(result, str(port), "--gateway-port")


@pytest.mark.parametrize(
    ("name", "value"),
    [("POMBO_TOPIC_PARTITIONS", "many"), ("POMBO_KAFKA", "no-port"), ("POMBO_DATABASE_URL", "mysql://db")],
)
async def test_a_bad_setting_gets_one_line(tmp_path, name, value):
    assert_one_line(
        await run(*POMBO, "up", *free_port_options(), cwd=tmp_path, env=clean_env(**{name: value})), name
    )


async def test_a_file_in_place_of_the_folder_gets_one_line(tmp_path):
    (tmp_path / "notes").touch()
    assert_one_line(
        await run(*POMBO, "up", *free_port_options(), "--data-dir", tmp_path / "notes"),
        "notes",
        "Not a directory",
    )


async def test_a_failed_download_ends_with_its_cause(tmp_path, servers, new_receiver):
    proxy = await new_receiver(answer=502)
    address = f"http://{HOST}:{proxy.port}"
    env = clean_env(HOME=tmp_path, XDG_CACHE_HOME=None, https_proxy=address, no_proxy=None, NO_PROXY=None)
    env["POMBO_DATABASE_URL"] = servers.database_url
    result = await run(*POMBO, "up", *free_port_options(), cwd=tmp_path, env=env)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("Error: the download of Kafka")
    assert proxy.requests
