"""Schemas, with no server: which are admitted, what a change breaks, and the sandbox that they run in."""

import copy
import json

import jsonschema_rs
import psutil
import pytest

from pombo.catalog.sandbox import jobs, runner
from pombo.errors import PomboError
from tests.support.schemas import COSTLY, ENDLESS, ORDER, TREE, doubling

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def text(value):
    return json.dumps(value).encode()


def fields(*required, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("object", "must be a JSON Schema"),
        ({"properties": {"a": {"type": "strng"}}}, "schema/properties/a/type"),
        ({"required": "a"}, "schema/required"),
        ({"$ref": "other.json"}, "nothing is fetched"),
        ({"$ref": "#/x", "x": {"$ref": "other.json#/a"}}, "nothing is fetched"),
        ({"$ref": "#/$defs/missing"}, "leads to no schema"),
        ({"$schema": "urn:mine"}, "$schema must name"),
        ({"$ref": "#"}, "circle"),
        ({"$defs": {"a": {"not": {"$ref": "#/$defs/b"}}, "b": {"anyOf": [{"$ref": "#/$defs/a"}]}}}, "circle"),
        (doubling("allOf", 25, TEXT), "more than 10000 schemas"),
        ({"$dynamicRef": "#a"}, "use $ref"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"$id": "urn:a"}}}, "only at its top"),
        *(({"pattern": each}, "linear time") for each in ("(?=a)b", r"(a)\1", "((a{999}){999}){999}")),
        ({"patternProperties": {"(?!a)": {}}}, "linear time"),
    ],
)
def test_a_schema_is_refused_with_its_cause(schema, cause):
    with pytest.raises(PomboError) as refusal:
        jobs.admit(text(schema), [])
    assert refusal.value.code == "invalid_schema" and cause in refusal.value.message


def test_only_what_has_a_small_bound_is_judged_on_the_loop():
    assert jobs.admit(text(ORDER), [])[2] > 1000
    assert jobs.admit(text(TREE), [])[2] == 0
    for name, (schema, data) in COSTLY.items():
        assert jobs.admit(text(schema), [])[2] < len(text(data)) / 10, name


@pytest.mark.parametrize(
    ("schema", "data", "message"),
    [
        (ORDER, b'{"order":7}', 'data: "total" is a required property'),
        (
            ORDER,
            b'{"order":7,"total":1,"lines":[{"sku":"A"},{"sku":"secret"}]}',
            "data/lines/1/sku: the value does not match",
        ),
        (
            {"anyOf": [{"type": "null"}, fields(a=TEXT)]},
            b'{"a":["secret"]}',
            'data/a: the value is not of type "string"',
        ),
        ({"additionalProperties": TEXT}, b'{"a/\\u0000":1}', "data/a~1\ufffd: "),
        ({"maximum": 5}, b"1e999", "data: the value is greater"),
        (WHOLE, b"9" * 5000, None),
        ({"type": "string", "maxLength": 1}, b'"\\ud800"', None),
        ({"multipleOf": 0.01}, b"19.99", None),
        ({"format": "email"}, b'"secret"', None),
    ],
    ids=range(9),
)
def test_a_misfit_is_named_by_its_place_and_never_quoted(schema, data, message):
    found = jobs.judge(text(schema), data)
    assert found is None if message is None else found.startswith(message) and "secret" not in found


def changed(*path, to):
    schema = node = copy.deepcopy(ORDER)
    for step in path[:-1]:
        node = node[step]
    node[path[-1]] = to
    return schema


CARD, CASH = fields("kind", "last4", kind={"const": "card"}), fields("kind", kind={"const": "cash"})


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        (ORDER, changed("properties", "coupon", to=TEXT), None),
        (ORDER, changed("required", to=["order", "total", "coupon"]), None),
        (ORDER, changed("properties", "order", "minimum", to=5), None),
        (ORDER, changed("properties", "lines", "items", to=ORDER["$defs"]["line"]), None),
        (ORDER, changed("properties", "note", to={"anyOf": [{"type": "null"}, TEXT]}), None),
        (ORDER, {"allOf": [ORDER, fields(more=TEXT)], "$defs": ORDER["$defs"]}, None),
        (fields(a=TEXT, b=fields("c")), fields(), None),
        (fields(a={}), fields(a=TEXT), None),
        (fields(a={"enum": ["x"]}), fields(a=TEXT), None),
        (TREE, TREE | {"title": "tree"}, None),
        ({"oneOf": [CARD, CASH]}, {"oneOf": [CASH, CARD]}, None),
        ({"oneOf": [CARD, CASH]}, CASH, None),
        (ORDER, changed("required", to=["order"]), "data/total is no longer required"),
        (ORDER, changed("properties", "order", to=TEXT), "data/order changes from integer to string"),
        (ORDER, changed("properties", "order", "type", to="number"), "from integer to number"),
        (ORDER, changed("properties", "total", "type", to=["number", "null"]), "to null or number"),
        (ORDER, changed("$defs", "line", "required", to=[]), "data/lines/*/sku is no longer required"),
        (ORDER, changed("$defs", "line", "properties", "count", to=TEXT), "data/lines/*/count changes"),
        (
            ORDER,
            changed("properties", "lines", to={"type": "array"}),
            "data/lines/* changes from object to any",
        ),
        (ORDER, True, "data/order is no longer required"),
        (fields("a", a=TEXT), fields("a"), "data/a changes from string to any type"),
        ({"anyOf": [fields("a"), {"type": "null"}]}, {"anyOf": [fields(), {"type": "null"}]}, "data/a is no"),
        ({"oneOf": [CARD, CASH]}, {"oneOf": [CARD | {"required": ["kind"]}, CASH]}, "data/last4 is no"),
        ({"additionalProperties": TEXT}, {"additionalProperties": WHOLE}, "data/* changes"),
        ({"$schema": DRAFT_7, "items": [TEXT]}, {"prefixItems": [WHOLE]}, "data/0 changes"),
        (TREE, json.loads(json.dumps(TREE).replace("integer", "string")), "data/size changes"),
    ],
)
def test_a_change_breaks_readers_if_it_drops_a_required_field_or_changes_a_type(old, new, broken):
    breaks = jobs.compare(text(old), text(new))
    assert breaks == [] if broken is None else broken in "; ".join(breaks)


@pytest.mark.parametrize("draft_7", [False, True])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (TREE, {"children": [{"size": 1}]}, {"children": [{"size": "x"}]}),
        (
            {"$schema": DRAFT_7, "items": [TEXT, {"$ref": "#/items/0"}], "additionalItems": False},
            ["a", "b"],
            ["a", 1],
        ),
        ({"prefixItems": [TEXT], "items": WHOLE}, ["a", 1], ["a", "b"]),
        ({"$ref": "#a", "minLength": 2, "$defs": {"x": {"$anchor": "a", **TEXT}}}, "ab", "a"),
        ({"properties": {"$ref": {"const": {"$ref": "#"}}, "id": TEXT}}, {"$ref": {"$ref": "#"}}, {"id": 1}),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        ({"$schema": DRAFT_7.replace("7", "4"), "minimum": 1, "exclusiveMinimum": True}, 2, 1),
    ],
)
def test_an_exported_schema_means_the_same(schema, good, bad, draft_7):
    named = {name: json.loads(each) for name, each in jobs.embed(text(schema), "a.b", draft_7).items()}
    dialect = jsonschema_rs.Draft7Validator if draft_7 else jsonschema_rs.Draft202012Validator
    embedded = dialect({"$ref": "#/components/schemas/a.b", "components": {"schemas": named}}, offline=True)
    assert [jobs.judge(text(schema), text(each)) is None for each in (good, bad)] == [True, False]
    assert [embedded.is_valid(each) for each in (good, bad)] == [True, False]


async def test_the_sandbox_ends_what_overruns_and_answers_for_the_rest():
    endless = [(text(schema), text(data)) for schema, data in ENDLESS.values()]
    good, bad = (text(TREE), b"{}"), (text(TREE), b"1")
    results = [
        each async for each in runner.judge("heavy", [good, endless[0], bad, endless[1], *[good] * 500])
    ]
    misfit = 'data: the value is not of type "object"'
    assert results == [None, runner.OVERRAN, misfit, runner.OVERRAN, *[None] * 500]
    assert "heavy" in runner._costly


async def test_a_sandbox_that_was_killed_starts_again():
    calls = [(text(TREE), b"{}")]
    assert [each async for each in runner.judge("quiet", calls)] == [None]
    [fork] = psutil.Process(runner._QUICK._process.pid).children()
    fork.kill()
    runner._QUICK._process.wait(10)
    assert [each async for each in runner.judge("quiet", calls)] == [None]
    assert "quiet" not in runner._costly
