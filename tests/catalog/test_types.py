"""Declaring, reading and exporting types, as a user does."""

import asyncio
import json

import jsonschema_rs
import openapi_spec_validator

from pombo.catalog import declarations
from tests.support.manual import examples
from tests.support.schemas import AN_ORDER, ORDER, declare, exports, nested
from tests.support.stack import clean_env, run
from tests.support.streams import error_of
from tests.support.tenant import expect


async def get(caller, path, **query):
    return expect(await caller.http.get(path, params=query), 200)


async def test_the_manual_works_as_it_is_written(tenant):
    ran = await run("sh", "-ec", "".join(examples("types.md", language="sh")), env=clean_env(**tenant.env))
    declared, misfit, settings, misspelt, openapi, asyncapi = map(json.loads, ran.stdout.splitlines())
    assert (declared["version"], settings["unknown_types"]) == (1, "reject")
    assert [misfit] == list(map(json.loads, examples("types.md", language="json")))
    assert misspelt["rejected"][0]["code"] == "unknown_type"
    assert list(openapi["webhooks"]) == list(asyncapi["channels"]) == ["order.paid"]


async def test_only_a_changed_schema_is_a_version_and_a_breaking_one_needs_force(tenant):
    first = await declare(tenant, schema=ORDER, description="Pagó", examples=[AN_ORDER])
    assert (first["version"], first["validation"], first["deprecated"]) == (1, "warn", False)
    assert (first["description"], first["examples"]) == ("Pagó", [AN_ORDER])
    same = await declare(tenant, schema=dict(reversed(ORDER.items())), deprecated=True)
    assert (same["version"], same["deprecated"], same["examples"]) == (1, True, [])
    wider, looser = ORDER | {"required": ["order", "total", "more"]}, ORDER | {"required": []}
    assert (await declare(tenant, schema=wider))["version"] == 2
    for body in ({"schema": looser}, {}):
        refusal = await tenant.http.put("/types/order.paid", json=body)
        assert error_of(refusal) == (409, "incompatible_schema") and "data/total" in refusal.text
    await declare(tenant, schema=looser, force=True)
    expect(await tenant.http.put("/types/order.paid?force=true", json={}), 200)
    versions = (await get(tenant, "/types/order.paid"))["versions"]
    assert [(each["version"], each["schema"]) for each in versions] == list(
        enumerate([ORDER, wider, looser, None], 1)
    )
    expect(await tenant.http.delete("/types/order.paid"), 204)
    for method in ("GET", "DELETE"):
        assert error_of(await tenant.http.request(method, "/types/order.paid")) == (404, "type_not_found")
    assert (await declare(tenant, schema=looser))["version"] == 1


async def test_changes_at_once_are_each_compared_with_the_one_before(tenant):
    answers = await asyncio.gather(*(declare(tenant, schema={"title": str(n)}) for n in range(8)))
    assert sorted(each["version"] for each in answers) == list(range(1, 9))
    rivals = [tenant.http.put("/types/order.paid", json={"schema": {"required": [name]}}) for name in "abcd"]
    assert sorted(each.status_code for each in await asyncio.gather(*rivals)) == [200, 409, 409, 409]


async def test_bad_input_names_its_cause_and_declares_nothing(tenant, receiver):
    patterns = {"properties": {str(n): {"pattern": rf"\p{{L}}{{60}}{n}"} for n in range(1500)}}
    for code, cause, body in [
        ("invalid_body", "validation", {"validation": "strict"}),
        ("invalid_body", "shema", {"shema": {}}),
        ("invalid_body", "description", {"description": "a\0"}),
        ("invalid_body", "examples", {"examples": [1] * 11}),
        ("invalid_body", "examples", {"examples": ["x" * 40_000]}),
        ("invalid_body", "examples", {"examples": [nested(65)]}),
        ("invalid_body", "bytes", {"schema": {"title": "x" * 600_000}}),
        ("invalid_schema", "65536", {"schema": {"title": "x" * 70_000}}),
        ("invalid_schema", "64 deep", {"schema": {"const": nested(64)}}),
        ("invalid_body", "surrogate", {"schema": {"title": "\ud800"}}),
        ("invalid_schema", "simplify", {"schema": patterns}),
        (
            "invalid_schema",
            "examples/1/order",
            {"schema": ORDER, "examples": [AN_ORDER, AN_ORDER | {"order": 0}]},
        ),
        *(("invalid_schema", "$", {"schema": {keyword: receiver.url}}) for keyword in ("$ref", "$schema")),
    ]:
        response = await tenant.http.put("/types/a", content=json.dumps(body))
        assert error_of(response) == (400, code) and cause in response.text, response.text
    for name in ("Order", "a..b", "a.*", "a%00", "a" * 129):
        assert error_of(await tenant.http.put(f"/types/{name}", json={})) == (400, "invalid_id")
    assert (await get(tenant, "/types"))["types"] == [] == receiver.requests


async def test_types_bytes_and_versions_are_bounded(tenant, db):
    async def fill(sql, *arguments):
        await db.fetch(sql, tenant.workspace, *arguments)

    for number in range(declarations.MAX_VERSIONS + 1):
        await declare(tenant, "a", schema={"title": str(number)})
    assert [each["version"] for each in (await get(tenant, "/types/a"))["versions"]] == list(range(2, 52))
    await fill(
        "UPDATE pombo.declared_types SET size_bytes = $2 WHERE workspace = $1", declarations.MAX_CATALOG_BYTES
    )
    assert error_of(await tenant.http.put("/types/b", json={})) == (409, "too_many_types")
    await declare(tenant, "a")
    await fill(
        """INSERT INTO pombo.declared_types (workspace, type, version, quick_bytes, examples, deprecated, validation, size_bytes)
           SELECT $1, n, 1, 0, '[]', false, 'off', 2 FROM generate_series(2, $2) n""",
        declarations.MAX_TYPES,
    )
    assert error_of(await tenant.http.put("/types/b", json={})) == (409, "too_many_types")
    await declare(tenant, "a", deprecated=True)


async def test_the_list_has_published_types_too_but_not_for_a_customer(tenant, new_customer, new_tenant):
    for type in ("b", "d"):
        await declare(tenant, type, schema={"type": "string"})
    await tenant.publish_all([{"type": each, "data": 1} for each in "abc"])
    await tenant.stats_reach(published=3)

    async def listed(caller, **query):
        page = await get(caller, "/types", limit=1, **query)
        rest = await listed(caller, **query | {"cursor": page["next_cursor"]}) if page["next_cursor"] else ""
        return (
            "".join(each["type"].upper() if each["declared"] else each["type"] for each in page["types"])
            + rest
        )

    assert [await listed(tenant, **each) for each in ({}, {"declared": True}, {"declared": False})] == [
        "aBcD",
        "BD",
        "ac",
    ]
    assert (await get(tenant, "/types/a"))["versions"] == []
    assert await listed(await new_tenant()) == ""
    acme = await new_customer(tenant, "acme")
    assert (await listed(acme), await listed(acme, declared=False)) == ("BD", "")
    assert error_of(await acme.http.get("/types/a")) == (404, "type_not_found")
    assert "violation" not in (await acme.http.get("/types/b")).text + (await acme.http.get("/types")).text


async def test_a_pattern_that_matches_no_known_type_gets_a_warning(tenant, new_customer):
    def warned(subscription):
        assert {each["code"] for each in subscription.get("warnings", [])} <= {"no_matching_type"}
        return [each["message"].split()[0] for each in subscription.get("warnings", [])]

    assert warned(await tenant.subscribe("ordr.*")) == []
    await declare(tenant)
    await tenant.publish("user.created")
    await tenant.stats_reach(published=1)
    patterns = [
        "*",
        "order.*",
        "order.paid",
        "user.*",
        "pombo.delivery.dead",
        "ordr.*",
        "order",
        "order.paid.*",
    ]
    subscription = await tenant.subscribe(*patterns)
    assert warned(subscription) == patterns[5:]
    for patch, expected in (({"types": ["user.made"]}, ["user.made"]), ({"name": "x"}, [])):
        assert warned(expect(await tenant.http.patch(tenant.path(subscription), json=patch), 200)) == expected
    assert warned(await (await new_customer(tenant, "acme")).subscribe("order.*", "user.*")) == ["user.*"]


async def test_a_test_request_carries_the_types_first_example(tenant, receiver):
    await declare(tenant, schema=ORDER, examples=[AN_ORDER, AN_ORDER | {"order": 8}])
    await declare(tenant, "empty", examples=[None])
    hook = await tenant.subscribe(url=receiver.url)
    for body in (
        {"type": "order.paid"},
        {"type": "order.paid", "data": 1},
        {"type": "empty"},
        {"type": "other"},
    ):
        expect(await tenant.http.post(tenant.path(hook) + "/test", json=body), 200)
    assert [each.json()["data"] for each in receiver.requests] == [AN_ORDER, 1, None, {"test": True}]


async def test_the_openapi_export_is_valid_and_describes_what_a_webhook_gets(tenant, receiver):
    empty, full = await exports(tenant, "openapi")
    for document in (empty, full):
        openapi_spec_validator.validate(document, cls=openapi_spec_validator.OpenAPIV31SpecValidator)
    assert list(full["webhooks"]) == ["bare", "old_-.7", "order.paid", "pair", "tree"]
    await tenant.subscribe(url=receiver.url)
    for count, data in enumerate((AN_ORDER, AN_ORDER | {"lines": [{}]}), 1):
        await tenant.publish(data=data, seat="s", customer="acme")
        requests = await receiver.wait_for(count)
    content = full["webhooks"]["order.paid"]["post"]["requestBody"]["content"]["application/json"]
    fits = jsonschema_rs.validator_for(
        content["schema"] | {"components": full["components"]}, offline=True
    ).is_valid
    assert [fits(each.json()) for each in requests] == [True, False]
    assert fits(content["examples"]["example-1"]["value"])
    assert set(full["components"]["parameters"]) <= set(requests[0].headers)
    assert error_of(await tenant.http.get("/catalog?format=yaml")) == (400, "invalid_query")
