"""Operators and functions give what CEL defines, where the library alone would not."""

import pytest

from pombo.subscriptions import filters
from tests.support.filters import passes

DATA = {
    "city": "São",
    "names": ["Zoë", "😀"],
    "at": "2026-01-01T23:00:00-03:00",
    "unix": 1767319200,
    "wait": "1.001s",
    "yes": True,
    "lowest": -(2**63),
    "one": 1.0,
    "half": 0.5,
    "list": [7, 8],
    "map": {"a": 1},
}
LATE = "timestamp('2025-12-31T23:30:15.250-03:00')"  # a Thursday, and another year, in UTC


@pytest.mark.parametrize(
    "expression",
    [
        "size('São') == 3 && '😀'.size() == 1 && size('e\\u0301') == 2 && size(bytes('São')) == 4",
        "size(event.data.city) == 3 && (event.data.city + 'ã').size() == 4 && size(event.data.map) == 1",
        "event.data.names.map(name, size(name)) == [3, 1]",
        "event.data.names.exists(string, size(string) == 1)",
        "timestamp('2026-01-01T23:00:00-03:00').getHours() == 2 && timestamp(event.data.at).getDate() == 2",
        f"[{LATE}.getFullYear(), {LATE}.getMonth(), {LATE}.getDate()] == [2026, 0, 1]",
        f"[{LATE}.getDayOfMonth(), {LATE}.getDayOfWeek(), {LATE}.getDayOfYear()] == [0, 4, 0]",
        f"[{LATE}.getMinutes(), {LATE}.getSeconds(), {LATE}.getMilliseconds()] == [30, 15, 250]",
        "timestamp('2026-01-01T00:00:00+05:45').getMinutes() == 15",
        f"{LATE}.getHours('America/Sao_Paulo') == 23 && {LATE}.getDayOfYear('-03:00') == 364",
        f"{LATE}.getMinutes('+05:45') == 15 && {LATE}.getHours('UTC') == 2",
        "timestamp('2026-07-01T12:00:00Z').getHours('Europe/Lisbon') == 13",
        "timestamp('2016-12-31T23:59:60Z') == timestamp('2017-01-01T00:00:00Z')",
        "timestamp(event.data.unix) == timestamp(event.data.at)",
        "int(timestamp(event.data.at)) == event.data.unix && int(timestamp('1969-12-31T23:59:59.5Z')) == -1",
        "string(timestamp(event.data.at)) == '2026-01-02T02:00:00Z'",
        "string(timestamp(event.time)) == event.time",
        "string(timestamp('2026-01-01T00:00:00Z') + duration('1ns')) == '2026-01-01T00:00:00.000000001Z'",
        "duration('1h') + timestamp(event.data.at) == timestamp('2026-01-02T03:00:00Z')",
        "duration(event.data.wait) == duration('1001ms') && duration('1.001s') == duration('1s1000us')",
        "duration('9223372036.854775807s') - duration('9223372036s') == duration('854775807ns')",
        "string(duration('1h1ms')) == '3600.001s' && string(duration('100s')) == '100s'",
        "string(duration('-1.5h')) == '-5400s' && string(duration('-1ns')) == '-0.000000001s'",
        "string(duration('0')) == '0s' && duration('+.5m') == duration('30.s')",
        "duration('2m3.456s').getMilliseconds() == 456 && duration('2m3.456s').getSeconds() == 123",
        "string(event.data.yes) == 'true' && string(1 > 2) == 'false' && string(b'\\xc3\\xa3') == 'ã'",
        "string(event.data.yes ? duration('1m') : 1) == '60s' && string([1, duration('1m')][0]) == '1'",
        "event.data.list[event.data.one] == 8 && event.data.list[0.0] == 7 && event.data.list[1u] == 8",
        "{1u: 'a'}[1] == 'a' && {1: 'a'}[1u] == 'a' && {1: 'a'}[event.data.one] == 'a'",
        "{18446744073709551615u: 'a'}[18446744073709551615u] == 'a' && {1u: 2} == {1: 2.0}",
        "event.data.one in {1: 0} && 1u in {1: 0} && 1 in {1u: 0} && size({1: 0, true: 0}) == 2",
        "!(event.data.half in {0: 0}) && !(event.data.one in event.data.map)",
        "-event.data.half == -0.5 && -event.data.list[0] == -7 && -(-1) == 1 && --1 == 1 && 1 - -1 == 2",
        "event.data.lowest == -9223372036854775808",
        "has((event.data.city))",
    ],
)
def test_true(expression):
    assert passes(expression, DATA)
    assert not passes(f"!({expression})", DATA)


@pytest.mark.parametrize(
    "expression",
    [
        "-event.data.yes",
        "-event.data.lowest",
        "-(-9223372036854775808)",
        "string(b'\\xc3')",
        "size(int)",
        "event.data.list + event.data.map",
        "event.data.list[event.data.half]",
        "{'a': 1, 'a': 2}",
        "{1: 1, 1u: 2}",
        "{1.0: 1}",
        "duration('1h30')",
        "duration('1h and more')",
        "duration('1h-5m')",
        "duration('1e3s')",
        "duration('9223372036854775808ns')",
        "duration('2000000h') + duration('2000000h')",
        "duration('-2000000h') - duration('2000000h')",
        "timestamp('2400-01-01T00:00:00Z') - timestamp('2000-01-01T00:00:00Z')",
        "timestamp('0000-12-31T23:59:59Z')",
        "timestamp('9999-12-31T23:00:00-03:00')",
        "timestamp(253402300800)",
        "timestamp(event.data.half)",
        "duration('1h').getHours('UTC')",
    ],
)
def test_fails(expression):
    assert passes("size([0]) == 1", DATA)
    assert not passes(f"size([{expression}]) == 1", DATA)


@pytest.mark.parametrize(
    "expression",
    [
        "[" * 93 + "timestamp(event.time)" + "]" * 93 + " != []",
        "-(" * 90 + "event.data.one" + ")" * 90 + " == 1",
        "duration('0')" + "-duration('0')" * 70 + "==duration('0')",
        "event.data.list.exists(x [0] == [0])",
        "size([,]) == 0 && size({,}) == 0",
    ],
    ids=lambda expression: expression[:30],
)
def test_a_filter_at_the_edge_of_the_grammar_stays_accepted(expression):
    assert passes(expression, DATA)


def test_an_operand_is_worked_out_once():
    """Each of these tests its operand's type before using it."""
    expression = "event.data.one + 0.0"
    for _ in range(8):
        expression = f"(size([string(-({expression}))][0]) in {{1: 0, 2: 0}} ? event.data.one : 0.0)"

    assert passes(f"{expression} == 1", DATA)
    assert filters.program(f"{expression} == 1").compiled.source.count("+ 0.0") == 1
