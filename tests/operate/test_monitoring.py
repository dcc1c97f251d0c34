"""`/metrics`, the alert rules and the dashboard, with a real Prometheus that scrapes two API processes."""

import asyncio
import json
import re

import pytest
import yaml

from pombo.metrics import _SELECT
from tests.support import manual
from tests.support.manual import ROOT
from tests.support.pairing import pair
from tests.support.producers import KafkaSource
from tests.support.prometheus import Prometheus, scrape
from tests.support.receiver import Receiver
from tests.support.sources import Source
from tests.support.stack import Deployment, eventually, run
from tests.support.tenant import Tenant, expect

TOKEN = "metrics-test-token"
OTHER_EVENTS = 2  # a provider's and a source's
ODD_NAME = 'Cobrança "{x}" \\n'
RULES = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"][0]["rules"]
PANELS = {
    panel["title"]: [
        target["expr"].replace("$workspace", ".+").replace("$__rate_interval", "1m")
        for target in panel["targets"]
    ]
    for panel in json.loads((ROOT / "deploy/grafana/dashboards/pombo.json").read_text())["panels"]
}


class Scene:
    """Workspace `shop` has a webhook that works, one that never does, and a paused pull without a name."""

    def __init__(self, deployment, receiver, broken):
        self.deployment, self._receiver, self._broken = deployment, receiver, broken
        self.published = 0

    async def start(self):
        await self.deployment.migrate()
        roles = [self.deployment.add(name) for name in ("api", "api", "gateway", "process")]
        self.apis, self.gateway, self.processor = roles[:2], *roles[2:]
        services = {"api": self.apis, "gateway": [self.gateway], "processors": [self.processor]}
        self.prometheus = Prometheus(self.deployment.folder, TOKEN, services)
        await self.prometheus.launch()
        await asyncio.gather(*(role.start() for role in roles))

        self.shop = shop = await self.deployment.new_tenant("shop")
        self.through_second_api = Tenant(self.apis[1].url, "shop", shop.key)
        retry = {"max_attempts": 2, "initial_seconds": 0.1}
        made = [
            await shop.subscribe("order.*", name="orders", url=self._receiver.url),
            await shop.subscribe("order.*", name=ODD_NAME, url=self._broken.url, retry=retry),
            await shop.subscribe("order.*"),
        ]
        self.working, self.failing, self.idle = (each["subscription_id"] for each in made)
        expect(await shop.http.post(f"{shop.path(self.idle)}/pause"), 200)
        self.at_creation = await scrape(self.apis[1].url, TOKEN)
        await pair(shop, self.gateway.url, self.deployment.variables["WAHA_WEBHOOK_HMAC_KEY"])
        await self._use_sources_and_types()

    async def _use_sources_and_types(self):
        await (await Source.create(self.deployment, self.shop)).send(b"{}")
        await KafkaSource.create(self.deployment, self.shop)
        expect(await self.shop.http.put("/types/none", json={"schema": False, "validation": "enforce"}), 200)
        answer = await self.shop.http.post("/events", json={"event": {"type": "none", "data": 1}})
        assert expect(answer, 202)["rejected"]

    async def publish(self):
        await asyncio.gather(self.shop.publish(), self.through_second_api.publish())
        self.published += 2

    async def settle(self):
        count = self.published
        await self.shop.stats_reach(
            published=count + OTHER_EVENTS, completed=count, dlq_inflow=count, depth=count
        )

    async def panel(self, title, target=0):
        return await self.prometheus.query(PANELS[title][target])


@pytest.fixture(scope="module")
async def scene(servers, tmp_path_factory):
    deployment = Deployment(servers, tmp_path_factory.mktemp("monitoring"), POMBO_METRICS_TOKEN=TOKEN)
    async with deployment, Receiver() as receiver, Receiver(answer=500) as broken:
        scene = Scene(deployment, receiver, broken)
        try:
            await scene.start()
            async with scene.through_second_api.http:
                await scene.publish()
                yield scene
        finally:
            await scene.prometheus.kill()


async def test_the_alert_rules_pass_their_tests():
    tests = ROOT / "deploy/prometheus/alerts.test.yml"
    result = await run("promtool", "test", "rules", tests)
    assert result.returncode == 0, result.stdout + result.stderr
    cases = [case for test in yaml.safe_load(tests.read_text())["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == {rule["alert"] for rule in RULES}


def test_the_manual_says_what_to_do_for_each_alert():
    listed = [manual.quoted(row[0])[0] for row in manual.table("monitoring.md", "Alerts")]
    assert listed == [rule["alert"] for rule in RULES]


async def test_a_subscriptions_counters_are_there_from_its_creation(scene):
    zeros = dict.fromkeys((scene.working, scene.failing, scene.idle), 0)
    for name in ("deliveries_completed_total", "delivery_retries_total", "dlq_inflow_total", "depth"):
        assert scene.at_creation.by(f"pombo_{name}", "subscription") == zeros
    assert scene.at_creation.by("pombo_events_published_total", "workspace") == {"shop": 0}


async def test_both_api_processes_report_the_exact_figures(scene):
    await scene.settle()
    count, ids = scene.published, (scene.working, scene.failing, scene.idle)
    for api in scene.apis:
        metrics = await scrape(api.url, TOKEN)
        assert metrics.by("pombo_events_published_total", "workspace") == {"shop": count + OTHER_EVENTS}
        for name, values in {
            "pombo_deliveries_completed_total": (count, 0, 0),
            "pombo_delivery_retries_total": (0, count, 0),
            "pombo_dlq_inflow_total": (0, count, 0),
            "pombo_dead_letters": (0, count, 0),
            "pombo_depth": (0, 0, count),
            "pombo_subscription_paused": (0, 0, 1),
        }.items():
            assert metrics.by(name, "subscription", workspace="shop") == dict(
                zip(ids, values, strict=True)
            ), name
        ages = metrics.by("pombo_oldest_pending_age_seconds", "subscription")
        assert ages[scene.idle] > 0 == ages[scene.working]
        assert metrics.by("pombo_subscription_info", "name", mode="webhook") == {"orders": 1, ODD_NAME: 1}
        assert metrics.by("pombo_subscription_info", "name", mode="pull") == {"": 1}


async def test_metrics_pass_promtool_and_match_the_manual(scene):
    await scene.settle()
    served = {}
    for role in (scene.apis[0], scene.gateway, scene.processor):
        metrics = await scrape(role.url, TOKEN)
        checked = await run("promtool", "check", "metrics", stdin=metrics.text.encode())
        assert checked.returncode == 0, checked.stderr
        types = dict(re.findall(r"^# TYPE (pombo_\w+) (\w+)", metrics.text, re.M))
        for sample in metrics.samples:
            name = sample.name.removesuffix("_count")
            if name in types and not name.endswith("_created"):
                served[name] = types[name], set(sample.labels)
    rows = manual.table("monitoring.md", "Shared state") + manual.table("monitoring.md", "Of each process")
    assert {manual.quoted(row[0])[0]: (row[1], set(manual.quoted(row[2]))) for row in rows} == served


async def test_no_label_comes_from_a_request(scene):
    for url in (scene.apis[0].url, scene.gateway.url):
        for method, path in (
            ("GET", "/stray"),
            ("PURGE", "/health"),
            ("POST", "/webhooks/stray"),
            ("GET", "/v1/workspaces/stray/subscriptions/stray"),
        ):
            assert (await scene.shop.http.request(method, url + path)).is_client_error
        assert not re.search("stray|PURGE", (await scrape(url, TOKEN)).text)


async def test_every_panel_has_data_and_every_rule_runs(scene, new_receiver):
    gone = await scene.shop.subscribe("order.*", url=(await new_receiver(answer=410)).url, breaker={})

    async def all_have_data():
        await scene.publish()
        for title, targets in PANELS.items():
            for target in range(len(targets)):
                values = [value for _, value in await scene.panel(title, target)]
                assert any(value >= 0 for value in values), f"{title} shows {values}"  # NaN is not
        return True

    await eventually(all_have_data, interval=0.25)
    assert [labels["title"] for labels, _ in await scene.panel("Paused by a breaker")] == [
        gone["subscription_id"]
    ]
    expect(await scene.shop.http.delete(scene.shop.path(gone)), 204)
    for rule in RULES:
        await scene.prometheus.query(rule["expr"])
        for name in re.findall(r"pombo_\w+", rule["expr"]):
            assert await scene.prometheus.query(name), f"{rule['alert']} reads {name}"


async def test_no_panel_counts_twice(scene):
    async def both_have_seen_traffic():
        await scene.publish()
        return len(await scene.prometheus.query("rate(pombo_events_published_total[1m]) > 0")) == 2

    async def both_have_seen_its_end():
        return [value for _, value in await scene.prometheus.query("pombo_depth > 0")] == [
            scene.published
        ] * 2

    await eventually(both_have_seen_traffic, interval=0.25)
    await scene.settle()
    await eventually(both_have_seen_its_end, interval=0.25)
    count = scene.published
    assert await scene.panel("Depth by workspace") == [({"workspace": "shop"}, count)]
    by_title = {labels["title"]: value for labels, value in await scene.panel("Depth by subscription")}
    assert by_title == {"orders": 0, ODD_NAME: 0, scene.idle: count}

    # At one instant, a panel of shared state must show what it would with just one of the processes.
    [(_, now)] = await scene.prometheus.query("vector(time())")
    shared = "|".join(manual.quoted(row[0])[0] for row in manual.table("monitoring.md", "Shared state"))
    for title, targets in PANELS.items():
        for expression in filter(re.compile(shared).search, targets):
            totals = []
            for instance in (".+", *(api.url.removeprefix("http://") for api in scene.apis)):
                only = re.sub(rf"({shared})\b(\{{(.*?)\}})?", rf'\1{{instance=~"{instance}",\3}}', expression)
                found = await scene.prometheus.query(only, time=now)
                totals.append({frozenset(labels.items()): value for labels, value in found})
            both, first, second = totals
            assert both == pytest.approx(
                {series: max(first[series], second[series]) for series in first}, rel=0.25
            ), title


async def test_with_the_processors_down_the_figures_stay_and_the_lag_grows(scene):
    """No later test may count on the figures of the scene, which this one changes."""
    await scene.settle()
    await scene.processor.stop()
    await scene.shop.publish("unstored")

    async def lags():
        for api in scene.apis:
            metrics = await scrape(api.url, TOKEN)
            assert metrics.by("pombo_depth", "subscription")[scene.idle] == scene.published
            assert metrics.by("pombo_stage_lag_seconds", "stage").get("store", 0) > 0.5
            assert metrics.by("pombo_stage_lag_seconds", "stage").get("providers") == 0
            assert metrics.by("pombo_workspace_lag_seconds", "workspace").get("shop", 0) > 0.5
        return True

    await eventually(lags, interval=0.25)


async def test_the_panels_show_trouble_and_count_the_customers_in_one_line(scene, new_receiver):
    if not scene.processor.running:
        await scene.processor.start()
    shop, down = scene.shop, await new_receiver(answer=503)
    for customer in ("ana", "bia"):
        await shop.subscribe("theirs", customer=customer, url=down.url)
    await shop.publish_all([{"type": "theirs", "data": 1, "customer": each} for each in ("ana", "bia") * 3])

    async def by_title(panel):
        return {labels["title"]: value for labels, value in await scene.panel(panel)}

    async def shown():
        assert await by_title("Failing subscriptions") == {ODD_NAME: 1, "customers": 2}
        assert (await by_title("Depth by subscription")).get("customers") == 6
        return True

    await eventually(shown, interval=0.25)


async def test_a_scrape_reads_no_more_when_the_backlog_is_large(tenant, db):
    async def backlog_rows_read():
        so_far = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'backlog'"
        async with db.transaction() as connection:
            before = await connection.fetchval(so_far)
            [row] = await connection.fetch(f"{_SELECT} WHERE h.workspace = $1", tenant.workspace)
            assert row["age"] > 0
            return await connection.fetchval(so_far) - before

    subscription = await tenant.subscribe(ordered=True)  # which gives each delivery a row of its own
    await tenant.publish_all([{"type": "order.paid", "data": n} for n in range(2000)])
    await tenant.stats_reach(depth=2000)
    assert await backlog_rows_read() <= 1
    await db.fetch("ANALYZE pombo.backlog", timeout_seconds=30)
    assert await backlog_rows_read() <= 1
    assert (await scrape(tenant.env["POMBO_URL"])).by("pombo_depth", "subscription")[
        subscription["subscription_id"]
    ] == 2000
