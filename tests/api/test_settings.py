"""A workspace's settings."""

import asyncio

from pombo.accounts import keys
from tests.support.streams import error_of
from tests.support.tenant import expect

NO_PORTAL = {"name": None, "color": None, "frame_origins": []}
DEFAULTS = {"notices": False, "unknown_types": "accept", "event_retention_days": None, "portal": NO_PORTAL}


async def patched(tenant, **patch):
    answer = expect(await tenant.http.patch("/settings", json=patch), 200)
    assert expect(await tenant.http.get("/settings"), 200) == answer
    return answer


async def test_a_patch_merges_and_null_restores_a_default(tenant):
    assert expect(await tenant.http.get("/settings"), 200) == DEFAULTS
    assert await patched(tenant, **DEFAULTS) == DEFAULTS
    origins = ["https://App.Example:443/", "https://app.example", "http://localhost:3000"]
    patches = [
        {"notices": True},
        {"portal": {"name": "Ação <b>"}},
        {"portal": {"color": "#0Af"}},
        {"portal": {"frame_origins": origins}},
    ]
    await asyncio.gather(*(tenant.http.patch("/settings", json=each) for each in patches))
    portal = {"name": "Ação <b>", "color": "#0Af", "frame_origins": origins[1:]}
    assert await patched(tenant) == DEFAULTS | {"notices": True, "portal": portal}
    assert await patched(tenant, portal={"color": None}, notices=None) == DEFAULTS | {
        "portal": portal | {"color": None}
    }
    assert await patched(tenant, portal=None) == DEFAULTS


async def test_a_bad_patch_names_its_field_and_changes_nothing(tenant, db):
    for field, patch in [
        ("notices", {"notices": "yes"}),
        ("notice", {"notice": None}),
        ("unknown_types", {"unknown_types": "refuse"}),
        *(("event_retention_days", {"event_retention_days": each}) for each in (0, "7", True, 1e9)),
        ("name", {"portal": {"name": "a\0"}}),
        ("color", {"portal": {"color": "red;}"}}),
        ("logo", {"portal": {"logo": "x"}}),
        *(
            ("frame_origins", {"portal": {"frame_origins": [each]}})
            for each in ("*", "https://a.example; script-src *")
        ),
    ]:
        response = await tenant.http.patch("/settings", json={"notices": True} | patch)
        assert error_of(response) == (400, "invalid_body") and field in response.text
    usual = {"authorization": f"Bearer {(await keys.create(db, {'workspace': tenant.workspace})).key}"}
    refusal = await tenant.http.patch("/settings", json={"event_retention_days": 7}, headers=usual)
    assert error_of(refusal) == (403, "forbidden") and "event.erase" in refusal.text
    assert (
        expect(await tenant.http.patch("/settings", json={"event_retention_days": None}, headers=usual), 200)
        == DEFAULTS
    )
