"""Whether this process sends spans. OpenTelemetry's SDK is imported only if the `OTEL_*` variables ask for that."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from prometheus_client import Counter

if TYPE_CHECKING:
    from pombo.runtime.spans import Spans

log = logging.getLogger(__name__)

_PROTOCOL = "http/protobuf"
_SKIPPED = Counter("pombo_spans_skipped", "Spans that were not made, because their budget was spent.")

spans: "Spans | None" = None


def _variable(*names: str) -> str:
    """The first that is set."""
    return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")


def _is_wanted() -> bool:
    if _variable("SDK_DISABLED") == "true":
        return False
    if exporters := _variable("TRACES_EXPORTER"):
        return exporters != "none"
    return bool(_variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT"))


def _open() -> "Spans":
    """Raises `ValueError` for what the variables ask and Pombo cannot do."""
    if "otlp" not in map(str.strip, (_variable("TRACES_EXPORTER") or "otlp").split(",")):
        raise ValueError("OTEL_TRACES_EXPORTER must be otlp or none")
    if _variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") not in ("", _PROTOCOL):
        raise ValueError(
            f"set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to {_PROTOCOL}, and use the receiver's HTTP port"
        )
    from pombo.runtime.spans import Spans

    return Spans(_SKIPPED.inc)


@asynccontextmanager
async def exporting() -> AsyncIterator[None]:
    """Sets `spans` meanwhile. A cluster may give these variables to every process, so a wrong one stops no role."""
    global spans
    try:
        spans = _open() if _is_wanted() else None
    except ValueError as error:
        log.warning("no spans are sent: %s", error)
    try:
        yield
    finally:
        if spans:
            spans.close()
        spans = None
