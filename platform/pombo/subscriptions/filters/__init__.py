"""CEL filters over the envelope. `judge.program` names the steps from a filter's text to what the library runs."""

from pombo.subscriptions.filters.judge import MAX_BYTES, Judge, check, program
from pombo.subscriptions.filters.lint import warnings

__all__ = ["MAX_BYTES", "Judge", "check", "program", "warnings"]
