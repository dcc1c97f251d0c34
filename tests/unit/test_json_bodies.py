"""Bodies that are costly or tricky to read."""

import json
import sys
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pombo.errors import PomboError
from pombo.model.validation import Strict, convert, parse_object
from pombo.publish import jsontext
from pombo.publish.validation import one_line, parse_request, validate
from pombo.sources import places
from pombo.sources.providers import values

GOOD = b'{"type":"a","data":1}'


def event(data, more=b""):
    return b'{"type":"a",%b"data":%b}' % (more, data)


def nested(depth, inner=b""):
    return b"[" * depth + inner + b"]" * depth


def outcomes(*events):
    """For each event, the event as it is accepted or the code of its rejection. Or the code for the whole."""
    try:
        parsed, tier = parse_request(b'{"tier":"advanced","events":[%b]}' % b",".join(events))
    except PomboError as error:
        return error.code

    def outcome(new):
        try:
            return new.code if isinstance(new, PomboError) else validate(new, tier, "id", "app", 0)
        except PomboError as error:
            return error.code

    return [outcome(new) for new in parsed]


def lines_run(function, *arguments):
    """Unlike a time, this is the same on every machine."""
    count = 0

    def trace(frame, kind, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return function(*arguments), count
    finally:
        sys.settrace(before)


@pytest.mark.parametrize(
    ("costly", "code"),
    [
        (event(b'"%b"' % (rb"\\" * 500_000)), "payload_too_large"),
        (event(b'"%b"' % (rb"\"" * 500_000)), "payload_too_large"),
        (event(b'"%b"' % (rb"\ud800" * 200_000)), "payload_too_large"),
        (event(b"[%b1]" % (b"1," * 500_000)), "payload_too_large"),
        (event(b"1", b'"tier":"%b",' % (b"a " * 500_000)), "invalid_event"),
        (event(b"1", b'"seat":"%b",' % (rb"\ud83d\ude00" * 100_000)), "invalid_event"),
    ],
    ids=["backslashes", "quotes", "surrogates", "numbers", "words", "pairs"],
)
def test_no_python_runs_for_each_escape_beside_a_deep_event(costly, code):
    (deep, other, good), count = lines_run(outcomes, event(nested(5000)), costly, GOOD)

    assert (deep, other, good.data) == ("invalid_event", code, b"1")
    assert count < 8000


def test_no_python_runs_for_each_bracket_line_name_or_surplus_event():
    names = b"".join(b'"%d":0,' % number for number in range(50_000))
    (brackets, lines, unknown), count = lines_run(
        outcomes,
        event(b"[%b1]" % (b"[]," * 10_000)),
        event(b"[%b1]" % (b"1,\n" * 10_000)),
        event(b"1", names),
    )

    assert (len(brackets.data), len(lines.data), unknown) == (30_003, 20_003, "unknown_field")
    assert count < 8000
    assert outcomes(*[b"1"] * 100) == ["invalid_event"] * 100
    assert outcomes(*[b"1"] * 101) == outcomes(*[b"1"] * 100_000) == "invalid_body"


@pytest.mark.parametrize(
    "text",
    [rb'"\ud800"', rb'"\uDC00\uD83d"', rb'"\\ud800 \\udx \\\ud800"', rb'"\/ \\/ \u0800"', '"þÿ"'.encode()],
)
def test_data_beside_a_bad_event_keeps_its_bytes(text):
    _, accepted = outcomes(b"1", event(text, rb'"idempotency_key":"\ud83d\ude00 \\ud800",'))

    assert (accepted.data, accepted.idempotency_key) == (text, "😀 \\ud800")


@pytest.mark.parametrize("text", [rb'"\udxyz"', rb'"\uD80"', rb'"\ud"', rb"\ud800", rb'"\u12\ud800"'])
def test_a_mask_does_not_hide_a_malformed_escape(text):
    assert outcomes(GOOD, event(text)) == "invalid_body"


def test_a_name_with_a_surrogate_is_unknown_and_hides_no_other():
    assert outcomes(event(b"1", rb'"\ud83d\ude00":1,')) == ["unknown_field"]
    assert outcomes(event(b"1", rb'"\ud800":1,"source":null,')) == "invalid_body"
    with pytest.raises(PomboError, match="name or the tier is unknown"):
        parse_request(rb'{"\ud800":1}')


def test_no_depth_near_the_interpreters_limit_costs_the_other_events():
    limit = sys.getrecursionlimit()
    for depth in range(limit - 150, limit + 10):
        deep, good = outcomes(event(nested(depth, rb'"\ud800"')), GOOD)
        assert (deep, good.data) == ("invalid_event", b"1")


TEXTS = st.text('[]{}"\\ \n\x85\xa0à\u2028u', max_size=6)
VALUES = st.recursive(
    TEXTS | st.none(), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3)
)


def depth_of(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


@settings(max_examples=150)
@given(VALUES, st.sampled_from([0, 60, 254, 300]))
def test_depth_and_layout_agree_with_a_parser(value, around):
    pretty = json.dumps(value, indent=1, ensure_ascii=False).encode()
    depth = around + depth_of(value)

    for limit in 0, 1, 2, 3, 61, 62, 64, 254:
        assert jsontext.is_deeper(nested(around, pretty), limit) == (depth > limit)
    flat = json.dumps(value, separators=(",", ": "), ensure_ascii=False).encode()
    assert one_line(pretty) == one_line(pretty.replace(b"\n", b" \r\n\t")) == flat


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"[%b1]" % (b"[]," * 25_000), "over 50000 commas"),
        (b"[%b1]" % ((b"9" * 4000 + b",") * 251), "over 1000000 digits"),
        (rb'"\\\uD800"', "half of a surrogate pair"),
        (rb'"\ud83d\ude00\ude00"', "half of a surrogate pair"),
        (rb'"\\ud800 \uD83D\uDE00" x', "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_body_is_refused_with_its_cause(value, cause):
    with pytest.raises(PomboError, match=cause):
        parse_object(b'{"a":%b}' % value)


def test_a_huge_value_is_not_echoed_and_still_gets_its_fields_code():
    class Shape(Strict):
        mode: Literal["pull"]

    with pytest.raises(PomboError) as caught:
        convert({"mode": "`$.a" * 100_000}, Shape, {"": "invalid_body", "mode": "invalid_delivery"})

    assert (caught.value.code, len(caught.value.message)) == ("invalid_delivery", 300)


def test_a_large_body_within_those_limits_is_read():
    fields = {"ids": ["evt_" + "1" * 26] * 20_000}

    assert parse_object(json.dumps(fields, indent=100).encode()) == fields


def test_a_value_that_is_no_choice_is_told_the_choices():
    class Inner(Strict):
        sizes: list[Literal["large", "small"]]

    class Outer(Strict):
        kind: Literal["a", "b"] | None = None
        inner: Inner | None = None

    for fields, ending in (
        ({"kind": "c"}, "`$.kind`: use one of 'a', 'b'"),
        ({"inner": {"sizes": ["small", "huge"]}}, "`$.inner.sizes[1]`: use one of 'large', 'small'"),
    ):
        with pytest.raises(PomboError) as raised:
            convert(fields, Outer, {"": "invalid_body"})
        assert raised.value.message.endswith(ending)


@pytest.mark.parametrize("read", [values.parse, lambda body: places.Request({}, b"", body).read_data(False)])
@pytest.mark.parametrize(
    ("body", "cause"),
    [(b'{"hush": 1,}', "trailing comma"), (b'{"hush": hush}', "(byte 9)"), (b'"hush"', "got `str`")],
)
def test_a_senders_bad_body_is_refused_with_the_cause_and_is_not_quoted(read, body, cause):
    with pytest.raises(PomboError) as refused:
        read(body)
    assert cause in refused.value.message
    assert "hush" not in refused.value.message
