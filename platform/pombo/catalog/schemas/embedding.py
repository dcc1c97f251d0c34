"""A schema as components of an OpenAPI or AsyncAPI document, each of which has one dialect and one root."""

import re
from typing import Any

from pombo.catalog.schemas.tree import DEFINITIONS, NAMED, Schema, Tree, holds_schemas

REFERENCE = "#/components/schemas/"

# What the documents give a meaning of their own, and what only served references.
_LEFT_OUT = {
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"),
    *("discriminator", "externalDocs", "xml", "nullable", *DEFINITIONS),
}
_DATA = {"const", "enum", "default", "examples", "example"}


def _to_2020(node: dict[str, Any]) -> None:
    rest = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if rest is not None:
            node["items"] = rest
    for name, rule in node.pop("dependencies", {}).items():
        node.setdefault("dependentRequired" if isinstance(rule, list) else "dependentSchemas", {})[name] = (
            rule
        )
    for exclusive, limit in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive):
            node[exclusive] = node.pop(limit)


def _to_draft_7(node: dict[str, Any]) -> None:
    if "prefixItems" in node:
        if "items" in node:
            node["additionalItems"] = node["items"]
        node["items"] = node.pop("prefixItems")
    if dependencies := node.pop("dependentRequired", {}) | node.pop("dependentSchemas", {}):
        node["dependencies"] = dependencies
    if "$ref" in node and len(node) > 1:  # this draft ignores whatever stands beside a reference
        node["allOf"] = [{"$ref": node.pop("$ref")}, *node.get("allOf", ())]


def components(tree: Tree, type: str, draft_7: bool) -> dict[str, Schema]:
    """The schema under the type's name, and each target of a reference under a name of its own."""
    names = {id(tree.root): type}
    targets = {type: tree.root}
    for reference, target in sorted(tree.targets.items()):
        if id(target) not in names:
            # No type has a capital, so this is never another type's name.
            name = f"{type}.Def_{re.sub(r'[^A-Za-z0-9_-]', '', reference.rpartition('/')[2])[:64]}"
            name = f"{name}.{len(names)}" if name in targets else name
            names[id(target)], targets[name] = name, target

    def inner(value: Any) -> Any:
        if isinstance(value, list):
            return [inner(each) for each in value]
        if isinstance(value, dict):
            return {"$ref": REFERENCE + names[id(value)]} if id(value) in names else copy(value)
        return value

    def copy(node: Schema) -> Schema:
        if isinstance(node, bool):
            return {} if node else {"not": {}}
        copied: dict[str, Any] = {}
        for keyword, value in node.items():
            if keyword in _LEFT_OUT:
                continue
            if keyword == "$ref":
                copied[keyword] = REFERENCE + names[id(tree.targets[value])]
            elif keyword in NAMED and isinstance(value, dict):
                copied[keyword] = {name: inner(each) for name, each in value.items()}
            elif holds_schemas(keyword):
                copied[keyword] = inner(value)
            elif keyword in _DATA or "'$ref'" not in repr(value):  # its references would lead nowhere
                copied[keyword] = value
        _to_2020(copied)
        if draft_7:
            _to_draft_7(copied)
        return copied

    return {name: copy(target) for name, target in targets.items()}
