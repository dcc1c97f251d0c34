"""The routes of sources."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from pombo.sources import counts
from tests.support.tenant import expect

STRIPE = {"name": "pay", "kind": "stripe", "secret": "whsec_first"}


async def test_a_source_is_created_read_changed_and_deleted(tenant, new_tenant):
    made = expect(await tenant.http.post("/sources", json=STRIPE | {"customer": "acme"}), 201)
    assert (made["name"], made["kind"], made["type_prefix"]) == ("pay", "stripe", "stripe")
    assert (made["accepted"], made["duplicate"], made["refused"], made["last_refusal"]) == (0, 0, 0, None)
    made.pop("warnings", None)
    assert expect(await tenant.http.get("/sources"), 200) == {"sources": [made]}
    assert expect(await tenant.http.post("/sources", json=STRIPE), 409)["error"]["code"] == "source_exists"

    other = await new_tenant()
    for method in ("GET", "PATCH", "DELETE"):
        assert (
            expect(await other.http.request(method, "/sources/pay"), 404)["error"]["code"]
            == "source_not_found"
        )

    patch = {"type_prefix": "billing.eu", "customer": None, "secret": "sk_live_1"}
    changed = await tenant.http.patch("/sources/pay", json=patch)
    assert "whsec_first" not in changed.text and "sk_live_1" not in changed.text
    changed = expect(changed, 200)
    assert (changed["url"], changed["type_prefix"], changed["customer"]) == (made["url"], "billing.eu", None)
    assert [each["code"] for each in changed["warnings"]] == ["suspicious_secret"]
    assert changed["previous_secret_until"] > changed["created_at"]

    expect(await tenant.http.delete("/sources/pay"), 204)
    expect(await tenant.http.get("/sources/pay"), 404)
    expect(await tenant.http.get("/sources/%00"), 404)
    assert expect(await tenant.http.post("/sources", json=STRIPE), 201)["url"] != made["url"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"name": "Pay"}, "name"),
        ({"kind": "paypal"}, "kind"),
        ({"secret": None}, "secret"),
        ({"secret": "a\n"}, "secret"),
        ({"type_prefix": "a..b"}, "type_prefix"),
        ({"kind": "standard", "secret": "whsec_not base64"}, "base64"),
        ({"kind": "standard", "secret": "whsec_"}, "base64"),
        ({"kind": "kafka"}, "secret"),
        ({"verifier": {"header": "X"}}, "hmac"),
        ({"kind": "hmac"}, "verifier"),
        ({"kind": "hmac", "verifier": {"header": "X", "signed": "constant"}}, "{body}"),
        ({"kind": "hmac", "verifier": {"header": "X", "signed": "{body}{url}"}}, "signed"),
        ({"kind": "hmac", "verifier": {"header": "X", "time": "header.T"}}, "{time}"),
        ({"kind": "hmac", "verifier": {"header": "X", "id": "event_id"}}, "body.PATH"),
    ],
)
async def test_a_bad_source_is_refused_with_its_cause(tenant, fields, named):
    error = expect(await tenant.http.post("/sources", json=STRIPE | fields), 400)["error"]
    assert error["code"] == "invalid_body" and named in error["message"]


async def test_a_workspace_has_a_hundred_sources_however_they_race(tenant):
    async def create(first):
        bodies = (STRIPE | {"name": f"s{number}"} for number in range(first, 104, 8))
        return [await tenant.http.post("/sources", json=body) for body in bodies]

    answers = [answer for some in await asyncio.gather(*map(create, range(8))) for answer in some]
    refusals = [each.json()["error"]["code"] for each in answers if each.status_code != 201]
    assert refusals == ["too_many_sources"] * 4


async def test_the_newest_refusal_is_shown_in_whatever_order_they_are_counted(tenant, db):
    expect(await tenant.http.post("/sources", json=STRIPE), 201)
    id = await db.value("SELECT id FROM pombo.sources WHERE workspace = $1", tenant.workspace)
    now = datetime.now(UTC)
    async with db.connection() as connection:
        await counts.add(connection, id, refused=2, last=counts.Refused(now, "invalid_type", "why", 0, 7))
        await counts.add(connection, id, refused=1, last=counts.Refused(now - timedelta(1), "older", ""))
        await counts.add(connection, id, accepted=5, duplicate=4)
    source = expect(await tenant.http.get("/sources/pay"), 200)
    assert (source["accepted"], source["duplicate"], source["refused"]) == (5, 4, 3)
    del source["last_refusal"]["at"]
    assert source["last_refusal"] == {"cause": "invalid_type", "message": "why", "partition": 0, "offset": 7}
