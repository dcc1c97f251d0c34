"""Trace headers, and an OTLP/HTTP receiver on loopback."""

import secrets
from dataclasses import dataclass

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.receiver import Receiver
from tests.support.stack import eventually
from tests.support.tenant import expect


def new_traceparent(flags="01"):
    return f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-{flags}"


async def publish_traced(tenant, traceparent, count=1, **fields):
    """One call. Returns the events' ids."""
    events = [{"type": "order.paid", "data": None, **fields}] * count
    answer = await tenant.http.post("/events", json={"events": events}, headers={"traceparent": traceparent})
    return [each["event_id"] for each in expect(answer, 202)["accepted"]]


@dataclass
class Span:
    name: str
    parent: str  # the trace's id and the parent's, as a traceparent has them
    service: str
    attributes: dict
    has_failed: bool
    seconds: float


def _attributes(message):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in message.attributes}


class Collector(Receiver):
    @property
    def variables(self):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{self.host}:{self.port}",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
        }

    @property
    def spans(self):
        return [
            Span(
                span.name,
                f"{span.trace_id.hex()}-{span.parent_span_id.hex()}",
                _attributes(resource.resource)["service.name"],
                _attributes(span),
                span.status.code == span.status.STATUS_CODE_ERROR,
                (span.end_time_unix_nano - span.start_time_unix_nano) / 1e9,
            )
            for request in self.requests
            for resource in ExportTraceServiceRequest.FromString(request.body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]

    def children(self, traceparent):
        return [each for each in self.spans if each.parent in traceparent]

    async def wait_for_children(self, traceparent, count):
        await eventually(lambda: len(self.children(traceparent)) >= count)
        return self.children(traceparent)
