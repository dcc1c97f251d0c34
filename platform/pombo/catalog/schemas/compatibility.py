"""Whether a program that reads data of one schema can still read that of the next.

Only fields are compared: which are required, and their types. Other limits, such as `maximum`, may change freely.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from pombo.catalog.schemas.tree import Schema, Tree
from pombo.catalog.schemas.validator import place

_MAX_PLACES = 10_000
_ANY_TYPE = frozenset({"null", "boolean", "integer", "number", "string", "array", "object"})
_TYPE_OF = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}

Step = tuple[str, str]  # the keyword that leads to a part of a value, and the part's name


class _Mix(NamedTuple):
    """Several schemas for one place: all of them hold, or any one."""

    is_all: bool
    parts: frozenset[Hashable]  # each is a `_Mix`, or the id of a schema


class _Shape(NamedTuple):
    """What a schema says of one value, through its references and alternatives."""

    types: frozenset[str]
    required: frozenset[str]
    sometimes_required: frozenset[str]  # by one of the alternatives, at least
    alternatives: int
    parts: dict[Step, Hashable]


_ANYTHING = _Shape(_ANY_TYPE, frozenset(), frozenset(), 1, {})


def _types(node: dict[str, Any]) -> frozenset[str]:
    values = [node["const"]] if "const" in node else node.get("enum")
    if "type" in node:
        names = {node["type"]} if isinstance(node["type"], str) else set(node["type"])
    elif isinstance(values, list):
        names = {_TYPE_OF[type(each)] for each in values}
    else:
        return _ANY_TYPE
    return frozenset(names | {"integer"} if "number" in names else names)


def _parts(node: dict[str, Any]) -> Iterator[tuple[Step, Schema]]:
    for keyword in ("properties", "patternProperties"):
        yield from (((keyword, name), each) for name, each in node.get(keyword, {}).items())
    items = node.get("items")
    first, rest = (
        (items, node.get("additionalItems")) if isinstance(items, list) else (node.get("prefixItems"), items)
    )
    yield from ((("items", str(n)), each) for n, each in enumerate(first if isinstance(first, list) else ()))
    for keyword, each in (("items", rest), ("additionalProperties", node.get("additionalProperties"))):
        if isinstance(each, dict):
            yield (keyword, "*"), each


def _mix(is_all: bool, parts: Iterable[Hashable]) -> Hashable:
    flat = frozenset(
        part
        for each in parts
        for part in (each.parts if isinstance(each, _Mix) and each.is_all == is_all else [each])
    )
    return next(iter(flat)) if len(flat) == 1 else _Mix(is_all, flat)


def _merge(is_all: bool, shapes: list[_Shape]) -> _Shape:
    parts: dict[Step, list[Hashable]] = {}
    for shape in shapes:
        for step, part in shape.parts.items():
            parts.setdefault(step, []).append(part)
    if is_all:
        types = _ANY_TYPE.intersection(*(each.types for each in shapes))
        required = frozenset[str]().union(*(each.required for each in shapes))
    else:
        types = frozenset[str]().union(*(each.types for each in shapes))
        of_objects = [each.required for each in shapes if "object" in each.types]
        required = frozenset.intersection(*of_objects) if of_objects else frozenset()
    counts = [each.alternatives for each in shapes]
    return _Shape(
        types,
        required,
        required.union(*(each.sometimes_required for each in shapes)),
        max(counts) if is_all else sum(counts),
        {step: _mix(is_all, each) for step, each in parts.items()},
    )


class _Shapes:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._nodes = {id(node): node for node in tree.nodes}
        self._known: dict[Hashable, _Shape] = {
            id(True): _ANYTHING,
            id(False): _ANYTHING._replace(types=frozenset()),
        }

    def of(self, key: Hashable) -> _Shape:
        if key not in self._known:
            if isinstance(key, _Mix):
                self._known[key] = _merge(key.is_all, [self.of(each) for each in key.parts])
            else:
                assert isinstance(key, int)
                self._known[key] = self._of_node(self._nodes[key])
        return self._known[key]

    def _of_node(self, node: dict[str, Any]) -> _Shape:
        required = frozenset(node.get("required", ()))
        shapes = [
            _Shape(_types(node), required, required, 1, {step: id(each) for step, each in _parts(node)})
        ]
        shapes += (
            self.of(id(each)) for keyword, each in self._tree.applied(node) if keyword in ("$ref", "allOf")
        )
        for keyword in ("anyOf", "oneOf"):
            if node.get(keyword):
                shapes.append(_merge(False, [self.of(id(each)) for each in node[keyword]]))
        return _merge(True, shapes)


def _named(types: frozenset[str]) -> str:
    if types == _ANY_TYPE:
        return "any type"
    return " or ".join(sorted(types - {"integer"} if "number" in types else types)) or "nothing"


def breaks(old: Tree, new: Tree) -> Iterator[str]:
    """Each change that could break a reader, outermost first."""
    olds, news = _Shapes(old), _Shapes(new)
    waiting: deque[tuple[tuple[str, ...], Hashable, Hashable]] = deque([((), id(old.root), id(new.root))])
    seen = set()
    while waiting:
        path, old_key, new_key = waiting.popleft()
        if (old_key, new_key) in seen:
            continue
        seen.add((old_key, new_key))
        if len(seen) > _MAX_PLACES:
            yield "the two are too intricate to compare"
            return
        before, after = olds.of(old_key), news.of(new_key)
        if before.types not in (after.types, _ANY_TYPE, frozenset()):
            yield f"{place('data', path)} changes from {_named(before.types)} to {_named(after.types)}"
            if after.types != _ANY_TYPE:
                continue
        dropped = before.required - after.required
        if after.alternatives >= before.alternatives:  # or the field may have gone with its alternative
            dropped |= before.sometimes_required - after.sometimes_required
        yield from (f"{place('data', (*path, name))} is no longer required" for name in sorted(dropped))
        for step, part in before.parts.items():
            keyword, name = step
            following = after.parts.get(step, id(False))
            if following != id(False):
                waiting.append(((*path, name), part, following))
            elif keyword == "items" or (keyword == "properties" and name in after.required):
                waiting.append(((*path, name), part, id(True)))
