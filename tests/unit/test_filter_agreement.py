"""A rewritten filter means what the plain one means to CEL's C++ implementation, and has an inferred type."""

import json
import random
import re
from collections import Counter

from cel_expr_python import cel

from pombo.errors import PomboError
from pombo.subscriptions import filters
from pombo.subscriptions.filters import inference, syntax

EVENT = {
    "event_id": "evt_1",
    "type": "order.paid",
    "source": "shop",
    "time": "2026-03-01T01:30:59.125Z",
    "tenant": {"organization": "acme", "account": "ws_1", "application": "shop"},
    "idempotency_key": None,
    "data": {
        "n": 2,
        "lowest": -(2**63),
        "x": 1.0,
        "s": "São",
        "at": "2025-12-31T23:10:00-03:00",
        "wait": "1.003s",
        "ok": True,
        "a": [1, 2.5, "ã", None, {"n": 3}],
        "ns": [0, 1, 2],
        "m": {"n": 1},
    },
}
# Each type, and the ways to write a value of it. <Type> is a value of that type.
GRAMMAR = {
    "Bool": """true ; false ; event.data.ok ; has(event.seat) ; has(<Map>.n) ; !<Bool> ; <Bool> && <Bool>
        ; <Bool> || <Bool> ; <Any> == <Any> ; <Int> != <Double> ; <Int> < <Int> ; <Uint> >= <Int>
        ; <String> <= <String> ; <Time> > <Time> ; <Span> < <Span> ; <Int> in <List> ; <String> in <Map>
        ; <Uint> in <Map> ; <Double> in <Map> ; <String>.contains(<String>) ; <String>.startsWith(<String>)
        ; <String>.endsWith(<String>) ; <String>.matches('^.ã') ; matches(<String>, r'\\d')
        ; <Source>.exists(i, <Test>) ; <Source>.all(i, <Test>) ; <Source>.exists_one(i, <Test>)""",
    "Int": """0 ; 1 ; -1 ; 0x1F ; 9223372036854775807 ; event.data.n ; event.data.lowest ; -<Int> ; <Int> + <Int>
        ; <Int> - <Int> ; <Int> * <Int> ; <Int> / <Int> ; <Int> % <Int> ; size(<String>) ; <List>.size()
        ; size(<Bytes>) ; size(<Map>) ; int(<Double>) ; int(<Uint>) ; int(<Time>) ; int(string(<Int>))
        ; <Time>.getFullYear() ; <Time>.getMonth() ; <Time>.getDate() ; <Time>.getDayOfMonth()
        ; <Time>.getDayOfWeek() ; <Time>.getDayOfYear() ; <Time>.getHours() ; <Time>.getMinutes()
        ; <Time>.getSeconds() ; <Time>.getMilliseconds() ; <Time>.getHours('America/Sao_Paulo')
        ; <Time>.getDate('+05:45') ; <Span>.getHours() ; <Span>.getMinutes() ; <Span>.getSeconds()
        ; <Span>.getMilliseconds() ; -event.data.lowest""",
    "Uint": "1u ; 2u ; 18446744073709551615u ; uint(<Int>) ; <Uint> + <Uint> ; <Uint> - <Uint> ; <Uint> % <Uint>",
    "Double": """.5 ; 2.0 ; -1e0 ; event.data.x ; double(<Int>) ; double('1.5') ; -<Double> ; <Double> + <Double>
        ; <Double> * <Double> ; <Double> / 4.0""",
    "String": """'n' ; "ã😀" ; 'a // \\'' ; event.type ; event['data'].s ; <String> + <String> ; string(<Int>)
        ; string(<Bool>) ; string(<Bytes>) ; string(<Time>) ; string(duration('-1.5m'))""",
    "Bytes": "b'a' ; b'\\xc3' ; b'\\xa3' ; bytes(<String>) ; <Bytes> + <Bytes>",
    "Time": """timestamp(event.time) ; timestamp(event.data.at) ; timestamp(86399) ; timestamp(string(<Time>))
        ; <Time> + <Span> ; <Span> + <Time> ; <Time> - <Span>""",
    "Span": """duration('1h') ; duration('-1.001s') ; duration('7ns') ; <Span> + <Span> ; <Span> - <Span>
        ; <Time> - <Time> ; duration(event.data.wait)""",
    "List": """[] ; event.data.a ; [<Any>, <Int>] ; <List> + <List> ; <Source>.filter(i, <Test>)
        ; <Source>.map(i, [i, <String>]) ; <Source>.map(i, <Test>, -i)""",
    "Map": "event.data.m ; event.tenant ; {1: <Any>, 2u: <Int>} ; {'n': <Any>, true: 0} ; {<Uint>: 1}",
    "Source": "event.data.a ; event.data.ns ; event.data.m ; [1, 2, 'ã'] ; event.data.n",
    "Test": "i > <Int> ; i == <Any> ; i.n > 1 ; size(i) == 1 ; i in [1, 'n'] || <Bool> ; 2 / i == 1 ; i",
    "Any": """null ; event.data.missing ; <Bool> ; <Int> ; <Uint> ; <Double> ; <String> ; <Bytes> ; <Time> ; <Span>
        ; <List> ; <Map> ; <List>[<Int>] ; <List>[<Double>] ; <Map>[<Uint>] ; <Map>[<Double>] ; <Map>.n""",
}
GRAMMAR = {type: [form.strip() for form in forms.split(";")] for type, forms in GRAMMAR.items()}
REFERENCE = cel.NewEnv(variables={"event": cel.Type.DYN})


def written(type, depth, rng):
    """Often without parentheses, so that precedence decides, and now and then with the wrong type."""
    forms = GRAMMAR[type]
    if depth <= 0:
        forms = [form for form in forms if not re.search(r"<\w+>", form)] or forms
    elif type not in ("Source", "Test"):
        forms = rng.choices([forms, [f"(<Bool> ? <{type}> : <Any>)", f"dyn(<{type}>)", "<Any>"]], [9, 1])[0]
    text = re.sub(r"<(\w+)>", lambda hole: written(hole[1], depth - 1, rng), rng.choice(forms))
    return f"({text})" if " " in text and type != "Source" and rng.random() < 0.7 else text


def reference(expression):
    value = REFERENCE.compile(expression, disable_check=True).eval(data={"event": EVENT})
    return None if value.type() == cel.Type.ERROR else value


def as_literal(value):
    """Text that builds the value again, with nothing in it that needs a correction."""
    match value.type().name().partition("<")[0].lower(), value.value():
        case "list", items:
            return f"[{', '.join(map(as_literal, items))}]"
        case "bytes", octets:
            return "b'" + "".join(f"\\x{each:02x}" for each in octets) + "'"
        case "uint", number:
            return f"{number}u"
        case "bool" | "int" | "double" | "string" | "null", plain:
            return json.dumps(plain, ensure_ascii=False)
    raise LookupError


def passes(expression):
    return filters.Judge().passes(json.dumps(EVENT).encode(), filters.program(expression))


def check(expression):
    """Returns what kind of case it was."""
    try:
        has_value = passes(f"size([{expression}]) == 1")
    except PomboError:
        return "refused"
    assert "filter_too_deep" not in [each.code for each in filters.warnings(expression)], expression
    expected = reference(expression)
    assert has_value == (expected is not None), expression
    if expected is None:
        return "fails"

    tree = syntax.parse(expression)
    type = expected.type().name().partition("<")[0].lower().replace("null", "null_type")
    assert type in inference.infer(tree)[tree].types, expression
    try:
        literal = as_literal(expected)
    except LookupError:
        if type == "map" or type == "list":
            return "opaque"
        # Times are compared with a fixed one, to the nanosecond.
        zero = "timestamp(0)" if type == "timestamp" else "duration('0')"
        expression = f"string(timestamp(0) + (({expression}) - {zero}))"
        literal = as_literal(reference(expression))
    assert passes(f"({expression}) == {literal}"), expression
    return type


def test_the_rewritten_filter_agrees_with_the_plain_one():
    rng = random.Random(1)
    types = [type for type in GRAMMAR if type not in ("Source", "Test")] + ["Bool", "Int"] * 3

    seen = Counter(check(written(rng.choice(types), rng.randint(1, 3), rng)) for _ in range(1000))

    assert seen["refused"] + seen["opaque"] < 200
    assert (
        min(seen[each] for each in ("fails", "bool", "int", "string", "timestamp", "duration", "list")) > 10
    )
