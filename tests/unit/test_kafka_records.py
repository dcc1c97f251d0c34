"""What a producer's bytes become, without a broker."""

import json
from types import SimpleNamespace

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from pombo.errors import PomboError
from pombo.kafka import batches
from pombo.kafka.broker import Fetched
from pombo.model import ids
from pombo.sources.kafka.records import Ids, Source, event_of

SOURCE = Source("1", "orders", None, None)
BINARY = {"ce_specversion": b"1.0", "ce_id": b"7", "ce_source": b"/shop", "ce_type": b"a.b"}
STRUCTURED = {"content-type": b"application/cloudevents+json; charset=UTF-8"}
ATTRIBUTES = b'"specversion":"1.0","id":"7","source":"/shop","type":"a.b"'
DEEP = b"[" * 20_000 + b"]" * 20_000


def read(value, headers=None, key=None, source=SOURCE):
    record = SimpleNamespace(value=value, key=key, headers=list((headers or {}).items()))
    return event_of(record, source, "0" * 26, 0)


ACCEPTED = {
    "plain": (b'{"type":"a.b","data":{"z": 1.0, "a":1e400}}', {}, b'{"z": 1.0, "a":1e400}'),
    "byte-order mark": ('\ufeff{"type":"a.b","data":"é"}'.encode(), {}, '"é"'.encode()),
    "pretty": (b'{\r\n "type": "a.b",\r\n "data": [\r\n  1,\r\n  2\r\n ]\r\n}\r\n', {}, b"[1,2]"),
    "a request's body": (b'{"event":{"type":"a.b","data":null}}', {}, b"null"),
    "other headers": (b'{"type":"a.b","data":1}', {"traceparent": None, "content-type": b"text/plain"}, b"1"),
    "half a pair": (rb'{"type":"a.b","data":"\ud800"}', {}, rb'"\ud800"'),
    "binary": (b'\xef\xbb\xbf{\n "n": 1\n}\n', BINARY, b'{"n": 1}'),
    "binary, no data": (None, BINARY, b"null"),
    "binary, bare text": (b"hello\n", BINARY, rb'"hello\n"'),
    "binary, text": (b"12", {**BINARY, "Content-Type": b"text/plain"}, b'"12"'),
    "binary, half a pair": (rb'"\ud800"', BINARY, rb'"\ud800"'),
    "structured": (b'{%b,"subject":"x","data":[1, 2]}' % ATTRIBUTES, STRUCTURED, b"[1, 2]"),
    "structured, no header": (b"\xef\xbb\xbf{%b}" % ATTRIBUTES, {}, b"null"),
    "structured, base64": (b'{%b,"data_base64":"WzFd"}' % ATTRIBUTES, STRUCTURED, b"[1]"),
    "structured, half a pair": (rb'{%b,"data":"\\\ud800"}' % ATTRIBUTES, STRUCTURED, rb'"\\\ud800"'),
}
REFUSED = {
    "tombstone": (None, {}, "invalid_body"),
    "not JSON": (b"type=a.b", {}, "invalid_body"),
    "two values": (b'{"type":"a.b","data":1},"tier":"basic"', {}, "invalid_body"),
    "an array": (b'[{"type":"a.b","data":1}]', {}, "invalid_body"),
    "not UTF-8": (b'{"type":"a.b","data":"\xe9"}', {}, "invalid_body"),
    "two events": (b'{"events":[{"type":"a","data":1},{"type":"a","data":1}]}', {}, "invalid_body"),
    "own source": (b'{"type":"a.b","data":1,"source":"x"}', {}, "invalid_body"),
    "type": (b'{"type":"Order Paid","data":1}', {}, "invalid_type"),
    "no data": (b'{"type":"a.b"}', {}, "data_required"),
    "field": (b'{"type":"a.b","data":1,"extra":1}', {}, "unknown_field"),
    "key": (b'{"type":"a.b","data":1,"idempotency_key":""}', {}, "invalid_idempotency_key"),
    "customer": (b'{"type":"a.b","data":1,"customer":"a b"}', {}, "invalid_event"),
    "large": (b'{"type":"a.b","data":"%b"}' % (b"x" * 16_383), {}, "payload_too_large"),
    "huge": (b" " * 900_000, {}, "payload_too_large"),
    "deep": (b'{"type":"a.b","data":%b}' % DEEP, {}, "invalid_event"),
    "binary, deep": (DEEP, BINARY, "invalid_event"),
    "binary, no id": (b"1", {**BINARY, "ce_id": None}, "invalid_event"),
    "binary, header's bytes": (b"1", {**BINARY, "ce_id": b"\xff"}, "invalid_event"),
    "binary, bytes": (b"\xff\0", BINARY, "invalid_event"),
    "binary, not its type": (b"{", {**BINARY, "content-type": b"application/json"}, "invalid_event"),
    "binary, type": (b"1", {**BINARY, "ce_type": b"Order Paid"}, "invalid_type"),
    "structured, deep": (b'{%b,"data":%b}' % (ATTRIBUTES, DEEP), STRUCTURED, "invalid_event"),
    "structured, base64": (b'{%b,"data_base64":"!"}' % ATTRIBUTES, STRUCTURED, "invalid_event"),
    "structured, a batch": (b"[{%b}]" % ATTRIBUTES, STRUCTURED, "invalid_event"),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_a_value_as_producers_send_it_keeps_its_data(case):
    value, headers, data = ACCEPTED[case]
    event = read(value, headers)
    assert (event.type, event.source, event.data) == ("a.b", "source:orders", data)


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_value_is_refused_under_the_code_that_http_gives(case):
    value, headers, code = REFUSED[case]
    with pytest.raises(PomboError) as refusal:
        read(value, headers)
    assert refusal.value.code == code


def test_the_key_is_the_ordering_key_unless_the_event_has_one():
    plain, own = b'{"type":"a","data":1}', b'{"type":"a","data":1,"ordering_key":"own"}'
    keys = [read(plain, key="é".encode()), read(plain, key=b""), read(own, key=b"\xff")]
    assert [each.ordering_key for each in keys] == ["é", None, "own"]
    for key in (b"\xff", b"\0\0\0\7", b"k" * 257):
        with pytest.raises(PomboError, match="the record's key must be text"):
            read(plain, key=key)


def test_a_source_s_customer_and_prefix_bind_its_events():
    source = SOURCE._replace(type_prefix="shop", customer="acme")
    event = read(b"1", BINARY, source=source)
    assert (event.type, event.customer) == ("shop.a.b", "acme")
    with pytest.raises(PomboError, match="only for the customer acme"):
        read(b"1", {**BINARY, "ce_customer": b"globex"}, source=source)


def test_a_cloud_event_s_source_and_id_make_its_idempotency_key():
    variants = [{}, {"ce_source": b"/till"}, {"ce_id": b"8" * 300}, {"ce_id": b"8" * 301}, {"ce_id": b"\n"}]
    keys = [read(b"1", BINARY | each).idempotency_key for each in variants]
    assert keys[0] == "source:orders /shop 7" == read(b"{%b}" % ATTRIBUTES).idempotency_key
    assert len(set(keys)) == len(variants)


@given(st.sampled_from([*ACCEPTED.values()]), st.integers(0, 100), st.integers(0, 3), st.binary(max_size=3))
def test_a_damaged_value_is_refused_or_gives_json_on_one_line(case, at, cut, inserted):
    value, headers, _ = case
    value = (value or b"")[:at] + inserted + (value or b"")[at + cut :]
    try:
        data = read(value, headers).data
    except PomboError:
        return
    json.loads(data.decode())
    assert b"\n" not in data


def test_ids_ascend_in_a_partition_and_differ_between_partitions_and_topics():
    at_ms, offsets = 1_800_000_000_123, [0, 1, 1023, 1024, 2**35]
    made = [Ids(b"a", 0).of(at_ms, offset) for offset in offsets]
    assert ids.are_ulids(made)
    assert made == sorted(set(made))
    assert {ids.milliseconds_of(each) for each in made} == {at_ms}
    assert len({made[0], Ids(b"a", 1).of(at_ms, 0), Ids(b"b", 0).of(at_ms, 0)}) == 3


def batch(values, codec, base_offset=0):
    builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 2**30)
    for offset, value in enumerate(values):
        builder.append(offset, 0, None, value, [])
    return base_offset.to_bytes(8) + bytes(builder.build())[8:]


async def records_of(data, offset=0):
    return [each async for run in batches.runs(Fetched(0, [], data), offset) for each in run.records]


@pytest.mark.parametrize("codec", [0, 1, 2, 3, 4])
async def test_a_large_batch_is_read_from_its_middle_and_a_cut_one_is_left(codec):
    values = [b"%04d" % number * 500 for number in range(600)]
    records = await records_of(batch(values, codec) + batch(values, codec, 600)[:-1], offset=300)
    assert [(each.offset, each.value) for each in records] == list(enumerate(values))[300:]


async def test_a_batch_that_is_damaged_or_swells_past_the_bound_costs_only_itself():
    swollen = batch([bytes(batches.MAX_BATCH_BYTES), b"lost"], 4)
    damaged = batch([b"first"], 0, 2).replace(b"first", b"frist")
    *unreadable, good = await records_of(swollen + damaged + batch([b"good"], 4, 3))
    assert [(each.offset, each.records) for each in unreadable] == [(0, 2), (2, 1)]
    assert (good.offset, good.value) == (3, b"good")


async def test_a_huge_record_costs_only_itself():
    first, huge, last = await records_of(batch([b"first", bytes(2**21), b"last"], 4))
    assert (first.value, huge.offset, huge.code, last.value) == (b"first", 1, "payload_too_large", b"last")
