"""Schemas for the tests and the benchmarks of types: a usual one, and the costliest that we know."""

import random

from tests.support.tenant import expect

ORDER = {
    "type": "object",
    "required": ["order", "total"],
    "properties": {
        "order": {"type": "integer", "minimum": 1},
        "total": {"type": "number"},
        "note": {"type": ["string", "null"]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
    },
    "$defs": {
        "line": {
            "type": "object",
            "required": ["sku"],
            "properties": {
                "sku": {"type": "string", "pattern": "^[A-Z0-9-]+$"},
                "count": {"type": "integer"},
            },
        }
    },
}
AN_ORDER = {"order": 7, "total": 19.9, "lines": [{"sku": "A-1", "count": 2}]}

# It refers to itself, so it is always judged in the sandbox.
TREE = {
    "type": "object",
    "properties": {"size": {"type": "integer"}, "children": {"type": "array", "items": {"$ref": "#"}}},
}


def nested(depth, innermost=1):
    for _ in range(depth):
        innermost = [innermost]
    return innermost


def doubling(keyword, levels, last):
    """Each level applies the next twice."""
    definitions = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(levels): last}}


_NOISE = "".join(random.Random(1).choices("ab", k=16_000))
_FORKS = {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "minItems": n} for n in range(4)]}

# By name, a schema that may be declared and data that fits the tier `basic`. The first two would never end.
ENDLESS = {
    "forks": (_FORKS, nested(60)),
    "errors": (doubling("anyOf", 11, {"items": {"type": "string"}}), [0] * 5000),
}
COSTLY = ENDLESS | {
    "pattern": ({"pattern": "[ab]*a[ab]{900}c"}, _NOISE),
    "unique": ({"allOf": [{"uniqueItems": True}] * 2000}, [[n] for n in range(2000)]),
    "digits": ({"items": {"allOf": [{"multipleOf": 7e-300}] * 500}}, [10**4000] * 3),
}


async def declare(tenant, type="order.paid", **fields):
    return expect(await tenant.http.put(f"/types/{type}", json=fields), 200)


async def exports(tenant, format):
    """Of the tenant's empty catalogue, and of one with every kind of schema."""
    empty = expect(await tenant.http.get("/catalog", params={"format": format}), 200)
    await declare(tenant, schema=ORDER, description="<b>Paid</b>", examples=[AN_ORDER], deprecated=True)
    await declare(tenant, "tree", schema=TREE | {"$id": "urn:tree"}, examples=[{"children": [{}]}])
    await declare(tenant, "pair", schema={"prefixItems": [True, {"$ref": "#/prefixItems/0"}], "items": False})
    old = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    await declare(tenant, "old_-.7", schema=old, examples=[["a", 1]])
    await declare(tenant, "bare")
    await tenant.publish("undeclared")
    await tenant.stats_reach(published=1)
    return empty, expect(await tenant.http.get("/catalog", params={"format": format}), 200)
