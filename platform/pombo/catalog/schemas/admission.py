"""Which schemas may be declared."""

from typing import Any

from jsonschema_rs import ValidationError, Validator

from pombo.catalog.schemas import validator
from pombo.catalog.schemas.tree import IN_PLACE, Schema, Tree, invalid

_MAX_APPLIED = 10_000  # schemas that judge one value
_MAX_CHAIN = 64  # of schemas that hand one value on to the next

_PATTERN_RULE = (
    "patterns run in linear time, so one may have no look-around or back-reference, and no huge repeat"
)


def _check_keywords(tree: Tree) -> None:
    for node in tree.nodes:
        for keyword in ("$dynamicRef", "$recursiveRef"):
            if keyword in node:
                raise invalid(f"{keyword} is not supported: use $ref")
        if node is not tree.root and tree.targets:
            for keyword in ("$id", "id") if "draft-04" in str(tree.root.get("$schema")) else ("$id",):
                if not str(node.get(keyword, "#")).startswith("#"):
                    raise invalid(f"a schema that uses $ref may have {keyword} only at its top")


def _check_references(tree: Tree) -> None:
    """A schema may refer to itself for a part of the value, which ends with the data, but not for the value itself."""
    counts: dict[int, int] = {}

    def count(node: Schema, chain: int) -> int:
        if id(node) not in counts:
            if chain > _MAX_CHAIN:
                raise invalid(
                    f"$ref leads in a circle, or through more than {_MAX_CHAIN} schemas for one value"
                )
            counts[id(node)] = 1 + sum(
                count(each, chain + 1) for keyword, each in tree.applied(node) if keyword in IN_PLACE
            )
        return counts[id(node)]

    if any(count(node, 0) > _MAX_APPLIED for node in tree.nodes):
        raise invalid(f"$ref, allOf, anyOf and oneOf apply more than {_MAX_APPLIED} schemas to one value")


def admit(schema: Any) -> tuple[Tree, Validator]:
    """Raises `invalid_schema`."""
    if not isinstance(schema, dict | bool):
        raise invalid('schema must be a JSON Schema, such as {"type": "object"}')
    tree = Tree(schema)
    _check_keywords(tree)
    _check_references(tree)
    try:
        return tree, validator.build(schema)
    except ValidationError as error:
        cause = validator.printable(validator.nearest(error).message, 200)
        if '"regex"' in cause:
            cause = f"this is not a pattern that Pombo can run: {_PATTERN_RULE}"
        elif "meta-schema" in cause:
            cause = "$schema must name draft 4, 6, 7, 2019-09 or 2020-12, or be left out"
        raise invalid(f"{validator.place('schema', error.instance_path)}: {cause}") from None
