"""CEL filters through the API and the store."""

from tests.support.filters import ODD_VALUES
from tests.support.tenant import expect


async def test_a_refused_filter_changes_nothing(tenant):
    subscription = await tenant.subscribe(filter="event.data > 1")
    body = {"types": ["*"], "delivery": {"mode": "pull"}}

    for filter in ("amount > 1", "", 5):
        created = await tenant.http.post("/subscriptions", json={**body, "filter": filter})
        patched = await tenant.http.patch(tenant.path(subscription), json={"filter": filter})
        assert expect(created, 400)["error"]["code"] == "invalid_subscription"
        assert expect(patched, 400)["error"]["code"] == "invalid_subscription"

    assert expect(await tenant.http.get("/subscriptions"), 200)["subscriptions"] == [subscription]


async def test_the_store_routes_odd_data_through_the_deepest_filters(tenant):
    for deep in ("1" + "-1" * 510 + ">0", "event" + ".data" * 200, "[" * 25 + "event" + "]" * 25 + "==1"):
        await tenant.subscribe(filter=deep)
    subscription = await tenant.subscribe(filter="event.data.n == 1")
    events = [f'{{"type":"a","data":{{"odd":{odd},"n":{n}}}}}' for odd in ODD_VALUES for n in (0, 1)]

    answer = expect(await tenant.http.post("/events", content=f'{{"events":[{",".join(events)}]}}'), 202)

    await tenant.stats_reach(published=len(events), depth=len(ODD_VALUES))
    pulled = await tenant.http.post(f"{tenant.path(subscription)}/pull", json={"max": 100})
    assert [each["event_id"] in pulled.text for each in answer["accepted"]] == [False, True] * len(ODD_VALUES)
