"""The only file that touches the CEL library."""

import logging
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from pombo.errors import PomboError

# The library logs each failing call, which here only means that the event does not pass.
logging.getLogger("cel").setLevel(logging.CRITICAL)


def refusal(reason: str) -> PomboError:
    return PomboError("invalid_subscription", f"filter {reason}")


def _cel() -> Any:
    """Imported on first use, and without its command line, which would take most of a second and 20 MB."""
    sys.modules.setdefault("cel.cli", ModuleType("cel.cli"))
    import cel

    return cel


def _is_failure(error: BaseException) -> bool:
    """A Rust panic arrives as a `BaseException`, of a class that cannot be imported."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def compile(expression: str) -> Any:
    """Raises `invalid_subscription`."""
    try:
        return _cel().compile(expression)
    except BaseException as error:
        if not _is_failure(error):
            raise
        cause = str(error).rpartition("ERROR: <input>:")[2].partition("\n")[0]
        raise refusal(f"does not compile: {cause[:300]}") from None


def context(functions: dict[str, Callable[..., Any]]) -> Any:
    return _cel().Context(functions=functions)


def execute(compiled: Any, context: Any = None) -> Any:
    """The result, or None if the expression fails."""
    try:
        return compiled.execute(context)
    except BaseException as error:
        if not _is_failure(error):
            raise
        return None
