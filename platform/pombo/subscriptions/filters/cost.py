"""Refuses a filter that could cost more than in proportion to the event's size.

A stored filter is checked again whenever a process loads it, so no price here may rise.
"""

import re2

from pombo.errors import PomboError
from pombo.subscriptions.filters import functions
from pombo.subscriptions.filters.inference import ENVELOPE
from pombo.subscriptions.filters.library import refusal
from pombo.subscriptions.filters.syntax import COMPARISONS, Node, walk

# A point is about one pass over the event.
MAX_COST = 150
MAX_CUSTOMER_COST = 50  # one loop with a pattern in it
_LOOP_COST = 10
_CONCATENATION_COST = 5
_CALL_COST = 20  # of a pattern or a time zone for each element; a pattern's own size comes on top
_REGEX_STEPS_A_POINT = 10

_SMALL_FIELDS = set(ENVELOPE.fields or ()) - {"data"}


def _too_costly(reason: str) -> PomboError:
    return refusal(f"could cost more than one pass over the event: {reason}")


def _is_event(node: Node) -> bool:
    return (node.kind, node.text) == ("name", "event")


def _is_data(node: Node) -> bool:
    """Whether it is a part of the event that may be large."""
    start, *steps = node.path
    return _is_event(start) and not (steps and steps[0].field in _SMALL_FIELDS)


def _pattern_cost(pattern: Node) -> int:
    if not pattern.is_constant:
        raise _too_costly("the pattern of matches() must be a string in quotes")
    if not isinstance(pattern.value, str):
        raise refusal("must give matches() its pattern as a string")
    try:
        return int(functions.regex(pattern.value).programsize) // _REGEX_STEPS_A_POINT + 1
    except re2.error as error:
        raise refusal(f"has a pattern that RE2 refuses: {error.args[0].decode(errors='replace')}") from None


def _zone_cost(zone: Node) -> int:
    try:
        functions.time_zone(zone.value)
    except (TypeError, ValueError):
        raise refusal('must name a known time zone in quotes, like "America/Sao_Paulo" or "-03:00"') from None
    return 1


def _own_cost(node: Node, for_each_element: bool) -> int:
    match node.kind, node.text, node.children:
        case "operator", operator, _:
            return _CONCATENATION_COST * (operator == "+")
        case "function" | "method", "matches", (_, pattern):
            return _pattern_cost(pattern) + (_CALL_COST + 1) * for_each_element
        case "method", name, (_, zone) if name.startswith("get"):
            return _zone_cost(zone) + _CALL_COST * for_each_element
    return _is_event(node) + for_each_element


def _read_whole(node: Node) -> tuple[Node, ...]:
    """The children whose whole value the node reads or copies."""
    if node.kind == "operator" and node.text in COMPARISONS:
        # A comparison costs no more than its smaller side, which must therefore not be data too.
        return node.children if all(map(_is_data, node.children)) else ()
    return () if len(node.path) > 1 else node.children


def _loop_cost(loop: Node, body: list[Node]) -> int:
    source = loop.children[0]
    if inner := next((node for node in body if node.kind == "loop"), None):
        raise _too_costly(f"{inner.text}() is inside another loop")
    if source.kind == "list" and all(item.is_constant for item in source.children):
        return max(1, len(source.children)) * sum(_own_cost(node, False) for node in body)
    if not _is_event(source.path[0]):
        raise _too_costly(f"{loop.text}() must run directly over a field of the event or a list of constants")
    if any(map(_is_data, [*loop.children[1:], *(child for node in body for child in _read_whole(node))])):
        raise _too_costly("a loop over the event's data may use other data only as one side of a comparison")
    return sum(_own_cost(node, True) for node in body)


def check(tree: Node) -> int:
    """Returns the filter's points. Raises `invalid_subscription`."""
    nodes = walk(tree)
    bodies = {
        loop: [node for part in loop.children[1:] for node in walk(part)]
        for loop in nodes
        if loop.kind == "loop"
    }
    cost = sum(_LOOP_COST + _loop_cost(loop, body) for loop, body in bodies.items())
    repeated = {node for body in bodies.values() for node in body}
    cost += sum(_own_cost(node, False) for node in nodes if node not in repeated)
    if cost > MAX_COST:
        raise refusal("does too much for each event: use fewer or shorter loops, patterns and additions")
    return cost
