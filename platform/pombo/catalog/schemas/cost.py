"""How much data a schema is sure to judge in a moment. Only that much is judged on an event loop."""

from typing import Any, NamedTuple

import msgspec
import re2

from pombo.catalog.schemas.tree import IN_PLACE, Schema, Tree

_MAX_NS = 2_000_000
_DECODE_NS_PER_BYTE = 40
_PATTERN_NS_PER_BYTE = 16  # for each instruction of the pattern

# These bound the time that building the validator takes.
_MAX_SCHEMA_BYTES = 32 * 1024
_MAX_VISITS = 1000
_MAX_PATTERNS = 20
_MAX_INSTRUCTIONS = 3000

# The most that a keyword takes: nanoseconds for a value, and for each of its bytes.
_NUMBER = (300, 400)  # an integer of thousands of digits is converted for each comparison
_KEYWORD_NS = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _NUMBER),
    "multipleOf": (100_000, 1000),
    "uniqueItems": (1000, 2000),  # integers beyond 64 bits can share a hash
    "contentMediaType": (1000, 100),
    "contentEncoding": (1000, 20),
}
_LISTS = ("required", "enum", "const", "dependentRequired", "dependencies")


class _Cost(NamedTuple):
    ns: float
    ns_per_byte: float


class _NoBoundError(Exception):
    pass


class _Estimate:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._visits = self._patterns = self._instructions = 0

    def of(self, node: Schema, depth: int = 0) -> _Cost:
        self._visits += 1
        if self._visits > _MAX_VISITS or depth > 64:  # as every schema that refers to itself does
            raise _NoBoundError
        ns, per_byte = self._own(node) if isinstance(node, dict) else (50, 0)
        of_a_field = 0.0
        for keyword, child in self._tree.applied(node):
            cost = self.of(child, depth + 1)
            if keyword == "properties":  # a byte belongs to one field only
                ns, of_a_field = ns + cost.ns, max(of_a_field, cost.ns_per_byte)
            elif keyword in IN_PLACE:  # twice where the library judges a branch, and then explains it
                times = 1 if keyword in ("$ref", "anyOf", "oneOf") else 2
                ns, per_byte = ns + times * cost.ns, per_byte + times * cost.ns_per_byte
            else:  # an item takes two bytes or more
                per_byte += cost.ns / 2 + cost.ns_per_byte
        return _Cost(ns, per_byte + of_a_field)

    def _own(self, node: dict[str, Any]) -> tuple[float, float]:
        reference = str(node.get("$ref", "#/"))
        # Of anchors and escapes, the library's reading might differ from the tree's.
        if (
            node.keys() & {"unevaluatedProperties", "unevaluatedItems"}
            or "%" in reference
            or reference[:2] != "#/"
        ):
            raise _NoBoundError
        costs: list[tuple[float, float]] = [(100, 10)]
        costs += (_KEYWORD_NS[keyword] for keyword in node if keyword in _KEYWORD_NS)
        costs += (
            (20_000, 0) for each in node.values() if isinstance(each, int | float) and abs(each) > 2**53
        )
        for keyword in _LISTS:
            if keyword in node:
                size = len(msgspec.json.encode(node[keyword]))
                costs.append((20 * size, 0))
                if keyword in ("enum", "const") and not _is_text(node[keyword]):
                    costs.append((0, _NUMBER[1] * size / 2))
        for pattern in (
            *node.get("patternProperties", ()),
            *([node["pattern"]] if "pattern" in node else ()),
        ):
            costs.append((500, _PATTERN_NS_PER_BYTE * self._size_of(pattern)))
        return sum(ns for ns, _ in costs), sum(per_byte for _, per_byte in costs)

    def _size_of(self, pattern: str) -> int:
        """The validator does not tell a pattern's size, so RE2, which compiles much alike, is asked."""
        options = re2.Options()
        options.log_errors = False
        # Classes that are small to RE2 may be large here: nested ones, and those of all Unicode.
        if any(each in pattern for each in ("(?i", "(?x", "[[", "&&", "~~", r"\p", r"\P", r"\b", r"\B")):
            raise _NoBoundError
        try:
            size = int(re2.compile(pattern, options).programsize) + len(pattern)
        except re2.error:
            raise _NoBoundError from None
        self._patterns += 1
        self._instructions += size
        if self._patterns > _MAX_PATTERNS or self._instructions > _MAX_INSTRUCTIONS:
            raise _NoBoundError
        return size


def _is_text(value: object) -> bool:
    return all(
        isinstance(each, str | bool | None) for each in (value if isinstance(value, list) else [value])
    )


def quick_bytes(tree: Tree, schema_bytes: int) -> int:
    """0 if the schema's cost has no small bound."""
    if schema_bytes > _MAX_SCHEMA_BYTES:
        return 0
    try:
        cost = _Estimate(tree).of(tree.root)
    except (_NoBoundError, TypeError):  # a keyword that the schema's draft ignores may hold anything
        return 0
    return max(0, int((_MAX_NS - cost.ns) / (cost.ns_per_byte + _DECODE_NS_PER_BYTE)))
