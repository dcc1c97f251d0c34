"""Logs: one line a record, as text or JSON. Nothing logs a secret, a ticket or a payload."""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from types import TracebackType

from pombo.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

# They report each retry of an outage, and may quote a record; Pombo reports the outage itself.
_MUTED = ("aiobotocore", "aiokafka", "aiormq", "botocore", "faust", "mode")
_WARNINGS_ONLY = ("uvicorn", "websockets", "yoyo", "httpx")


def _trace(error: BaseException) -> str:
    """Where an error and its causes arose. Their messages are left out: they may quote a row or an argument."""
    chain = [error]
    while (cause := error.__cause__ or error.__context__) and cause not in chain:
        chain.append(error := cause)
    return "\ncaused by ".join(
        "\n".join([type(each).__name__, *map(str.rstrip, traceback.format_tb(each.__traceback__))])
        for each in chain
    )


class _OneLine(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if current := request_id.get():
            fields["request_id"] = current
        if record.exc_info and (error := record.exc_info[1]):
            fields["traceback"] = _trace(error)
        if self._as_json:
            return json.dumps(fields)
        line = " ".join(fields.values())
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def _first_line_only(record: logging.LogRecord) -> bool:
    record.msg, record.args = record.getMessage().partition("\n")[0], None
    return True


def _log_crash(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    logging.getLogger("pombo").critical("the process failed", exc_info=error)


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine(settings.log_format == "json"))
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    logging.captureWarnings(True)
    sys.excepthook = _log_crash
    # asyncio reports a failed task by its `repr`, which holds the error's message.
    logging.getLogger("asyncio").addFilter(_first_line_only)
    for name in _WARNINGS_ONLY:
        logging.getLogger(name).setLevel(logging.WARNING)
    for name in _MUTED:
        logging.getLogger(name).setLevel(
            logging.WARNING if settings.log_level == "debug" else logging.CRITICAL + 1
        )
