"""The operator's `events_per_second`."""

import asyncio

import pytest

from pombo import PomboError
from pombo.accounts import keys
from pombo_api.auth.rate_limit import EventBudgets
from tests.support.tenant import Tenant, expect


@pytest.fixture
async def change(pombo, db, tenant):
    headers = {"authorization": f"Bearer {(await keys.create_operator(db, 0)).key}"}

    async def change(body, status=200, workspace=tenant.workspace):
        url = f"{pombo.url}/v1/admin/workspaces/{workspace}"
        return expect(await tenant.http.patch(url, json=body, headers=headers), status)

    return change


async def post(tenant, count, **fields):
    return await tenant.http.post("/events", json={"events": [{"type": "a", "data": 1, **fields}] * count})


def wait_seconds(budgets, per_second, now, events):
    try:
        budgets.spend("w", per_second, now, events)
    except PomboError as error:
        return error.retry_after_seconds
    return 0


def test_a_budget_holds_one_second_and_a_refusal_spends_nothing():
    budgets = EventBudgets()
    calls = [(0, 60), (0, 60), (0, 40), (0.5, 100), (1, 100), (3600, 100), (3600, 1)]
    assert [wait_seconds(budgets, 100, *call) for call in calls] == [0, 0.2, 0, 0.5, 0, 0, 0.01]


def test_a_call_larger_than_the_limit_passes_and_is_then_paid_for():
    budgets = EventBudgets()
    calls = [(0, 5), (0, 100), (0.5, 100), (0.5, 100), (5.5, 1), (10.5, 100)]
    assert [wait_seconds(budgets, 10, *call) for call in calls] == [0, 0.5, 0, 10, 4.1, 0]


async def test_past_the_limit_no_event_of_a_call_is_accepted_from_any_key(pombo, db, tenant, change, exits):
    second = await keys.create(db, {"workspace": tenant.workspace, "rate": 0})
    colleague, stranger = Tenant(pombo.url, tenant.workspace, second.key), await Tenant.create(pombo)
    for each in (colleague, stranger):
        exits.push_async_callback(each.http.aclose)
    assert (await change({}))["events_per_second"] is None
    assert (await change({"events_per_second": 1}))["events_per_second"] == 1
    assert (await change({}))["events_per_second"] == 1

    assert len(expect(await post(tenant, 100, type="Not A Type"), 202)["rejected"]) == 100
    expect(await post(tenant, 100), 202)
    refused = await post(colleague, 1, idempotency_key="once")
    expect(await post(stranger, 100), 202)

    assert expect(refused, 429)["error"]["code"] == "rate_limited"
    assert 60 < int(refused.headers["retry-after"]) <= 100
    assert (await change({"events_per_second": None}))["events_per_second"] is None
    [accepted] = expect(await post(colleague, 1, idempotency_key="once"), 202)["accepted"]
    assert accepted["duplicate"] is False
    await tenant.stats_reach(published=101)


async def test_a_call_fits_once_its_retry_after_has_passed(tenant, change):
    await change({"events_per_second": 60})
    while (response := await post(tenant, 100)).status_code == 202:
        pass

    await asyncio.sleep(int(response.headers["retry-after"]))

    expect(await post(tenant, 100), 202)


async def test_bad_changes_name_their_fault(change):
    for body in [
        *({"events_per_second": each} for each in (0, -1, 1.5, "1", True, 10**10)),
        {"disabled": True},
    ]:
        error = (await change(body, 400))["error"]
        assert error["code"] == "invalid_body" and next(iter(body)) in error["message"]
    for workspace in ("nobody", "a%00"):
        assert (await change({"events_per_second": 1}, 404, workspace))["error"]["code"] == "not_found"
