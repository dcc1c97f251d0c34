"""Parsing `traceparent`, the `OTEL_*` variables, and the bounds on spans."""

import asyncio
import os
import threading
import time

import msgspec
import pytest

from pombo.kafka.records import EventBatch, encode_record
from pombo.model.events import Event, erased
from pombo.model.traces import parse_traceparent
from pombo.runtime import spans, tracing

IDS = "4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7"
SAMPLED, UNSAMPLED = f"00-{IDS}-01", f"00-{IDS}-00"
ON = {"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}


@pytest.mark.parametrize(
    ("header", "parsed"),
    [
        (SAMPLED, SAMPLED),
        (f" \t00-{IDS}-03 ", f"00-{IDS}-03"),
        (f"01-{IDS}-09", SAMPLED),
        (f"cc-{IDS}-08-more", UNSAMPLED),
        (f"cc-{IDS}-01more", None),
        (f"ff-{IDS}-01", None),
        (SAMPLED + "-more", None),
        (SAMPLED + "\n", None),
        (SAMPLED[:-1], None),
        (SAMPLED.upper(), None),
        (f"00-{'0' * 32}-{IDS[33:]}-01", None),
        (f"00-{IDS[:32]}-{'0' * 16}-01", None),
        (f"{SAMPLED},{SAMPLED}", None),
        ("", None),
    ],
)
def test_a_header_is_read_as_the_specification_says(header, parsed):
    assert parse_traceparent(header) == parsed


def test_an_event_without_a_trace_takes_no_more_room_on_kafka():
    fields = ["id", "type", "source", b"1", 5, "key", None, None, None, None, False]
    assert encode_record(EventBatch("w", [Event(*fields)])) == b"\x01" + msgspec.msgpack.encode(
        ["w", [fields]]
    )


def test_an_event_that_is_erased_on_its_way_loses_its_trace():
    assert erased(Event("id", "type", "source", b"1", 5, traceparent=SAMPLED)).traceparent is None


class Exporter:
    """Stands for the network, and holds each batch until `may_answer` is set."""

    def __init__(self):
        self.spans, self.may_answer, self.was_called = [], threading.Event(), threading.Event()
        self.may_answer.set()

    def export(self, batch):
        self.was_called.set()
        self.may_answer.wait(30)
        self.spans += batch

    def shutdown(self):
        pass


@pytest.fixture
def exporter(monkeypatch):
    exporter = Exporter()
    monkeypatch.setattr(spans, "OTLPSpanExporter", lambda: exporter)
    monkeypatch.setattr(spans, "_FLUSH_SECONDS", 30)
    yield exporter
    exporter.may_answer.set()


@pytest.fixture
def exporting(monkeypatch):
    def exporting(**variables):
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(f"OTEL_{name}", value)
        return tracing.exporting()

    return exporting


def record(traceparent=SAMPLED, workspace="w"):
    tracing.spans.record("store", traceparent, workspace, time.time(), {})


@pytest.mark.parametrize(
    ("variables", "is_on", "warning"),
    [
        ({"SERVICE_NAME": "a", "EXPORTER_OTLP_ENDPOINT": ""}, False, ""),
        (ON, True, ""),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:4318/spans"}, True, ""),
        ({"TRACES_EXPORTER": "otlp"}, True, ""),
        (ON | {"SDK_DISABLED": "TRUE"}, False, ""),
        (ON | {"TRACES_EXPORTER": "none"}, False, ""),
        (ON | {"TRACES_EXPORTER": "zipkin"}, False, "must be otlp or none"),
        (ON | {"EXPORTER_OTLP_PROTOCOL": "grpc"}, False, "http/protobuf"),
        (ON | {"EXPORTER_OTLP_PROTOCOL": "grpc", "EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf"}, True, ""),
        (ON | {"BSP_MAX_QUEUE_SIZE": "-1"}, False, "max_queue_size"),
    ],
)
async def test_the_variables_that_turn_spans_on(exporter, exporting, caplog, variables, is_on, warning):
    async with exporting(**variables):
        assert bool(tracing.spans) == is_on
    assert warning in caplog.text if warning else not caplog.text


async def test_a_header_that_cannot_be_parsed_is_not_logged(exporting, caplog):
    async with exporting(**ON, EXPORTER_OTLP_HEADERS="Bearer s3cret"):
        assert "name=value" in caplog.text and "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({}, 1),
        ({"TRACES_SAMPLER": "always_on"}, 2),
        ({"TRACES_SAMPLER": "always_off"}, 0),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "0.5"}, 0),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "0.75"}, 2),
    ],
)
async def test_the_sampler_decides(exporter, exporting, variables, count):
    async with exporting(**ON, **variables):
        record(SAMPLED)
        record(UNSAMPLED)
    assert len(exporter.spans) == count


async def test_a_workspace_and_a_process_each_have_a_budget_that_only_sampled_spans_spend(
    exporter, exporting, monkeypatch
):
    monkeypatch.setattr(spans, "WORKSPACE_SPANS_PER_SECOND", 0.001)
    monkeypatch.setattr(spans, "PROCESS_SPANS_PER_SECOND", 0.0025)
    monkeypatch.setattr(spans, "BURST_SECONDS", 2000)
    async with exporting(**ON):
        for workspace in "abcd":
            for traceparent in [UNSAMPLED] * 10 + [SAMPLED] * 10:
                record(traceparent, workspace)
    assert "".join(each.attributes["pombo.workspace"] for each in exporter.spans) == "aabbc"


async def test_a_receiver_that_hangs_holds_few_spans_and_does_not_hold_the_end(
    exporter, exporting, monkeypatch
):
    monkeypatch.setattr(spans, "_FLUSH_SECONDS", 0.01)
    exporter.may_answer.clear()
    async with exporting(**ON, BSP_MAX_QUEUE_SIZE="10", BSP_MAX_EXPORT_BATCH_SIZE="1"):
        record()
        assert await asyncio.to_thread(exporter.was_called.wait, 30)
        for _ in range(100):
            record()
    assert exporter.spans == []
    [flushing] = [each for each in threading.enumerate() if each.name == "pombo-spans"]
    exporter.may_answer.set()
    flushing.join()
    assert len(exporter.spans) == 11
