"""Pombo's own spans, at an OTLP receiver."""

import asyncio
import re

import pytest

from tests.support.prometheus import scrape
from tests.support.receiver import Reply, hang
from tests.support.stack import eventually
from tests.support.traces import Collector, new_traceparent, publish_traced

PRIVATE = "private_text"
LISTS_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}


def imported(role):
    return set(re.findall(r"^import time:.*\| +(opentelemetry\S*)$", role.log.read_text(), re.M))


@pytest.fixture(scope="module")
async def collector():
    async with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
async def pombo(deployment, collector):
    variables = collector.variables | LISTS_IMPORTS | {"OTEL_EXPORTER_OTLP_HEADERS": "x-key=a%20b"}
    await asyncio.gather(
        deployment.start("api", **variables),
        deployment.start("process", **variables, OTEL_SERVICE_NAME="workers"),
    )
    return deployment


async def test_accept_store_and_each_attempt_are_in_the_producers_trace(tenant, collector, new_receiver):
    slow = Reply(500, body=PRIVATE.encode(), delay_seconds=0.1)
    failing, pooled = await new_receiver(slow), await new_receiver()
    retry = {"initial_seconds": 0.1}
    hook = await tenant.subscribe(url=f"{failing.url}?{PRIVATE}", headers={"x-key": PRIVATE}, retry=retry)
    customers, inbox = await tenant.subscribe(url=pooled.url, customer=PRIVATE), await tenant.subscribe()
    trace, fields = new_traceparent(), dict.fromkeys(("data", "customer", "seat", "idempotency_key"), PRIVATE)

    [event_id] = await publish_traced(tenant, trace, **fields)
    await tenant.receive(inbox)

    spans = await collector.wait_for_children(trace, 6)
    assert {each.attributes["pombo.workspace"] for each in spans} == {tenant.workspace}
    attempts = [each for each in spans if each.name == "attempt"]
    others = [
        (each.name, each.service, each.attributes["pombo.events"]) for each in spans if each not in attempts
    ]
    assert sorted(others) == [("accept", "pombo", 1), ("store", "workers", 1)]
    names = "pombo.subscription_id", "pombo.attempt", "http.response.status_code", "error.type"
    assert {(*map(each.attributes.get, names), each.has_failed) for each in attempts} == {
        (hook["subscription_id"], 1, 500, "webhook_status_500", True),
        (hook["subscription_id"], 2, 200, None, False),
        (customers["subscription_id"], 1, 200, None, False),
        (inbox["subscription_id"], 1, None, None, False),
    }
    assert {each.attributes["pombo.event_id"] for each in attempts} == {event_id}
    assert [each.seconds >= 0.09 for each in attempts if each.has_failed] == [True]
    assert {each.headers["traceparent"] for each in failing.requests + pooled.requests} == {trace}
    for request in collector.requests:
        assert (request.target, request.headers["x-key"]) == ("/v1/traces", "a b")
        assert not any(each.encode() in request.body for each in (PRIVATE, tenant.key, "whsec_"))


async def test_only_a_sampled_call_has_spans_and_a_refused_one_has_its_code(tenant, collector):
    await publish_traced(tenant, new_traceparent("00"))
    await tenant.publish()
    await tenant.http.post("/events", content=b"{", headers={"traceparent": (refused := new_traceparent())})
    await publish_traced(tenant, last := new_traceparent())

    await collector.wait_for_children(last, 2)
    [span] = collector.children(refused)
    assert (span.name, span.has_failed, span.attributes["error.type"]) == ("accept", True, "invalid_body")
    assert sum(each.attributes["pombo.workspace"] == tenant.workspace for each in collector.spans) == 3


async def test_a_flood_loses_spans_but_no_header_and_leaves_others_theirs(
    pombo, new_tenant, collector, receiver
):
    heavy, quiet, flood = await new_tenant(), await new_tenant(), new_traceparent()
    inbox = await heavy.subscribe()
    await quiet.subscribe(url=receiver.url)
    for _ in range(30):
        await publish_traced(heavy, flood, 100)
    assert {each["traceparent"] for each in await heavy.receive(inbox, 3000)} == {flood}

    await publish_traced(quiet, trace := new_traceparent())

    assert {each.name for each in await collector.wait_for_children(trace, 3)} == {
        "accept",
        "store",
        "attempt",
    }
    [skipped] = [
        each.value for each in (await scrape(pombo.url)).samples if each.name == "pombo_spans_skipped_total"
    ]
    made = sum(each.service == "pombo" for each in collector.children(flood))
    assert skipped > 0 and made + skipped == 3030


async def test_events_flow_while_the_receiver_hangs(pombo, tenant, collector, receiver):
    """The last to use the module's receiver."""
    await tenant.subscribe(url=receiver.url)
    collector.answer = hang
    await publish_traced(tenant, new_traceparent())
    await eventually(lambda: collector.in_flight == 2)
    await publish_traced(tenant, new_traceparent(), 10)
    await tenant.stats_reach(completed=11)
    assert all("opentelemetry.sdk.trace" in imported(role) for role in pombo.roles)


async def test_without_the_variables_the_sdk_is_not_imported(new_deployment, receiver):
    deployment = await new_deployment(**LISTS_IMPORTS)
    api, processor = await deployment.start_all("api", "process")
    tenant = await deployment.new_tenant()
    await tenant.subscribe(url=receiver.url)
    await publish_traced(tenant, new_traceparent())
    await tenant.stats_reach(completed=1)
    assert "import time:" in processor.log.read_text() and not imported(processor)
    # FastAPI imports OpenTelemetry's interface, whatever is set.
    assert not [each for each in imported(api) if re.match(r"opentelemetry\.(sdk|exporter|proto)", each)]
