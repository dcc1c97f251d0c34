"""The parts of a schema, and where its references lead. The keywords are those of all drafts together."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from pombo.errors import PomboError

Schema = Any  # an object or a boolean

# Keywords that hold a schema or a list of them, and those that hold one under each of several names.
_DIRECT = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties", "contentSchema"),
}
DEFINITIONS = {"$defs", "definitions"}
NAMED = {"properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS}
# Those that judge the same value again, and not a part of it.
IN_PLACE = {
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependentSchemas",
    "dependencies",
}


def invalid(message: str) -> PomboError:
    return PomboError("invalid_schema", message)


def holds_schemas(keyword: str) -> bool:
    return keyword in _DIRECT or keyword in NAMED


def children(node: Schema) -> Iterator[tuple[str, Schema]]:
    """Each schema that is written directly inside this one, with its keyword."""
    for keyword, value in node.items() if isinstance(node, dict) else ():
        if keyword in NAMED and isinstance(value, dict):
            held = list(value.values())
        elif keyword in _DIRECT:
            held = value if isinstance(value, list) else [value]
        else:
            continue
        yield from ((keyword, each) for each in held if isinstance(each, dict | bool))


def _written(node: Schema) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
    for _, child in children(node):
        yield from _written(child)


class Tree:
    """Raises `invalid_schema` for a reference that leads outside the schema, or nowhere."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self.targets: dict[str, Schema] = {}  # by the text of a `$ref`
        self._anchors = {
            name: node
            for node in _written(root)
            for name in (f"#{node.get('$anchor')}", str(node.get("$id")), str(node.get("id")))
        }
        found: dict[int, dict[str, Any]] = {}
        waiting = [root]
        while waiting:
            node = waiting.pop()
            if isinstance(node, dict) and id(node) not in found:
                found[id(node)] = node
                if isinstance(reference := node.get("$ref"), str):
                    self.targets[reference] = self._resolve(reference)
                    waiting.append(self.targets[reference])
                waiting += (child for _, child in children(node))
        self.nodes = list(found.values())

    def applied(self, node: Schema) -> Iterator[tuple[str, Schema]]:
        """The schemas that a validator goes on to from this one."""
        if isinstance(node, dict) and isinstance(node.get("$ref"), str):
            yield "$ref", self.targets[node["$ref"]]
        yield from (each for each in children(node) if each[0] not in DEFINITIONS)

    def _resolve(self, reference: str) -> Schema:
        if not reference.startswith("#"):
            raise invalid(
                f"$ref {reference[:100]!a} must start with #, as nothing is fetched: copy that schema into $defs"
            )
        node = self.root
        try:
            if reference != "#" and not reference.startswith("#/"):
                return self._anchors[reference]
            for step in unquote(reference).split("/")[1:]:
                name = step.replace("~1", "/").replace("~0", "~")
                node = node[int(name)] if isinstance(node, list) else node[name]
        except (LookupError, TypeError, ValueError):
            node = None
        if not isinstance(node, dict | bool):
            raise invalid(f"$ref {reference[:100]!a} leads to no schema")
        return node
