"""Which types each part of a filter can have. It may name a type too many, and never one too few."""

from itertools import product
from typing import NamedTuple

import msgspec.inspect

from pombo.model.events import Envelope
from pombo.subscriptions.filters.library import refusal
from pombo.subscriptions.filters.syntax import Node, literal_type, walk

NUMBERS = frozenset({"int", "uint", "double"})
_JSON = NUMBERS | {"bool", "string", "list", "map", "null_type"}
_TYPE_NAMES = _JSON | {"bytes", "type"}
_ALL = _TYPE_NAMES | {"timestamp", "duration"}


class Shape(NamedTuple):
    types: frozenset[str] = frozenset()  # none if it always fails
    inside: frozenset[str] = frozenset()  # of a list's or a map's values, at any depth
    fields: dict[str, "Shape"] | None = None  # of the envelope and the tenant


def _of(*types: str) -> Shape:
    return Shape(frozenset(types))


def _shape_of(declared: msgspec.inspect.Type) -> Shape:
    match declared:
        case msgspec.inspect.StructType():
            fields = {field.encode_name: _shape_of(field.type) for field in declared.fields}
            for field in declared.fields:
                if field.default is None:  # then it is left out of the envelope, and is never null
                    shape = fields[field.encode_name]
                    fields[field.encode_name] = shape._replace(types=shape.types - {"null_type"})
            return Shape(frozenset({"map"}), _JSON, fields)
        case msgspec.inspect.StrType():
            return _of("string")
        case msgspec.inspect.UnionType(types=(msgspec.inspect.StrType(), msgspec.inspect.NoneType())):
            return _of("string", "null_type")
    return Shape(_JSON, _JSON)


ENVELOPE = _shape_of(msgspec.inspect.type_info(Envelope))

_Overloads = dict[tuple[str, ...], str]  # the result's type, by the types of the arguments


def _from(arguments: str, result: str) -> _Overloads:
    return {(each,): result for each in arguments.split()}


def _alike(types: str, result: str | None = None) -> _Overloads:
    return {(each, each): result or each for each in types.split()}


_ORDER = _alike("bool string bytes timestamp duration", "bool") | dict.fromkeys(
    product(NUMBERS, NUMBERS), "bool"
)
_OF_TIME: _Overloads = {("timestamp",): "int", ("timestamp", "string"): "int"}
_SIZE = _from("string bytes list map", "int")
_OVERLOADS: dict[str, dict[str, _Overloads]] = {
    "operator": {
        **dict.fromkeys(("==", "!="), dict.fromkeys(product(_ALL, _ALL), "bool")),
        **dict.fromkeys(("<", "<=", ">", ">="), _ORDER),
        "in": dict.fromkeys(product(_ALL, ("list", "map")), "bool"),
        "!": {("bool",): "bool"},
        "+": _alike("int uint double string bytes list duration")
        | {("timestamp", "duration"): "timestamp", ("duration", "timestamp"): "timestamp"},
        "-": _alike("int uint double duration")
        | {("timestamp", "duration"): "timestamp", ("timestamp", "timestamp"): "duration"}
        | {("int",): "int", ("double",): "double"},
        "*": _alike("int uint double"),
        "/": _alike("int uint double"),
        "%": _alike("int uint"),
    },
    "function": {
        "has": _from(" ".join(_ALL), "bool"),
        "type": _from(" ".join(_ALL), "type"),
        "dyn": {(each,): each for each in _ALL},
        "size": _SIZE,
        "int": _from("int uint double string timestamp", "int"),
        "uint": _from("int uint double string", "uint"),
        "double": _from("int uint double string", "double"),
        "string": _from("int uint double string bool bytes timestamp duration", "string"),
        "bytes": _from("string bytes", "bytes"),
        "timestamp": _from("string int timestamp", "timestamp"),
        "duration": _from("string duration", "duration"),
        "matches": _alike("string", "bool"),
    },
    "method": {
        "size": _SIZE,
        **dict.fromkeys(("contains", "startsWith", "endsWith", "matches"), _alike("string", "bool")),
        **dict.fromkeys(("getFullYear", "getMonth", "getDate"), _OF_TIME),
        **dict.fromkeys(("getDayOfMonth", "getDayOfWeek", "getDayOfYear"), _OF_TIME),
        **dict.fromkeys(
            ("getHours", "getMinutes", "getSeconds", "getMilliseconds"), _OF_TIME | {("duration",): "int"}
        ),
    },
}


def _called(node: Node, arguments: list[Shape]) -> Shape:
    overloads = _OVERLOADS[node.kind].get(node.text, {})
    if not any(len(each) == len(arguments) for each in overloads):
        dot = "." if node.kind == "method" else ""
        count = len(arguments) - len(dot)
        raise refusal(f"calls {dot}{node.text}() with {count} arguments, and there is no such function")
    if node.text == "has":
        return _of("bool")  # a field that is never there is no failure here
    results = [overloads[each] for each in product(*(each.types for each in arguments)) if each in overloads]
    return Shape(frozenset(results), frozenset().union(*(each.inside for each in arguments)))


def _list_of(container: str, values: list[Shape]) -> Shape:
    return Shape(frozenset({container}), frozenset().union(*(each.types | each.inside for each in values)))


def _element(source: Shape) -> Shape:
    """A loop over a map takes its keys, and only the event's maps can be looped over."""
    values = source.inside if "list" in source.types else frozenset()
    return Shape(values | ({"string"} if "map" in source.types else set()), source.inside)


def _member(node: Node, container: Shape, key: Shape) -> Shape:
    if container.fields and node.field is not None:
        return container.fields.get(node.field, Shape())
    if container.fields and "string" not in key.types:
        return Shape()
    in_list = "list" in container.types and key.types & NUMBERS
    return Shape(container.inside, container.inside) if in_list or "map" in container.types else Shape()


def _looped(name: str, source: Shape, result: Shape) -> Shape:
    if not source.types & {"list", "map"}:
        return Shape()
    if name not in ("map", "filter"):
        return _of("bool")
    shape = _list_of("list", [result if name == "map" else _element(source)])
    # The list is built in Python, which has no uint and no type value.
    changed = {after for before, after in (("uint", "int"), ("type", "string")) if before in shape.inside}
    return shape._replace(inside=shape.inside | changed)


def _infer(node: Node, shapes: dict[Node, Shape]) -> Shape:
    parts = [shapes[child] for child in node.children]
    match node.kind, node.text:
        case "literal", token:
            return _of(literal_type(token) or "")
        case "name", "event":
            return ENVELOPE
        case "name", name if name in _TYPE_NAMES:
            return _of("type")
        case "name", name:
            raise refusal(f"names {name!a}, which is unknown: the envelope is event, as in event.data.amount")
        case "variable", _ if node.source:
            return _element(shapes[node.source])
        case "group", _:
            return parts[0]
        case "list", _:
            return _list_of("list", parts)
        case "map", _:
            return _list_of("map", parts[1::2])
        case "select", _:
            return _member(node, parts[0], _of("string"))
        case "index", _:
            return _member(node, *parts)
        case "loop", name:
            return _looped(name, parts[0], parts[-1])
        case "operator", "&&" | "||":
            return _of("bool")  # one side can decide it, whatever the other is
        case "operator", "?":
            return Shape(parts[1].types | parts[2].types, parts[1].inside | parts[2].inside)
    return _called(node, parts)


def infer(tree: Node) -> dict[Node, Shape]:
    """Raises `invalid_subscription` for an unknown name or function."""
    shapes: dict[Node, Shape] = {}
    for node in walk(tree):
        shapes[node] = _infer(node, shapes)
    return shapes
