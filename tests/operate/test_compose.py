"""`docker-compose.yml` and the Dockerfile, as far as they can be run without a Docker engine."""

import json
import re
import secrets
import tomllib

import httpx
import pytest
import yaml
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import GroupAuthorizationFailedError, TopicAuthorizationFailedError
from dotenv import dotenv_values

from tests.support import compose, image, manual, prometheus
from tests.support.manual import ROOT
from tests.support.pairing import pair
from tests.support.sources import SECRET, Source, github_headers
from tests.support.stack import POMBO, clean_env, eventually, run
from tests.support.tenant import Tenant, expect


@pytest.fixture(scope="module")
async def project(tmp_path_factory):
    """Not started, and with the `.env` that the manual's commands make."""
    folder = tmp_path_factory.mktemp("compose")
    await run("sh", "-ec", manual.examples("operating.md", "Docker Compose")[0], cwd=folder)
    (folder / "settings.env").write_text("POMBO_WEBHOOK_ALLOW=127.0.0.0/8\nPOMBO_TOPIC_PARTITIONS=2\n")
    resolved = await compose.resolve(folder)
    assert (resolved.returncode, resolved.stderr) == (0, "")
    variables = dotenv_values(folder / ".env")
    project = compose.Project(folder, resolved.stdout, variables, {"processors": 2, "grafana": 0})
    yield project
    await project.down()


@pytest.fixture(scope="module")
async def shop(project):
    """The project, started, and a workspace in it."""
    await project.up()
    env = clean_env(**project.env("api"))
    await run(*POMBO, "workspace", "create", "shop", env=env, cwd=project.folder)
    permissions = ("event.publish", "subscription.write", "dead.read", "channel.write", "source.write")
    options = [f"--permission={each}" for each in permissions]
    made = await run(*POMBO, "key", "create", "--workspace=shop", *options, env=env, cwd=project.folder)
    assert made.returncode == 0, made.stderr
    tenant = Tenant(f"http://{project.published('api', 8080)}", "shop", made.stdout.strip())
    async with tenant.http:
        yield tenant


def as_reader(project, **options):
    return {
        "bootstrap_servers": project.published("kafka", 9092),
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_plain_username": "reader",
        "sasl_plain_password": project.variables["KAFKA_READER_PASSWORD"],
        **options,
    }


async def test_no_secret_has_a_default(project, tmp_path):
    for missing in project.variables:
        lines = [f"{name}={value}\n" for name, value in project.variables.items() if name != missing]
        (tmp_path / ".env").write_text("".join(lines))
        refused = await compose.resolve(tmp_path)
        assert refused.returncode != 0
        assert missing in refused.stderr
    for service in project.services.values():
        for name, value in service.get("environment", {}).items():
            if value and re.search("PASSWORD|TOKEN|SECRET|KEY$|JAAS|DATABASE_URL", name):
                assert any(secret in value for secret in project.variables.values()), name


def test_only_loopback_is_published_and_processors_can_be_scaled(project):
    assert {port["host_ip"] for each in project.services.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }
    assert not project.services["processors"].keys() & {"ports", "container_name", "volumes"}
    assert "POMBO_DATABASE_URL" not in project.env("gateway")


def test_the_image_is_not_root_and_gets_only_what_the_package_is_built_from():
    assert image.USER > 0
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule[0] == "!"} == {
        "pyproject.toml",
        "README.md",
        "LICENSE",
        *packages,
    }


def test_grafana_is_pointed_at_prometheus_and_at_the_dashboard(project):
    grafana = project.services["grafana"]
    mounts = {
        each["target"]: ROOT / each["source"].removeprefix(f"{project.folder}/")
        for each in grafana["volumes"]
    }
    provisioning = mounts["/etc/grafana/provisioning"]
    [source] = yaml.safe_load((provisioning / "datasources/prometheus.yml").read_text())["datasources"]
    [provider] = yaml.safe_load((provisioning / "dashboards/pombo.yml").read_text())["providers"]
    assert source["url"] == f"http://prometheus:{project.services['prometheus']['ports'][0]['target']}"
    folder, _, file = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"].rpartition("/")
    assert provider["options"]["path"] == folder
    assert json.loads((mounts[folder] / file).read_text())["panels"]


async def test_events_flow_and_prometheus_sees_every_process(project, shop, receiver):
    await shop.subscribe("pairing.*", "order.*", url=receiver.url)
    await shop.publish()
    await pair(
        shop, f"http://{project.published('gateway', 3002)}", project.variables["WAHA_WEBHOOK_HMAC_KEY"]
    )
    assert {request.json()["type"] for request in await receiver.wait_for(2)} == {
        "order.paid",
        "pairing.paired",
    }
    made = await shop.http.post("/sources", json={"name": "code", "kind": "github", "secret": SECRET})
    assert expect(made, 201)["url"].startswith(f"http://{project.published('gateway', 3002)}/sources/")
    assert "warnings" not in made.json()
    source = Source(shop, made.json(), f"http://{project.published('gateway', 3002)}")

    async def is_accepted():
        return (await source.post(b"{}", github_headers(b"{}"))).status_code == 200

    await eventually(is_accepted)

    async def all_are_up():
        data = await prometheus.ask(project.ports("prometheus", 9090)[0], "query", query="sum by (job) (up)")
        up = {series["metric"]["job"]: series["value"][1] for series in data["result"]}
        assert up == {"pombo-api": "1", "pombo-gateway": "1", "pombo-processors": "2"}
        return up

    await eventually(all_are_up, interval=0.25)
    with pytest.raises(httpx.HTTPStatusError, match="401"):
        await prometheus.scrape(f"http://127.0.0.1:{project.ports('api', 9464)[0]}")
    for published in (project.published("api", 8080), project.published("gateway", 3002)):
        with pytest.raises(httpx.HTTPStatusError, match="404"):
            await prometheus.scrape(f"http://{published}", project.variables["POMBO_METRICS_TOKEN"])


async def test_the_outside_user_reads_events_and_dead_letters(project, shop, new_receiver):
    await shop.subscribe("refund.*", url=(await new_receiver(answer=500)).url, retry={"max_attempts": 1})
    event_id = await shop.publish("refund.made")
    options = as_reader(project, group_id="warehouse", auto_offset_reset="earliest")
    async with AIOKafkaConsumer("pombo.events", "pombo.dead", **options) as consumer:
        seen_on = set()

        async def is_on_both():
            for partition, records in (await consumer.getmany(timeout_ms=100)).items():
                seen_on.update(partition.topic for each in records if each.key == event_id.encode())
            return seen_on == {"pombo.events", "pombo.dead"}

        await eventually(is_on_both)
        await consumer.commit()

    command = manual.examples("kafka.md", "Signing in")[0].replace(
        "127.0.0.1:9092", options["bootstrap_servers"]
    )
    tapped = await run("sh", "-ec", command, cwd=project.folder)
    assert event_id in tapped.stdout, tapped.stderr


async def test_the_outside_user_can_do_nothing_else(project, shop):
    admin = AIOKafkaAdminClient(**as_reader(project))
    await admin.start()
    try:
        assert sorted(await admin.list_topics()) == ["pombo.dead", "pombo.events"]
        created = await admin.create_topics([NewTopic(secrets.token_hex(4), 1, 1)])
        deleted = await admin.delete_topics(["pombo.dead"])
        refusals = [created.topic_errors[0][1], deleted.topic_error_codes[0][1]]
        assert refusals == [TopicAuthorizationFailedError.errno] * 2
        with pytest.raises(GroupAuthorizationFailedError):
            await admin.find_coordinator("pombo.store")
    finally:
        await admin.close()

    for topic in ("pombo.intake", "pombo.messages", "pombo.provider.waha"):
        consumer = AIOKafkaConsumer(topic, **as_reader(project))
        with pytest.raises(TopicAuthorizationFailedError):
            await consumer.start()
        await consumer.stop()
    async with AIOKafkaProducer(**as_reader(project)) as producer:
        with pytest.raises(TopicAuthorizationFailedError):
            await producer.send_and_wait("pombo.events", b"{}")
