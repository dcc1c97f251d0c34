"""Finds the mistakes in an accepted filter that are certain, whatever the events."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from pombo.errors import PomboError
from pombo.model.events import TYPE_PATTERN
from pombo.model.validation import InputWarning
from pombo.subscriptions.filters import inference, library, syntax
from pombo.subscriptions.filters.functions import by_name
from pombo.subscriptions.filters.inference import ENVELOPE, NUMBERS, Shape
from pombo.subscriptions.filters.rewriter import rewrite
from pombo.subscriptions.filters.syntax import Node

_MAX_WARNINGS = 10
_TIME_EXAMPLES = {"timestamp": '"2026-01-31T09:00:00Z"', "duration": '"1h30m", in h, m, s, ms, us and ns'}
_WORDS = {"bool": "true or false", "int": "an int", "null_type": "null", "bytes": "bytes"}

_Shapes = dict[Node, Shape]
_Finding = tuple[Node, str, str]  # where, the code, and the message


def _words(types: frozenset[str]) -> str:
    if types >= {"string", "list", "map"}:
        return "a JSON value"
    return " or ".join(_WORDS.get(each, f"a {each}") for each in sorted(types, reverse=True))


def _step(field: str) -> str:
    return f".{field}" if field.isascii() and field.isidentifier() else f"[{field!r}]"


def _unknown_field(node: Node, shapes: _Shapes) -> Iterator[_Finding]:
    if (node.kind, node.text) == ("operator", "in"):
        place, container = node.children
        field = place.value
    elif node.kind in ("select", "index"):
        container, field = node.children[0], node.field
        place = node if node.kind == "select" else node.children[1]
    else:
        return
    fields = shapes[container].fields
    if not (fields and isinstance(field, str)) or field in fields:
        return
    is_envelope = shapes[container] is ENVELOPE
    owner = "event" if is_envelope else f"event.{container.ungrouped.field}"
    names = {name: owner + _step(name) for name in fields}
    for name, shape in fields.items():
        names = {inner: f"{owner}.{name}.{inner}" for inner in shape.fields or ()} | names
    # "amount" is too like "account" to be taken for a slip.
    near = get_close_matches(field.lower(), names, n=1, cutoff=0.8 if len(field) > 4 else 0.7)
    if near or (near := [name for name in names if name == f"event_{field}"]):
        advice = f"Did you mean {names[near[0]]}{f', or event.data{_step(field)}' * is_envelope}?"
    elif is_envelope:
        advice = f"What you publish is under event.data: did you mean event.data{_step(field)}?"
    else:
        advice = f"Its fields are {', '.join(fields)}."
    yield place, "filter_unknown_field", f"no event has the field {owner}{_step(field)}. {advice}"


def _not_boolean(node: Node, shapes: _Shapes, role: str) -> Iterator[_Finding]:
    if (types := shapes[node].types) and "bool" not in types:
        advice = "Compare it with something, using ==, > or the like."
        yield node, "filter_not_boolean", f"{role} must be true or false, but is {_words(types)}. {advice}"


def _conditions(node: Node, shapes: _Shapes) -> Iterator[_Finding]:
    match node.kind, node.text, node.children:
        case "operator", "&&" | "||", sides:
            for side in sides:
                yield from _not_boolean(side, shapes, f"each side of {node.text}")
        case "operator", "!", (operand,):
            yield from _not_boolean(operand, shapes, "what follows !")
        case "operator", "?", (condition, _, _):
            yield from _not_boolean(condition, shapes, "what stands before ?")
        case "loop", name, (_, condition, *result) if name != "map" or result:
            yield from _not_boolean(condition, shapes, f"the condition of {name}()")


def _advice(node: Node, types: list[frozenset[str]]) -> str:
    if node.kind == "operator" and all(each <= NUMBERS for each in types) and len(types) == 2:
        return " Convert them to one type, with int() or double()."
    if node.text == "in" and types[1] == {"string"}:
        return " To search in a string, use contains()."
    is_time = node.kind == "method" and node.text.startswith("get")
    if (is_time or {"timestamp"} in types) and any("string" in each for each in types):
        return " Read a time that is text with timestamp(), as in timestamp(event.time)."
    if node.text == "==" and {"null_type"} in types:
        return " To ask whether a field is there, use has()."
    return ""


def _can_be_equal(left: frozenset[str], right: frozenset[str]) -> bool:
    return not (left and right) or bool(left & right or (left & NUMBERS and right & NUMBERS))


def _wrong_type(node: Node, shapes: _Shapes) -> Iterator[_Finding]:
    types = [shapes[child].types for child in node.children]
    if not (types and all(types)):
        return  # the part that fails has its own warning
    first, name = _words(types[0]), node.text if node.kind == "operator" else f"{node.text}()"
    fails = not shapes[node].types
    match node.kind, node.text:
        case "operator", "!=" if {"null_type"} in types:
            return  # a usual way to ask for a field, and it works
        case "operator", "==" | "!=" if not _can_be_equal(*types):
            problem = f"{first} is never equal to {_words(types[1])}."
        case "operator", "in" if types[1] == {"list"}:
            if _can_be_equal(types[0], inside := shapes[node.children[1]].inside):
                return
            problem = f"{first} is never equal to {_words(inside)}, so it is never in this list."
        case "operator", "!":
            return
        case "select" | "index", _ if fails and (node.field is None or not shapes[node.children[0]].fields):
            problem = f"{first} has no such {'field' if node.field is not None else 'element'}."
        case "loop", _ if fails:
            problem = f"{name} runs over a list or a map, and this is {first}."
        case "operator" | "function" | "method", _ if fails:
            problem = f"{name} always fails on {' and '.join(map(_words, types))}."
        case _:
            return
    yield node, "filter_wrong_type", problem + _advice(node, types)


def _is_event_type(node: Node, shapes: _Shapes) -> bool:
    return node.field == "type" and shapes[node.children[0]] is ENVELOPE


def _invalid_value(node: Node, shapes: _Shapes) -> Iterator[_Finding]:
    match node.kind, node.text, node.children:
        case "function", "timestamp" | "duration" as name, (text,) if isinstance(text.value, str):
            compiled = library.compile(rewrite(node, shapes))
            if library.execute(compiled, library.context(by_name([]))) is None:
                example = _TIME_EXAMPLES[name]
                yield text, "filter_invalid_value", f"{text.text} is not a {name}. Write one like {example}."
        case "operator", "==" | "!=" | "in", (left, right):
            for field, other in ((left, right), (right, left)):
                for text in other.children if node.text == "in" and other.kind == "list" else (other,):
                    is_text = _is_event_type(field, shapes) and isinstance(text.value, str)
                    if is_text and text.value and not re.fullmatch(TYPE_PATTERN, text.value):
                        rule = (
                            "A type is lower case, and * is no wildcard here: use startsWith() for a prefix."
                        )
                        yield text, "filter_invalid_value", f"no event has the type {text.text}. {rule}"


def _too_deep(tree: Node, shapes: _Shapes) -> Iterator[_Finding]:
    try:
        library.compile(rewrite(tree, shapes))
    except PomboError:
        effect = "sizes, times and conversions may not be as CEL defines them"
        yield tree, "filter_too_deep", f"it is nested so deeply that {effect}. Use fewer levels."


def _place(expression: str, offset: int) -> str:
    line, column = expression.count("\n", 0, offset) + 1, offset - expression.rfind("\n", 0, offset)
    return f"line {line}, column {column}" if "\n" in expression.rstrip() else f"column {column}"


def warnings(expression: str) -> list[InputWarning]:
    """For a filter that `program` accepts, from left to right. Blocks for a moment."""
    tree = syntax.parse(expression)
    shapes = inference.infer(tree)
    findings = [*_not_boolean(tree, shapes, "it matches no event: its result"), *_too_deep(tree, shapes)]
    for node in shapes:
        for check in (_unknown_field, _conditions, _wrong_type, _invalid_value):
            findings += check(node, shapes)
    findings.sort(key=lambda finding: finding[0].offset)
    return [
        InputWarning(code, f"filter, {_place(expression, node.offset)}: {message}")
        for node, code, message in findings[:_MAX_WARNINGS]
    ]
