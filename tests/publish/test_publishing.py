"""What a publisher may send, and what it is told about the rest."""

import asyncio
import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pombo.errors import BusyError, PomboError
from pombo.model import ids
from pombo.model.events import Event
from pombo.publish import idempotency
from pombo.publish.validation import parse_request
from tests.support.tenant import expect

GOOD = b'{"type":"ok","data":1}'
NASTY = [rb"a\u0000b", rb"a\ud800", rb"\udc00\ud800", rb"a\r\nb", rb"a\n"]
TEXT_FIELDS = {
    "type": "invalid_type",
    "idempotency_key": "invalid_idempotency_key",
    "seat": "invalid_event",
    "ordering_key": "invalid_event",
    "tier": "invalid_event",
    "deliver_at": "invalid_event",
    "customer": "invalid_event",
}


def event(**fields):
    """Fields are given as JSON text; None leaves one out."""
    fields = {"type": b'"a"', "data": b"1", **fields}
    return b"{%b}" % b",".join(b'"%b":%b' % (name.encode(), text) for name, text in fields.items() if text)


def batch(*events):
    return b'{"events":[%b]}' % b",".join(events)


def nested(depth):
    return b"[" * depth + b"]" * depth


def text_of(size):
    return b'"%b"' % (b"x" * (size - 2))


REJECTED = [
    *((event(**{field: b'"%b"' % text}), code) for field, code in TEXT_FIELDS.items() for text in NASTY),
    *(
        (event(**{field: value}), code)
        for field, code in TEXT_FIELDS.items()
        for value in (b"1e400", b"[]", b'""')
    ),
    *((other, "invalid_event") for other in (b"null", b"7", b'"x"', b"[]", nested(5000))),
    *(
        (event(type=type), "invalid_type")
        for type in (None, b"null", b'"A"', b'"a..b"', b'"a."', text_of(131))
    ),
    (event(data=None), "data_required"),
    (event(data=text_of(16_385)), "payload_too_large"),
    (event(data=text_of(32_769), tier=b'"advanced"'), "payload_too_large"),
    (event(data=nested(65)), "invalid_event"),
    (event(data=nested(5000)), "invalid_event"),
    (event(data=b'{"a":' * 2000 + b'"]"' + b"}" * 2000), "invalid_event"),
    (event(idempotency_key='"{}"'.format("é" * 129).encode()), "invalid_idempotency_key"),
    (event(deliver_at=b'"2026-01-01T00:00:00"'), "invalid_event"),
    (event(deliver_at=b'"2999-01-01T00:00:00Z"'), "invalid_event"),
    (event(deliver_at=b'"0001-01-01T00:00:00+23:00"'), "invalid_event"),
    (event(customer=b'"a b"'), "invalid_event"),
    (event(customer=text_of(131)), "invalid_event"),
    (event(color=b"1"), "unknown_field"),
    (rb'{"type":"a","data":1,"\ud800":1}', "unknown_field"),
]


async def test_a_bad_event_is_rejected_and_its_neighbours_flow(tenant):
    subscription = await tenant.subscribe()
    accepted = []
    for bad, code in REJECTED:
        answer = expect(await tenant.http.post("/events", content=batch(GOOD, bad, GOOD)), 202)
        assert [(each["index"], each["code"]) for each in answer["rejected"]] == [(1, code)], bad[:80]
        assert [each["index"] for each in answer["accepted"]] == [0, 2]
        accepted += [each["event_id"] for each in answer["accepted"]]

    assert [each["event_id"] for each in await tenant.receive(subscription, len(accepted))] == accepted


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "JSON"),
        (b"[]", "object"),
        (b"{}", "either"),
        (b'{"event":%b,"events":[%b]}' % (GOOD, GOOD), "either"),
        (batch(), "1 to 100"),
        (batch(*[GOOD] * 101), "1 to 100"),
        (b'{"source":"x","event":%b}' % GOOD, "source"),
        (batch(GOOD, event(tenant=b"{}")), "tenant"),
        (b'{"tier":"gold","event":%b}' % GOOD, "tier"),
        (batch(event(data=b"NaN")), "malformed"),
        (batch(event(data=b'"caf\xe9"')), "UTF-8"),
        (batch(GOOD).decode().encode("utf-16"), "UTF-8"),
        (batch(event(data=b'"a\nb"')), "malformed"),
        (b'{"events":' + b"[" * 1_000_000, "deep"),
        (batch(event(data=b'[[{"":' * 400_000)), "deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_body_is_refused_with_its_cause(tenant, body, cause):
    error = expect(await tenant.http.post("/events", content=body), 400)["error"]

    assert error["code"] == "invalid_body"
    assert cause in error["message"]


async def test_data_arrives_as_it_was_written(tenant, receiver):
    texts = [
        b"null",
        b'{"z":1.10,"a":1e400,"z":-0.0}',
        b"9" * 5000,
        rb'"\u0000 \ud800 \\ud800 \ud83d\ude00 \/ \r\n \u00E9"',
        '"João \u2028 🕊"'.encode(),
        nested(64),
        b'"%b"' % (b"[" * 200),
        text_of(16_384),
    ]
    await tenant.subscribe(url=receiver.url, max_in_flight=1)
    inbox = await tenant.subscribe()

    answer = expect(
        await tenant.http.post("/events", content=batch(*(event(data=text) for text in texts))), 202
    )

    assert answer["rejected"] == []
    requests = await receiver.wait_for(len(texts))
    assert [request.body.partition(b',"data":')[2][:-1] for request in requests] == texts
    pulled = (await tenant.http.post(f"{tenant.path(inbox)}/pull")).content
    assert all(b'"data":%b,"delivery_count"' % text in pulled for text in texts)


async def test_a_body_as_an_editor_saves_it_gives_the_same_event(tenant):
    subscription = await tenant.subscribe()
    sent = {"type": "a", "data": {"nome": "ação  ", "n": [1, 2]}, "seat": None, "tier": None}
    body = json.dumps({"event": sent}, indent=2, ensure_ascii=False).replace("\n", "\r\n")

    expect(await tenant.http.post("/events", content=body.encode("utf-8-sig")), 202)

    [message] = await tenant.receive(subscription)
    assert message["data"] == sent["data"]
    assert "seat" not in message


async def test_the_largest_call_is_one_record(tenant):
    subscription = await tenant.subscribe()
    body = b'{"tier":"advanced","events":[%b]}' % b",".join([event(data=text_of(32_768))] * 100)

    assert len(expect(await tenant.http.post("/events", content=body), 202)["accepted"]) == 100
    assert len(await tenant.receive(subscription, 100)) == 100


@pytest.mark.parametrize("chunked", [False, True])
async def test_an_oversized_body_is_refused_before_its_end(tenant, chunked):
    url = tenant.http.base_url
    reader, writer = await asyncio.open_connection(url.host, url.port)
    framing = "transfer-encoding: chunked" if chunked else "content-length: 5242881"
    head = f"POST {url.path}events HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {tenant.key}\r\n{framing}\r\n\r\n"
    writer.write(head.encode() + (b"100000\r\n%b\r\n" % (b" " * 0x100000) * 6 if chunked else b""))

    answer = await asyncio.wait_for(reader.readuntil(b"}}"), 20)
    writer.close()

    assert answer.startswith(b"HTTP/1.1 413")
    assert b'"payload_too_large"' in answer


async def test_a_key_gives_one_event_across_parallel_calls(tenant):
    subscription = await tenant.subscribe()
    keys = [f"k{number}" for number in range(30)]

    async def publish(order):
        events = [{"type": "a", "data": 1, "idempotency_key": key} for key in order]
        answer = expect(await tenant.http.post("/events", json={"events": events}), 202)
        return [
            (key, each["event_id"], each["duplicate"])
            for key, each in zip(order, answer["accepted"], strict=True)
        ]

    calls = await asyncio.gather(*(publish(order * 2) for order in [keys, keys[::-1]] * 4))
    answers = [answer for call in calls for answer in call]
    last = await tenant.publish()

    assert sorted(key for key, _, duplicate in answers if not duplicate) == sorted(keys)
    assert len({(key, event_id) for key, event_id, _ in answers}) == 30
    received = [each["event_id"] for each in await tenant.receive(subscription, 31)]
    assert set(received) == {event_id for _, event_id, _ in answers} | {last}
    await tenant.stats_reach(published=31, depth=31)


async def test_the_first_body_wins_and_a_rejected_one_does_not_count(tenant, new_tenant):
    subscription = await tenant.subscribe()
    await tenant.http.post("/events", json={"event": {"type": "BAD", "data": 0, "idempotency_key": "k"}})

    first = await tenant.publish(data=1, idempotency_key="k")

    assert await tenant.publish(data=2, idempotency_key="k") == first
    assert await (await new_tenant()).publish(idempotency_key="k") != first
    assert [each["data"] for each in await tenant.receive(subscription)] == [1]


async def test_a_key_whose_first_writer_died_after_its_claim_still_gets_its_event(tenant, db):
    subscription = await tenant.subscribe()
    [ulid] = ids.mint(1)
    await db.fetch("SELECT pombo.claim_keys($1, '{k}', $2, '1 day')", tenant.workspace, [ulid])

    assert await tenant.publish(idempotency_key="k") == f"evt_{ulid}"
    assert [each["event_id"] for each in await tenant.receive(subscription)] == [f"evt_{ulid}"]


async def test_odd_paths_and_methods_get_the_error_shape(tenant):
    for odd in ("%00", "%ED%A0%80", "a%0D%0Ab", "%FF", "x" * 5000):
        for method, path, status in [
            ("GET", f"/subscriptions/{odd}", 404),
            ("POST", f"/subscriptions/{odd}/pull", 404),
            ("GET", f"/events/{odd}", 404),
            ("POST", f"/dead/{odd}/replay", 404),
            ("GET", f"/{odd}", 404),
            ("GET", f"{tenant.url}{odd}/stats", 403),
            ("GET", f"/stats?{odd}=1", 400),
            ("GET", f"/events?seat={odd}&type={odd}", 400),
            ("GET", f"/dead?cursor={odd}", 400),
            ("PUT", "/events", 405),
        ]:
            error = expect(await tenant.http.request(method, path), status)["error"]
            assert error.keys() == {"code", "message", "request_id"}


async def test_odd_text_in_any_other_body_is_refused(tenant):
    path = tenant.path(await tenant.subscribe())
    hook = b'{"types":["*"],"delivery":{"mode":"webhook","url":"http://127.0.0.1:1/",%b}}'
    for route, template in [
        ("/subscriptions", b'{"types":["@"],"delivery":{"mode":"pull"}}'),
        ("/subscriptions", b'{"types":["*"],"name":"@","delivery":{"mode":"pull"}}'),
        ("/subscriptions", b'{"types":["*"],"filter":"@","delivery":{"mode":"pull"}}'),
        ("/subscriptions", b'{"types":["*"],"delivery":{"mode":"@"}}'),
        ("/subscriptions", b'{"types":["*"],"delivery":{"mode":"webhook","url":"http://127.0.0.1:1/@"}}'),
        ("/subscriptions", hook % b'"secret":"whsec_@"'),
        ("/subscriptions", hook % b'"headers":{"@":"v"}'),
        ("/subscriptions", hook % b'"headers":{"n":"@"}'),
        ("/tickets", b'{"seat":"@"}'),
        ("/dead/replay", b'{"subscription_id":"@"}'),
        (f"{path}/ack", b'{"ids":["@"]}'),
        (f"{path}/nack", b'{"receipts":["@"]}'),
        (f"{path}/pull", b'{"@":1}'),
        (f"{path}/rewind", b'{"since":"@"}'),
    ]:
        for text in [*NASTY, b"\xff", b'"' + b"[" * 5000]:
            response = await tenant.http.post(route, content=template.replace(b"@", text))
            assert response.status_code == 400, (template, text[:20], response.text)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [
                *b'{ } [ ] , : " \\ \\ud800 "type" "data" "a" 1 null "tier" "x":1'.split(),
                b"[" * 600,
                b"]" * 600,
            ]
        )
    )
)
def test_parsing_raises_nothing_but_its_own_error(tokens):
    try:
        parsed, _ = parse_request(batch(GOOD, event(data=b"".join(tokens) or b"0")))
    except PomboError as error:
        assert error.code == "invalid_body"
    else:
        assert bytes(parsed[0].data) == b"1"


async def test_calls_that_share_a_claim_are_not_held_up_by_each_others_keys(tenant, db):
    keys = idempotency.Keys(db)

    async def claim(key):
        events = [Event(ids.mint(1)[0], "t", "test", b"1", 0, key)]
        await keys.claim(tenant.workspace, events, time.monotonic() + 30)
        return events[0].id

    earlier = await claim("taken")
    async with db.transaction(30) as holder:
        await holder.execute("SELECT pombo.claim_keys($1, '{held}', '{id}', '1 day', true)", tenant.workspace)
        names = "new", "taken", "twice", "twice", "held"
        new, taken, twice, again, held = await asyncio.gather(*map(claim, names), return_exceptions=True)

    assert (taken, again, type(held)) == (earlier, twice, BusyError)
    assert await claim("new") == new != twice
