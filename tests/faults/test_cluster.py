"""The harness's short run, and what goes on while Kafka or Postgres is away."""

import asyncio
import contextlib
import signal

import httpx
import psutil
import pytest

from pombo.accounts import workspaces
from tests.faults.consumers import DOOMED, WITH_OUTAGES
from tests.faults.run import Plan, run
from tests.support.stack import eventually
from tests.support.tenant import expect

SHORT_RUN = (
    "kill-processor",
    "restart-processor",
    "kill-leader",
    "crash-postgres",
    "freeze-api",
    "kill-relay",
    "garbage",
)
LARGE_CALL = {"events": [{"type": "large", "data": "x" * 16_000}] * 100}  # 1.6 MB


async def health(role):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as http:
        response = await http.get(f"{role.url}/health")
    return response.status_code, {part for part, state in response.json().items() if state == "down"}


@pytest.fixture
async def cluster(started_cluster):
    async def is_well():
        return all([await health(role) == (200, set()) for role in started_cluster.all_roles])

    await eventually(is_well, 60)
    return started_cluster


def memory_mb(role):
    return psutil.Process(role.pid).memory_info().rss >> 20


async def test_a_short_run_keeps_every_promise(cluster):
    # This seed deals the restart alone, so that it must repeat nothing.
    plan = Plan(
        seed=9, names=SHORT_RUN, faults=len(SHORT_RUN), events=20_000, events_per_second=300, overlap=0.8
    )
    figures, violations = await run(cluster, plan)
    assert violations[:20] == []
    assert figures["faults"] == len(SHORT_RUN)
    assert figures["overlapping_faults"] and "restart-processor" in figures["recovery_max_seconds_by_fault"]
    assert figures["stored"] >= figures["accepted"] >= 20_000
    assert figures["accepted_by_way"].keys() == {"api", "provider", "source", "kafka", "relay"}
    assert figures["refused_records"]
    assert len(figures["delivered"]) == 13 and figures["dead_letters"] and figures["set_aside"]
    assert figures["began_failing"].keys() >= {DOOMED, *WITH_OUTAGES}


async def test_without_postgres_events_without_a_key_are_accepted_and_wait_in_kafka(cluster):
    tenant = await cluster.deployment.new_tenant()
    await tenant.publish()
    await tenant.stats_reach(published=1)
    limited = await cluster.deployment.new_tenant()
    await workspaces.change(await cluster.deployment.db(), limited.workspace, {"events_per_second": 1})
    await limited.stats()
    restarted = cluster.roles["api"][1]  # it has never been sent this key
    await restarted.stop()
    await restarted.start()
    before = {role: memory_mb(role) for role in cluster.all_roles}
    server = psutil.Process(cluster.postgres.pid)
    server.suspend()
    for backend in (backends := server.children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            backend.suspend()
    try:
        keyed = {"event": {"type": "order.paid", "data": 1, "idempotency_key": "once"}}
        elsewhere = f"{restarted.url}/v1/workspaces/{tenant.workspace}/events"
        accepted, refusal, state, *_ = await asyncio.gather(
            tenant.http.post(elsewhere, json={"event": {"type": "order.paid", "data": 1}}),
            tenant.http.post("/events", json=keyed),
            health(cluster.roles["api"][0]),
            tenant.publish_all(LARGE_CALL["events"] * 80),
        )
        hundred = {"events": [{"type": "order.paid", "data": 1}] * 100}
        assert [(await limited.http.post("/events", json=hundred)).status_code for _ in range(2)] == [
            202,
            429,
        ]
        growth_mb = max(memory_mb(role) - before[role] for role in cluster.all_roles)
    finally:
        for process in (*backends, server):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
    expect(accepted, 202)
    assert expect(refusal, 503)["error"]["code"] == "service_unavailable"
    assert state == (503, {"postgres"})
    assert growth_mb < 90, "128 MB were published"
    await eventually(lambda: is_stored(cluster, tenant, 8002), 60, interval=0.5)


async def is_stored(cluster, tenant, count):
    [(stored,)] = await cluster.sql(
        f"SELECT count(*) FROM pombo.events WHERE account_id = '{tenant.workspace}'"
    )
    return stored == count


async def test_without_kafka_publishing_is_refused_and_deliveries_go_on(cluster, new_receiver):
    tenant, receiver = await cluster.deployment.new_tenant(), await new_receiver(answer=500)
    inbox = await tenant.subscribe("order.*")
    retry = {"initial_seconds": 0.1, "max_seconds": 0.5, "max_attempts": 100}
    await tenant.subscribe("order.*", url=receiver.url, retry=retry)
    event_id = await tenant.publish()
    await receiver.wait_for(1)
    for broker in cluster.brokers:
        broker.send_signal(signal.SIGSTOP)
    try:
        calls = (tenant.http.post("/events", json=LARGE_CALL) for _ in range(60))
        probes = (health(cluster.roles[name][0]) for name in ("api", "gateway", "process"))
        refusals, states = await asyncio.gather(asyncio.gather(*calls), asyncio.gather(*probes))
        messages = {expect(refusal, 503)["error"]["message"] for refusal in refusals}
        assert all("retry-after" in refusal.headers for refusal in refusals)
        assert any("too much is waiting" in message for message in messages), "96 MB were offered"
        assert states == [(503, {"kafka"})] * 3

        receiver.answer = 200
        pulled = await tenant.receive(inbox)
        assert [message["event_id"] for message in pulled] == [event_id]
        assert await tenant.ack(inbox, pulled) == 1
        await tenant.stats_reach(completed=2, depth=0, intake_lag_seconds=None)
    finally:
        for broker in cluster.brokers:
            broker.send_signal(signal.SIGCONT)
