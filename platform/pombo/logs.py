"""Logs: one line a record, as text or JSON. Nothing logs a secret, a ticket or a payload."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from pombo.settings import Settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

# They report each retry of an outage, and may quote a record; Pombo reports the outage itself.
_MUTED = ("aiokafka", "faust", "mode")
_WARNINGS_ONLY = ("uvicorn", "websockets", "yoyo", "httpx")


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
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(fields)
        line = " ".join(fields.values())
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine(settings.log_format == "json"))
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    logging.captureWarnings(True)
    for name in _WARNINGS_ONLY:
        logging.getLogger(name).setLevel(logging.WARNING)
    for name in _MUTED:
        logging.getLogger(name).setLevel(
            logging.WARNING if settings.log_level == "debug" else logging.CRITICAL + 1
        )
