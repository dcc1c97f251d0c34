"""Spans for an OTLP receiver. Each is made once its work is over, as a child of the publisher's span.

The SDK sends them from a thread, out of a bounded queue that drops the oldest.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Literal

from cachetools import LRUCache
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import SpanKind, StatusCode, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

# Any publisher can set the sampled flag, and a span takes time from the loop that all workspaces share.
WORKSPACE_SPANS_PER_SECOND = 100
PROCESS_SPANS_PER_SECOND = 500
BURST_SECONDS = 4
_MAX_WORKSPACES = 10_000
_MAX_PARENTS = 4096
_FLUSH_SECONDS = 0.5

Name = Literal["accept", "store", "attempt"]
_KINDS = {"accept": SpanKind.SERVER, "store": SpanKind.INTERNAL, "attempt": SpanKind.CLIENT}


class _Budget:
    """A token bucket."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._filled_at = time.monotonic()
        self.tokens: float = per_second * BURST_SECONDS

    def has_token(self) -> bool:
        now = time.monotonic()
        earned = (now - self._filled_at) * self._per_second
        self.tokens, self._filled_at = min(self.tokens + earned, self._per_second * BURST_SECONDS), now
        return self.tokens >= 1


def _without_header(record: logging.LogRecord) -> bool:
    """The SDK quotes a header that it cannot parse, and that is mostly a credential."""
    record.msg, record.args = (
        "a header in OTEL_EXPORTER_OTLP_HEADERS is left out: write it as name=value",
        None,
    )
    return True


def _resource() -> Resource:
    resource = Resource.create()
    is_unnamed = str(resource.attributes[SERVICE_NAME]).startswith("unknown_service")
    return resource.merge(Resource({SERVICE_NAME: "pombo"})) if is_unnamed else resource


class Spans:
    def __init__(self, count_skipped: Callable[[], None]) -> None:
        """Raises `ValueError` if the SDK refuses a variable."""
        logging.getLogger("opentelemetry.util.re").addFilter(_without_header)
        # Not the global provider, with which FastAPI would add spans that hold URLs and errors' messages.
        self._provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("pombo")
        self._count_skipped = count_skipped
        self._budget = _Budget(PROCESS_SPANS_PER_SECOND)
        self._budgets: LRUCache[str, _Budget] = LRUCache(_MAX_WORKSPACES)
        self._sampled_parent = lru_cache(_MAX_PARENTS)(self._sample)

    def _sample(self, traceparent: str) -> Context | None:
        """Every sampler that a variable can name decides by the parent alone, and so alike in all processes."""
        parent = TraceContextTextMapPropagator().extract({"traceparent": traceparent})
        trace_id = get_current_span(parent).get_span_context().trace_id
        decision = self._provider.sampler.should_sample(parent, trace_id, "").decision
        return parent if decision is Decision.RECORD_AND_SAMPLE else None

    def _spend(self, workspace: str) -> bool:
        if (own := self._budgets.get(workspace)) is None:
            own = self._budgets[workspace] = _Budget(WORKSPACE_SPANS_PER_SECOND)
        if not (own.has_token() and self._budget.has_token()):
            self._count_skipped()
            return False
        own.tokens -= 1
        self._budget.tokens -= 1
        return True

    def record(
        self,
        name: Name,
        traceparent: str,
        workspace: str,
        began: float,
        attributes: Mapping[str, str | int | None],
        error: str | None = None,
    ) -> None:
        """For work from the Unix time `began` until now. It never waits.

        `error` is a code. Neither it nor an attribute may hold what a publisher or a receiver has written.
        """
        if (parent := self._sampled_parent(traceparent)) is None or not self._spend(workspace):
            return
        every = {"pombo.workspace": workspace, "error.type": error, **attributes}
        known = {key: value for key, value in every.items() if value is not None}
        span = self._tracer.start_span(name, parent, _KINDS[name], known, start_time=int(began * 1e9))
        if error:
            span.set_status(StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        """Sends what is queued, if the receiver takes it at once. The SDK alone would wait 30 s."""
        flushing = threading.Thread(target=self._provider.shutdown, name="pombo-spans", daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)
