"""The Helm chart and the examples of docs/kubernetes.md, as far as they can be run without a cluster."""

import asyncio
import secrets
import shlex
import tomllib

import httpx
import pytest
import trustme
import yaml

from pombo_processors.deliver import stage
from tests.support import chart, image, manual
from tests.support.manual import ROOT
from tests.support.pairing import pair
from tests.support.prometheus import scrape
from tests.support.stack import LOOPBACK, run
from tests.support.tenant import Tenant

[LEAST] = manual.examples("kubernetes.md", "Install", "yaml")
[SECURED] = manual.examples("kubernetes.md", "Values", "yaml")
ROLES = ["pombo-api", "pombo-gateway", "pombo-processors"]


@pytest.fixture(scope="module")
async def objects(tmp_path_factory):
    return await chart.render(tmp_path_factory.mktemp("chart"), LEAST, SECURED)


def variables(workload):
    return {
        each["name"]: each.get("value", each.get("valueFrom")) for each in chart.container_of(workload)["env"]
    }


@pytest.mark.parametrize("values", [[LEAST], [LEAST, SECURED]], ids=["least", "secured"])
async def test_helm_finds_no_fault(values, tmp_path):
    result = await chart.helm(tmp_path, "lint", "--strict", chart.FOLDER, values=values)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("image: {repository: ''}", "repository"),
        ("settings: {POMBO_KAFKA: ''}", "POMBO_KAFKA"),
        ("processors: {replica: 3}", "replica"),
        ("procesors: {replicas: 3}", "procesors"),
        ("settings: {POMBO_WEBHOOK_ALLOW: [10.0.0.0/8]}", "POMBO_WEBHOOK_ALLOW"),
        ("secrets: {POMBO_KAFKA_PASSWORD: in-the-clear}", "POMBO_KAFKA_PASSWORD"),
        ("files: {kafka: {secret: a, configMap: b}}", "kafka"),
    ],
)
async def test_a_bad_value_is_refused_by_name(values, named, tmp_path):
    result = await chart.helm(tmp_path, "template", "pombo", chart.FOLDER, values=[LEAST, values])
    assert result.returncode == 1
    assert named in result.stderr.partition("schema(s)")[2]


def test_the_chart_has_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((chart.FOLDER / "Chart.yaml").read_text())["appVersion"] == version


def test_each_selector_finds_its_own_pods_and_no_others(objects):
    workloads = objects["Deployment"] | objects["Job"]
    expected = {"Deployment": ROLES, "PodDisruptionBudget": ROLES, "PodMonitor": ROLES, "Service": ROLES[:2]}
    for kind, names in expected.items():
        assert sorted(objects[kind]) == names
        for name, each in objects[kind].items():
            labels = each["spec"]["selector"].get("matchLabels", each["spec"]["selector"])
            assert [other for other in workloads if chart.selects(labels, workloads[other])] == [name]


def test_every_pod_is_confined_and_has_only_the_secrets_that_it_needs(objects):
    assert "Secret" not in objects
    for name, workload in (objects["Deployment"] | objects["Job"]).items():
        pod, container = workload["spec"]["template"]["spec"], chart.container_of(workload)
        assert pod["securityContext"]["runAsUser"] == image.USER > 0
        assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
        assert container["image"] == "registry.example.com/pombo:0.1.0"
        is_gateway = name == "pombo-gateway"
        assert ("WAHA_WEBHOOK_HMAC_KEY" in variables(workload)) == is_gateway
        assert ("POMBO_DATABASE_URL" in variables(workload)) != is_gateway
    hooks = objects["Job"]["pombo-migrate"]["metadata"]["annotations"]["helm.sh/hook"]
    assert hooks == "pre-install,pre-upgrade"
    processor = objects["Deployment"]["pombo-processors"]["spec"]["template"]["spec"]
    assert processor["terminationGracePeriodSeconds"] > stage._FINISH_SECONDS + 12  # and the agents' stop


async def test_values_reach_the_pods_as_they_were_written(tmp_path):
    values = """
        settings: {POMBO_RATE_PER_MINUTE: 1000000, POMBO_LOG_RETENTION_DAYS: 0.5, A: true, B: 'São $(A): "#"'}
        secrets: {POMBO_METRICS_TOKEN: null}
        files: {trust: {configMap: authorities}}
        tolerations: [{key: spot, operator: Exists}]
        podLabels: {team: events}
        image: {pullSecrets: [registry]}
        api: {replicas: null, drainSeconds: 40, settings: {A: own}}
        processors: {replicas: 0}
        gateway: {enabled: false}
        monitoring: {podMonitor: true, alerts: true}
    """
    objects = await chart.render(tmp_path, LEAST, values)
    api, processors = objects["Deployment"].values()
    assert (
        variables(processors).items()
        >= {
            "POMBO_RATE_PER_MINUTE": "1000000",
            "POMBO_LOG_RETENTION_DAYS": "0.5",
            "A": "true",
            "B": 'São $$(A): "#"',
        }.items()
    )
    assert variables(api)["A"] == "own"
    assert ("replicas" in api["spec"], processors["spec"]["replicas"]) == (False, 0)
    pod = api["spec"]["template"]["spec"]
    assert chart.container_of(api)["lifecycle"]["preStop"]["exec"]["command"] == ["sleep", "40"]
    assert pod["terminationGracePeriodSeconds"] == 65
    assert pod["volumes"] == [{"name": "trust", "configMap": {"name": "authorities"}}]
    assert (pod["tolerations"][0]["key"], pod["imagePullSecrets"]) == ("spot", [{"name": "registry"}])
    assert chart.selects({"team": "events"}, api)
    assert "authorization" not in objects["PodMonitor"]["pombo-api"]["spec"]["podMetricsEndpoints"][0]
    assert "pombo-gateway" not in yaml.safe_dump(objects, width=10**6)  # in the alerts too


async def test_the_alerts_are_those_of_compose_also_in_a_packaged_chart(objects, tmp_path):
    rules = objects["PrometheusRule"]["pombo-alerts"]
    assert rules["spec"] == yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())
    assert rules["metadata"]["labels"]["release"] == "prometheus"
    await chart.helm(tmp_path, "package", chart.FOLDER, f"--destination={tmp_path}")
    [package] = tmp_path.glob("*.tgz")
    values = [LEAST, SECURED, "gateway: {enabled: false}"]
    rendered = await chart.helm(
        tmp_path, "template", package, "--show-only=templates/alerts.yaml", values=values
    )
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(yaml.safe_load(rendered.stdout)["spec"]))
    checked = await run("promtool", "check", "rules", tmp_path / "rules.yml")
    assert f"{len(rules['spec']['groups'][0]['rules'])} rules found" in checked.stdout, checked.stderr


async def test_the_pods_carry_an_event_are_scraped_and_stop(new_deployment, receiver, tmp_path, exits):
    deployment = await new_deployment()
    own = ("POMBO_KAFKA", "POMBO_TOPIC_PREFIX", "POMBO_TOPIC_PARTITIONS")
    settings = {name: deployment.variables[name] for name in own} | {
        "POMBO_KAFKA_SECURITY_PROTOCOL": "PLAINTEXT",  # a role still refuses to start without its CA file
        "POMBO_WEBHOOK_ALLOW": LOOPBACK,
    }
    objects = await chart.render(tmp_path, LEAST, SECURED, yaml.safe_dump({"settings": settings}))
    keys = {
        name: secrets.token_hex(24)
        for name in ("POMBO_MASTER_KEY", "POMBO_METRICS_TOKEN", "WAHA_WEBHOOK_HMAC_KEY")
    }
    stored = {
        "pombo": {"POMBO_DATABASE_URL": deployment.database_url, **keys},
        "kafka-user": {"password": "unused"},
        "kafka-ca": {"ca.crt": trustme.CA().cert_pem.bytes().decode()},
    }
    await chart.Pod(tmp_path, objects["Job"]["pombo-migrate"], stored).start()
    api, gateway, _ = pods = [chart.Pod(tmp_path, objects["Deployment"][name], stored) for name in ROLES]
    for pod in pods:
        exits.push_async_callback(pod.kill)
    await asyncio.gather(*(pod.start() for pod in pods))

    def behind_its_service(pod):
        [port] = objects["Service"][pod.name]["spec"]["ports"]
        return pod.url(port["targetPort"])

    *_, commands = manual.examples("kubernetes.md", "Install", "sh")
    for line in commands.splitlines()[1:3]:
        done = await api.exec(*shlex.split(line.removeprefix("kubectl exec deploy/pombo-api -- ")))
        assert done.returncode == 0, done.stdout + done.stderr
    rights = [f"--permission={each}" for each in ("event.publish", "subscription.write", "channel.write")]
    key = (await api.exec("pombo", "key", "create", "--workspace=shop", *rights)).stdout.strip()
    tenant = Tenant(behind_its_service(api), "shop", key)
    exits.push_async_callback(tenant.http.aclose)
    await tenant.subscribe("pairing.*", "order.*", filter="event.type != 'order.void'", url=receiver.url)
    await tenant.publish()
    await pair(tenant, behind_its_service(gateway), keys["WAHA_WEBHOOK_HMAC_KEY"])
    assert {each.json()["type"] for each in await receiver.wait_for(2)} == {"order.paid", "pairing.paired"}

    for pod in pods:
        assert await pod.passes("readinessProbe") and await pod.passes("livenessProbe")
        [endpoint] = objects["PodMonitor"][pod.name]["spec"]["podMetricsEndpoints"]
        assert endpoint["relabelings"] == [
            {"action": "replace", "targetLabel": "job", "replacement": pod.name}
        ]
        token = pod.secret(endpoint["authorization"]["credentials"])
        assert (await scrape(pod.url(endpoint["port"]), token)).by("pombo_errors_total", "kind")["bug"] == 0
        with pytest.raises(httpx.HTTPStatusError, match="404"):
            await scrape(pod.url("http"), token)

    await asyncio.gather(*(pod.stop() for pod in pods))
    assert [pod.returncode for pod in pods] == [0, 0, 0]
