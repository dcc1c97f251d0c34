"""CEL filters: what they select, what is refused, and what odd data does to them."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pombo.errors import PomboError
from pombo.model.events import Event
from pombo.subscriptions import filters, routing
from pombo.subscriptions.rules import Rule, Table
from tests.support.filters import COSTLY_FILTER, ODD_VALUES, passes
from tests.support.manual import section


@pytest.mark.parametrize(
    "expression",
    [
        'event.data.amount >= 100 && event.data.country in ["BR", "PT"]',
        "event.data.amount == 100.0 && event.data.rate > 1 && double(event.data.amount) * .5 == 5e1",
        "event.type.startsWith('order.') && event.data.email.contains('ão')",
        "event.data['content-type'] == 'a // b' // a comment's quote\n && true",
        "event.data.coupon == null && has(event.data.coupon) && !has(event.data.note) && !has(event.seat)",
        "event.data.missing > 1 || event.data.tags[1] == '''gift'''",
        "(event.data.amount > 50 ? 'big' : 'small') == {'size': 'big'}.size",
        "type(event.data.amount) == int && size(event.data.tags) == 2 && -event.data.amount < -1",
        "timestamp(event.time) + duration('1h') > timestamp('2026-12-25T17:00:00Z')",
        "timestamp(event.time).getHours() == 16",
        r"event.data.email.matches(r'^\pL+@example\.com$')",
        r"matches(event.data.country, '(?i)^b\\w$')",
        "event.data.items.exists(i, i.price > 10)",
        "!event.data.items.all(i, i.price > 10)",
        "event.data.items.exists(i, has(i.price) && i.price > event.data.amount && event.type != 'x')",
        "event.data.items.exists_one(i, i.sku in ['a1', 'c3'])",
        "event.data.items.exists(i, i.sku.matches('^b[0-9]$'))",
        "event.data.items.filter(i, has(i.price)).size() == 2",
        "'b2' in event.data.items.map(i, i.sku)",
        "event.data.items.map(i, has(i.price), i.price * 2) == [10, 300]",
        "event.data.exists(key, key == 'rate') && event.data.tags.all(event, size(event) > 2)",
        "['gift', 'sale'].exists(tag, tag in event.data.tags)",
        " || ".join(f"event.data.amount=={n}" for n in range(61, 101)),
    ],
)
def test_true(expression):
    assert passes(expression)
    assert not passes(f"!({expression}\n)")


@pytest.mark.parametrize(
    "expression",
    [
        "event.data.missing == 1",
        "event.data.amount.cents == 1",
        "event.data.country > 1",
        "event.data.amount",
        "event.data.amount / 0 == 1",
        "event.data.amount * 9223372036854775807 > 0",
        "event.data.tags[9] == 'x'",
        "event.data.amount.matches('1')",
        "event.data.amount.exists(i, true)",
        "event.data.items.exists(i, i.price > 1000)",
        "event.data.items.all(i, i.price > 1)",
        "event.data.items.filter(i, i.price > 1).size() > 0",
    ],
)
def test_what_cannot_be_worked_out_is_false_and_so_is_its_opposite(expression, caplog):
    assert not passes(expression)
    assert not passes(f"!({expression})")
    assert caplog.records == []


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("", "does not compile"),
        ("event.data.amount >", "does not compile"),
        ("(" * 500 + "true" + ")" * 500, "does not compile"),
        ("event.type == '\0", "does not compile"),
        (f"event.type == '{'é' * 510}'", "1024 bytes"),
        ("data.amount > 1", "'data', which is unknown"),
        ("event.data.a.exists(i, true) && i > 1", "'i', which is unknown"),
        ("event{a: 1}", "cannot have"),
        ("lower(event.type) == 'a'", "lower()"),
        ("event.type.lowerAscii() == 'a'", "lowerAscii()"),
        ("event.type.startsWith()", "startsWith() with 0 arguments"),
        ("keep(true)", "keep()"),
        ("event.data.a.exists(x, event.data.a.exists(y, x == y))", "inside another loop"),
        ("[1, 2].all(x, [1, 2].all(y, true))", "inside another loop"),
        ("event.data.a.map(x, [x, x]).map(x, [x, x]) == []", "directly over"),
        ("[event.data.a].map(x, x + x) == []", "directly over"),
        ("(event.data.a + event.data.a).all(x, true)", "directly over"),
        ("event.data.a.exists(x, x in event.data.b)", "one side of a comparison"),
        ("event.data.a.exists(x, x in event['data'].b == true)", "one side of a comparison"),
        ("event.data.a.exists(x, event.data.s.contains(x))", "one side of a comparison"),
        ("event.data.a.exists(x, x == event.data.s + 'a')", "one side of a comparison"),
        ("event.data.a.exists(x, x == [event.data])", "one side of a comparison"),
        ("event.data.a.exists(x, event.data.m[x] == event.data.b)", "one side of a comparison"),
        ("event.data.a.exists(x, event.data.b == event.data.c)", "one side of a comparison"),
        ("event.data.a.exists(x, x == x ? event.data.b : x)", "one side of a comparison"),
        ("event.data.a.exists(x, event.data.s.matches('a'))", "one side of a comparison"),
        ("event.data.a.map(x, event) == []", "one side of a comparison"),
        ("event.data.s.matches(event.data.pattern)", "string in quotes"),
        ("event.data.s.matches(1)", "as a string"),
        ("event.data.s.matches(-'a')", "as a string"),
        ("event.data.a.exists()", "one name and one expression"),
        ("event.data.a.exists(1)", "one name and one expression"),
        ("event.type == '\ud800'", "does not compile"),
        ("timestamp(event.time).getHours('Mars/Olympus') == 1", "known time zone"),
        ("timestamp(event.time).getHours('localtime') == 1", "known time zone"),
        ("timestamp(event.time).getHours('+24:00') == 1", "known time zone"),
        ("timestamp(event.time).getHours(event.data.zone) == 1", "known time zone"),
        ("event.data.s.matches('(')", "RE2 refuses: missing )"),
        ("event.data.s.matches('(a{100}){100}')", "RE2 refuses"),
        ("event.data.s.matches('.{500}')", "too much"),
        ("size(" + "+".join(["event.data.a"] * 70) + ") > 0", "too much"),
        ("event.data.a.all(x, " + "&&".join(["x<1"] * 150) + ")", "too much"),
        (f"{[1] * 200}.all(x, x in event.data.a)", "too much"),
    ],
)
def test_refused(expression, reason):
    with pytest.raises(PomboError) as refusal:
        filters.program(expression)

    assert refusal.value.code == "invalid_subscription"
    assert reason in refusal.value.message


@pytest.mark.parametrize("odd", ODD_VALUES, ids=lambda odd: odd[:12])
def test_an_odd_value_in_another_field_changes_no_verdict(odd):
    data = f'{{"odd":{odd},"amount":100}}'

    assert passes("event.data.amount == 100 && has(event.data.odd)", data)
    assert not passes("event.data.amount == 99", data)


def test_odd_values_keep_their_meaning():
    assert passes("event.data[0] > 1e300 && event.data[1] > 1e300", f"[1e400,{'9' * 5000}]")
    assert passes("event.data == 9007199254740993 && event.data != 9007199254740992", "9007199254740993")
    assert passes("event.data == ['a\ufffd', '😀', '\\u0000']", r'["a\ud800","\ud83d\ude00","\u0000"]')


def test_loops_take_the_longest_list():
    assert passes("size(event.data.map(i, i + 1)) == size(event.data.filter(i, i == 0))", [0] * 16_000)


_atoms = st.sampled_from(
    [
        "event",
        "event.data",
        "event.data.items",
        "event.data.email",
        "i",
        "0",
        "-9223372036854775808",
        "1u",
        "1e308",
        "'é'",
        "b'\\xff'",
        "null",
        "true",
        "int",
        "duration('2562047h')",
        "timestamp('0001-01-01T00:00:00Z')",
    ]
)
_forms = st.sampled_from(
    [f"{{}} {operator} {{}}" for operator in ("+", "-", "*", "/", "%", "<", "==", "in", "||")]
    + [
        "{}[{}]",
        "[{}, {}]",
        "{{{}: {}}}",
        "-({})",
        "!({})",
        "has({}.a)",
        "{}.matches('.')",
        "{}.getDayOfYear()",
    ]
    + [
        f"{name}({{}})"
        for name in ("size", "int", "uint", "string", "bytes", "timestamp", "duration", "type")
    ]
    + [f"event.data.items.{name}(i, {{}})" for name in ("exists", "map", "filter")]
)
_expressions = st.recursive(_atoms, lambda inner: st.builds(str.format, _forms, inner, inner), max_leaves=8)


@settings(max_examples=300)
@given(_expressions | st.text("event.da()[]{}'\"\\rb,:?!1 ", max_size=12))
@example("1" + "-1" * 510 + "<0")
@example("event" + ".a" * 500)
@example("!" * 1000 + "true")
def test_a_filter_is_refused_or_gives_a_verdict(expression):
    try:
        assert passes(expression) in (True, False)
    except PomboError as error:
        assert error.code == "invalid_subscription"


async def test_data_is_read_once_and_only_for_a_filter_whose_pattern_matches():
    def rule(name, pattern, filter):
        return Rule(name, (pattern,), filter)

    def envelope_of(event):
        read.append(event.id)
        return b'{"data":%b}' % event.data

    read = []
    rules = [
        rule("all", "*", None),
        rule("big", "a", "event.data > 1"),
        rule("odd", "a", "event.data % 2 == 1"),
    ]
    events = [Event(str(n), type, "test", b"%d" % n, 0) for n, type in enumerate("baaab")]

    table, verdicts = Table(0, "acme", rules), {}
    assert await routing.judge(table, events, envelope_of, verdicts) == len(events)
    routes = routing.routes(table, events, verdicts)

    assert {name: "".join(each.ids) for each in routes for name in each.subscriptions} == {
        "all": "01234",
        "big": "23",
        "odd": "13",
    }
    assert read == ["1", "2", "3"]


def test_the_manual_shows_what_is_refused_and_what_is_accepted():
    text = section("steering.md")
    rows = re.findall(r"^\| `(event.*?)` \| .* \| `(.*)` \|$", text, re.M)

    assert rows
    for refused, accepted in rows:
        filters.program(accepted)
        with pytest.raises(PomboError):
            filters.program(refused)


@pytest.mark.parametrize(
    "expression",
    [
        'event.data.amount >= 100 && event.data.country in ["BR", "PT"] && has(event.customer)',
        'event.data.items.exists(i, i.price > 10 && i.sku.startsWith("a"))',
        'event.data.items.exists(i, i.sku.matches("^[a-z]+$"))',
        COSTLY_FILTER.format(1),
    ],
)
def test_a_customer_may_have_an_ordinary_filter_but_not_all_that_its_workspace_may(expression):
    filters.check(expression, "acme")
    costlier = f"{expression} || {COSTLY_FILTER.format(2)}"
    filters.check(costlier, None)
    with pytest.raises(PomboError, match="too much for a customer's filter"):
        filters.check(costlier, "acme")
