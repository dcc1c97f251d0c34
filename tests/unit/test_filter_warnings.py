"""Warnings about filters that are accepted, and cannot do what their author meant."""

import json
import re

import msgspec
import pytest

from pombo.model.events import Envelope
from pombo.subscriptions import filters
from tests.support.manual import examples, section


def warnings(expression):
    filters.program(expression)
    return filters.warnings(expression)


@pytest.mark.parametrize(
    ("expression", "code", "column", "words"),
    [
        ("event.dta.amount > 1", "unknown_field", 7, "field event.dta. Did you mean event.data, or"),
        ("event.amount > 1", "unknown_field", 7, "did you mean event.data.amount?"),
        ("event['content-type'] == 'a'", "unknown_field", 7, "event.data['content-type']?"),
        ("event.tenant.foo == 'a'", "unknown_field", 14, "organization, account, application"),
        ("event['tenant'].acount == 'a'", "unknown_field", 17, "mean event.tenant.account"),
        ("event.account == 'a'", "unknown_field", 7, "mean event.tenant.account"),
        ("event.id == 'a'", "unknown_field", 7, "mean event.event_id, or"),
        ("event.orderingKey == 'a'", "unknown_field", 7, "mean event.ordering_key, or"),
        ("event.date > 'a'", "unknown_field", 7, "event.data.date?"),
        ("!has(event.coupon)", "unknown_field", 12, "event.data.coupon?"),
        ("'coupon' in event", "unknown_field", 1, "event.data.coupon?"),
        ("'é' == (event).Type", "unknown_field", 16, "mean event.type, or"),
        ("event.data.a.exists(x, x > event.limit)", "unknown_field", 34, "event.data.limit?"),
        (
            "event.type",
            "not_boolean",
            7,
            "matches no event: its result must be true or false, but is a string",
        ),
        ("event.data.amount + 1", "not_boolean", 19, "but is an int"),
        ("'event.data.amount > 1'", "not_boolean", 1, "but is a string"),
        ("event.data.a.filter(x, x > 1)", "not_boolean", 14, "but is a list"),
        ("event.data.ok ? 1 : 0", "not_boolean", 15, "but is an int"),
        ("event.type == 'a' || 'b'", "not_boolean", 22, "each side of ||"),
        ("!event.seat", "not_boolean", 8, "what follows !"),
        ("size(event.data) ? true : false", "not_boolean", 1, "before ?"),
        ("event.data.a.exists(x, size(x))", "not_boolean", 24, "condition of exists()"),
        ("event.type == 1", "wrong_type", 12, "a string is never equal to an int"),
        ("size(event.data) != '1'", "wrong_type", 18, "an int is never equal to a string"),
        ("event.seat == null", "wrong_type", 12, "use has()"),
        ("event.type in [1, 2]", "wrong_type", 12, "never in this list"),
        ("'paid' in event.type", "wrong_type", 8, "use contains()"),
        ("event.time > timestamp('2026-01-01T00:00:00Z')", "wrong_type", 12, "with timestamp()"),
        ("event.data.at.getHours() > 8", "wrong_type", 15, "getHours() always fails on a JSON value. Read"),
        ("size(event.data) * 1.5 > 3", "wrong_type", 18, "with int() or double()"),
        ("event.type.name == 'a'", "wrong_type", 12, "a string has no such field"),
        ("event.tenant[0] == 'a'", "wrong_type", 13, "no such element"),
        ("event.type.exists(x, true)", "wrong_type", 12, "runs over a list or a map"),
        ("timestamp(event.time) > timestamp('2026-01-01')", "invalid_value", 35, "is not a timestamp"),
        ("duration(event.data.age) > duration('1d')", "invalid_value", 37, "is not a duration"),
        ("event.type == 'order.*'", "invalid_value", 15, "startsWith()"),
        ("event.type in ['order.paid', 'Order.Sent']", "invalid_value", 30, "'Order.Sent'"),
    ],
)
def test_a_mistake_is_named_once_with_its_place(expression, code, column, words):
    [warning] = warnings(expression)

    assert warning.code == f"filter_{code}"
    assert warning.message.startswith(f"filter, column {column}: ")
    assert words in warning.message


@pytest.mark.parametrize(
    "expression",
    [
        *(f"has(event.{field.name})" for field in msgspec.structs.fields(Envelope)),
        "event.data",
        "event.data.items.exists(i, i['type'] == 'Big' && i.tenant.id == 1)",
        "event.data.dta.amount > 1 && event.data.type == 'A*' && event.data.event.amount == 'x'",
        "event.tenant.account == 'a' && event['tenant']['application'] != event.source",
        "event.idempotency_key == null || event.idempotency_key.startsWith('a') || event.seat != null",
        "event[event.data.field] == 1 && event.tenant[event.data.field] == 'a'",
        "event.data.events.exists(event, event.amount > 1 && event.type == 'A')",
        "event.exists(key, key == 'seat') && 'seat' in event",
        "event.data.note == 'event.dta' // event.amount",
        "(event.data.own ? event.data : event).amount > 1",
        "event.data.vip ? event.data.ok : false",
        "size(event.data.a) == 2.0 && 1u in [1, 2] && event.data.amount * 1.1 > 3",
        "event.data.a.map(x, 1)[0] == 1 && !(event.type in [])",
        "{'a': [true]}.a[0] && dyn(event.data.ok) && type(event.data) == map",
        "timestamp(event.time) - duration('1h30m') > timestamp('2026-01-01T00:00:00-03:00')",
        "event.type in {'order.paid': 1} && event.type != ''",
    ],
)
def test_a_sound_filter_has_no_warning(expression):
    assert warnings(expression) == []


def test_warnings_come_from_left_to_right_with_their_lines():
    found = warnings("event.amount > 1 &&\r\n  event.type == 1 &&\r\n  event.dta.ok")

    assert [each.message.partition(":")[0] for each in found] == [
        "filter, line 1, column 7",
        "filter, line 2, column 14",
        "filter, line 3, column 9",
    ]


def test_a_filter_that_is_too_deep_to_be_corrected_says_so():
    def nested(levels):
        return "(" * levels + "timestamp(event.time).getHours() == 2" + ")" * levels

    assert warnings(nested(80)) == []
    assert [each.code for each in warnings(nested(93))] == ["filter_too_deep"]


def test_there_are_at_most_ten():
    assert len(warnings("||".join(["event.a"] * 100))) == 10


def test_the_manual_shows_a_filter_for_each_code():
    rows = re.findall(r"^\| `(filter_\w+)` \| .* \| `(.*)` \|$", section("steering.md"), re.M)

    assert len(rows) == 4
    for code, expression in rows:
        assert [each.code for each in warnings(expression.replace("\\|", "|"))] == [code]


def test_the_manual_shows_a_real_warning():
    [shown] = examples("steering.md", "Warnings", "json")

    assert [json.loads(shown)] == msgspec.to_builtins(warnings("event.amount > 1"))
