"""Compiles filters, and runs them on envelopes. A filter that has been accepted never raises, whatever the event."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from pombo.errors import PomboError
from pombo.model.validation import without_lone_surrogates
from pombo.subscriptions.filters import cost, functions, inference, library, syntax
from pombo.subscriptions.filters.rewriter import rewrite

MAX_BYTES = 1024
_INTEGER_DIGITS = 20


class Program(NamedTuple):
    compiled: Any
    points: int  # see `cost`


@lru_cache(maxsize=4096)
def program(expression: str) -> Program:
    """Blocks for a moment. Raises `invalid_subscription`."""
    if len(expression.encode(errors="replace")) > MAX_BYTES:
        raise library.refusal(f"must be at most {MAX_BYTES} bytes")
    tree = syntax.parse(expression)
    shapes = inference.infer(tree)
    points = cost.check(tree)
    try:
        return Program(library.compile(rewrite(tree, shapes)), points)
    except PomboError:
        # Corrections add levels, and the library takes 96. A filter with none to spare runs, and has a warning.
        return Program(library.compile(rewrite(tree, shapes, corrected=False)), points)


def check(expression: str, customer: str | None) -> None:
    """For a filter that is being set; a customer's has a smaller budget. Blocks and raises as `program` does."""
    if program(expression).points > cost.MAX_CUSTOMER_COST and customer is not None:
        raise library.refusal(
            "does too much for a customer's filter: keep to comparisons, short patterns and one simple loop"
        )


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) <= _INTEGER_DIGITS else float(digits)


_decode = json.JSONDecoder(parse_int=_integer).decode


def _parse(envelope: bytes) -> Any:
    """Makes room for all JSON: a number out of range is rounded, and half a surrogate pair becomes U+FFFD."""
    return _decode(without_lone_surrogates(envelope).decode())


class Judge:
    """Runs filters on one event after another, in one thread."""

    def __init__(self) -> None:
        self._kept: list[Any] = []
        self._context = library.context(functions.by_name(self._kept))
        self._envelope = b""
        self._is_readable = False

    def passes(self, envelope: bytes, program: Program) -> bool:
        """Converts the envelope only if it is not the last call's."""
        if envelope is not self._envelope:
            self._envelope = envelope
            try:
                self._context.add_variable("event", _parse(envelope))
                self._is_readable = True
            except (ValueError, RecursionError):
                self._is_readable = False
        self._kept.clear()
        return self._is_readable and library.execute(program.compiled, self._context) is True
