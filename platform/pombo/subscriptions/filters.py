"""CEL filters over the envelope. A filter that has been accepted never raises, whatever the event."""

import json
import logging
from functools import lru_cache, partial
from typing import Any

import re2

from pombo.errors import PomboError
from pombo.model.validation import SURROGATE_ESCAPE
from pombo.subscriptions.cel_rewriter import refusal, rewrite

log = logging.getLogger(__name__)

MAX_BYTES = 1024
_REGEX_BYTES = 128 * 1024
_REGEX_STEPS_A_POINT = 10
_INTEGER_DIGITS = 20

# The library logs each failing call, which here only means that the event does not pass.
logging.getLogger("cel").setLevel(logging.CRITICAL)


def _cel() -> Any:
    """Imported on first use: it takes most of a second, which a process without filters need not pay."""
    import cel

    return cel


def _is_failure(error: BaseException) -> bool:
    """A Rust panic arrives as a `BaseException`, of a class that cannot be imported."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


@lru_cache(maxsize=1024)
def _regex(pattern: str) -> Any:
    options = re2.Options()
    options.max_mem, options.never_capture, options.log_errors = _REGEX_BYTES, True, False
    return re2.compile(pattern.encode(), options)


def _regex_cost(literal: str) -> int:
    if not isinstance(pattern := _cel().evaluate(literal), str):
        raise refusal("must give matches() its pattern as a string")
    try:
        return int(_regex(pattern).programsize) // _REGEX_STEPS_A_POINT + 1
    except re2.error as error:
        raise refusal(f"has a pattern that RE2 refuses: {error.args[0].decode(errors='replace')}") from None


def _compile(expression: str) -> Any:
    try:
        return _cel().compile(expression)
    except BaseException as error:
        if not _is_failure(error):
            raise
        cause = str(error).rpartition("ERROR: <input>:")[2].partition("\n")[0]
        raise refusal(f"does not compile: {cause[:300]}") from None


@lru_cache(maxsize=4096)
def program(expression: str) -> Any:
    """Blocks for a moment. Raises `invalid_subscription`."""
    if len(expression.encode()) > MAX_BYTES:
        raise refusal(f"must be at most {MAX_BYTES} bytes")
    _compile(expression)
    return _compile(rewrite(expression, _regex_cost))


def stored_program(expression: str) -> Any:
    """Never raises: a filter that a newer library refuses passes nothing, and other tenants' events go on."""
    try:
        return program(expression)
    except PomboError as error:
        log.error("a subscription gets nothing until it is patched and rewound: its %s", error.message)
        return program("false")


def _search(text: str, pattern: str) -> bool:
    return _regex(pattern).search(text.encode()) is not None


def _keep(kept: list[Any], value: Any) -> bool:
    kept.append(value)
    return True


def _fold(kept: list[Any], name: str, _: bool) -> Any:
    """A loop's result, from what it kept for each element; None stands for an element on which it failed."""
    values = kept.copy()
    kept.clear()
    if name in ("exists", "all") and (decisive := name == "exists") in values:
        return decisive
    if None in values:
        raise ValueError("the loop failed on an element")
    if name == "list":
        return [item for items in values for item in items]
    return values.count(True) == 1 if name == "exists_one" else name == "all"


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) <= _INTEGER_DIGITS else float(digits)


_decode = json.JSONDecoder(parse_int=_integer).decode


def _parse(envelope: bytes) -> Any:
    """Makes room for all JSON: a number out of range is rounded, and half a surrogate pair becomes U+FFFD."""
    return _decode(
        SURROGATE_ESCAPE.sub(lambda match: b"\\ufffd" if match[1] else match[0], envelope).decode()
    )


class Judge:
    """Runs filters on one event after another, in one thread."""

    def __init__(self) -> None:
        self._kept: list[Any] = []
        functions = {
            "search": _search,
            "keep": partial(_keep, self._kept),
            "fold": partial(_fold, self._kept),
        }
        self._context = _cel().Context(functions=functions)

    def verdicts(self, envelope: bytes, programs: list[Any]) -> list[bool]:
        """Converts the envelope once for all the programs."""
        try:
            self._context.add_variable("event", _parse(envelope))
        except (ValueError, RecursionError):
            return [False] * len(programs)
        return [self._passes(each) for each in programs]

    def _passes(self, compiled: Any) -> bool:
        self._kept.clear()
        try:
            return compiled.execute(self._context) is True
        except BaseException as error:
            if not _is_failure(error):
                raise
            return False
