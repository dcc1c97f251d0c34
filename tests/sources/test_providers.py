"""What providers' webhooks become, from the gateway to a subscriber."""

import asyncio
import hmac
import json
from datetime import timedelta

import pytest

from pombo import retention
from pombo.accounts import workspaces
from pombo.kafka.records import Record
from pombo.sources import ingest, providers
from tests.support.manual import examples
from tests.support.senders import (
    CHAT,
    PATHS,
    TIME,
    Line,
    asaas,
    compact,
    fresh,
    meta_body,
    meta_change,
    meta_message,
    meta_status,
    samples,
    waha,
    waha_message,
    waha_status,
)
from tests.support.stack import eventually
from tests.support.tenant import expect

MIB = 1024 * 1024
LAYOUTS = {
    "compact": compact,
    "pretty, escaped, CRLF and BOM": lambda body: (
        json.dumps(body, indent=2).replace("\n", "\r\n").encode("utf-8-sig")
    ),
}


@pytest.fixture
async def line(pombo, tenant):
    return await Line.open(pombo, tenant)


def types(events):
    return [event["type"] for event in events]


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_every_shape_gives_its_event_and_a_resend_gives_none(line, layout):
    cases = samples(line.identity)
    for provider, body, *_ in cases:
        await line.send(provider, LAYOUTS[layout](body))
        await line.send(provider, json.dumps(body, indent=1, sort_keys=True).encode())

    events = sorted(await line.events(*PATHS), key=lambda event: list(PATHS).index(event["data"]["provider"]))

    assert types(events) == [type for _, _, type, _ in cases]
    for event, (provider, _, _, fields) in zip(events, cases, strict=True):
        assert event["data"] == {**event["data"], "provider": provider, "identity": line.identity, **fields}
        assert (event["source"], event["seat"]) == ("workers", "seat-1")
    assert sorted(message["event_id"] for message in await line.messages()) == sorted(
        event["event_id"] for event in events if event["type"] in ("message.received", "message.sent")
    )


async def test_a_message_under_two_names_is_one_event_and_one_record(line):
    body = waha_message(line.identity)
    message_id = body["payload"]["id"]
    acks = [
        waha(line.identity, "message.ack", {"id": message_id, "ack": ack}, id=fresh()) for ack in (2, 3, 3)
    ]
    copies = [{**body, "event": name, "id": fresh()} for name in ("message", "message.any") * 4]

    await asyncio.gather(*(line.send("waha", copy) for copy in copies))
    await line.send("waha", *acks)

    event, *statuses = await line.events("waha")
    assert [status["data"]["status"] for status in statuses] == ["delivered", "read"]
    assert event["data"] == {
        "provider": "waha",
        "identity": line.identity,
        "message_id": message_id,
        "chat_id": CHAT,
        "kind": "text",
        "timestamp": TIME,
    }
    assert await line.messages() == [
        {
            "workspace": line.tenant.workspace,
            "seat": "seat-1",
            "provider": "waha",
            "message_id": message_id,
            "event_id": event["event_id"],
            "direction": "received",
            "message": body["payload"],
        }
    ]


async def test_look_alikes_are_not_taken_for_resends(line):
    typing = waha(line.identity, "presence.update", {"id": CHAT})
    for request_id in ("a", "a", "b"):
        await line.send("waha", typing, headers={"x-webhook-request-id": request_id})
    read = meta_status("read")
    statuses = [read, {**read, "recipient_id": "other"}, {**read, "recipient_participant_id": "member"}, read]
    await line.send("meta", meta_body(meta_change(line.identity, statuses=statuses)))
    paid = asaas(line.identity)
    await line.send(
        "asaas", {**paid, "id": "evt_1&1"}, {**paid, "id": "evt_1&2"}, *[{**paid, "id": None}] * 2
    )

    assert sorted(types(await line.events(*PATHS))) == [
        *["billing.payment_received"] * 3,
        *["message.status"] * 3,
        *["waha.presence.update"] * 2,
    ]


async def test_pairing_follows_changes_of_state_and_ignores_older_statuses(line):
    timed = [("STARTING", 10), ("SCAN_QR_CODE", 20), ("SCAN_QR_CODE", 40), ("FAILED", 30), ("WORKING", 40)]
    far_ahead = [("STOPPED", 10**15), ("FAILED", 50)]
    await line.send(
        "waha", *(waha_status(line.identity, status, timestamp=at) for status, at in timed + far_ahead)
    )

    events = await line.events("waha")

    states = ["starting", "pending", "paired", "stopped", "failed"]
    assert types(events) == [f"pairing.{state}" for state in states]
    assert [event["data"] for event in events] == [
        {"provider": "waha", "identity": line.identity, "state": state, "previous_state": previous}
        for state, previous in zip(states, [None, *states], strict=False)
    ]
    channel = expect(await line.tenant.http.put(f"/channels/waha/{line.identity}", json={}), 200)
    assert (channel["state"], channel["seat"]) == ("failed", None)


async def test_a_session_without_ids_can_pair_again_but_a_late_resend_changes_nothing(line):
    await line.send("waha", *[waha_status(line.identity, status) for status in ("STARTING", "WORKING") * 2])
    for status in ("STOPPED", "FAILED", "STOPPED"):
        await line.send("waha", waha_status(line.identity, status), headers={"x-webhook-request-id": status})

    states = [event["data"]["state"] for event in await line.events("waha")]

    assert states == ["starting", "paired", "starting", "paired", "stopped", "failed"]


async def test_a_seats_ticket_sees_its_pairing_and_not_its_messages(line):
    ticket = expect(await line.tenant.http.post("/tickets", json={"seat": "seat-1"}), 201)
    async with line.tenant.http.stream("GET", ticket["url"]) as stream:
        await line.send("waha", waha_message(line.identity), waha_status(line.identity, "WORKING"))
        async with asyncio.timeout(30):
            first = await anext(text async for text in stream.aiter_lines() if text.startswith("data:"))

    event = json.loads(first[5:])
    assert (event["type"], event["seatUid"], event["payload"]["state"]) == (
        "pairing.paired",
        "seat-1",
        "paired",
    )


async def test_an_identity_without_a_channel_is_dropped_and_counted(line):
    before = await line.counted("waha", "dropped")
    strangers = [fresh(), "", line.identity + "\0", line.identity + "\ud83d", "x" * 5000]
    await line.send("waha", *(json.dumps(waha_message(stranger)).encode() for stranger in strangers))

    async def counted():
        return await line.counted("waha", "dropped") == before + len(strangers)

    await eventually(counted)
    assert (await line.events("waha"), await line.messages()) == ([], [])


async def test_broken_text_loses_no_message(line):
    bodies = [
        waha_message(line.identity, id=id, body="cut \ud83d\0") for id in ("a\0", "b\ud83d", "c" * 9000)
    ]
    await line.send("waha", *(json.dumps(body).encode() for body in bodies * 2))

    assert [event["data"]["message_id"] for event in await line.events("waha")] == [None] * 3
    assert [message["message"]["body"] for message in await line.messages()] == ["cut \ufffd\0"] * 3


async def test_numbers_keep_their_digits(line):
    numbers = [b"100.10", b"12345678901234567890.120", b"1E+2", b"7", b"98765432109876543210987"]
    for number in numbers:
        await line.send("asaas", compact(asaas(line.identity, value="?")).replace(b'"?"', number))
    place = meta_body(meta_change(line.identity, messages=[meta_message("location", {"latitude": "?"})]))
    await line.send("meta", compact(place).replace(b'"?"', b"-23.5500"))

    await line.events("asaas", "meta")

    history = (await line.tenant.http.get("/events")).raise_for_status().content
    assert [number for number in numbers if b'"value":%b,' % number not in history] == []
    assert await line.deployment.read_topic("messages", where=lambda r: b'"latitude":-23.5500}' in r.value)


async def test_a_body_of_a_thousand_updates_gives_a_record_and_an_event_each(pombo, line):
    messages = [meta_message(content={"body": "x" * 5700}) for _ in range(500)]
    changes = [
        meta_change(line.identity, messages=[each], statuses=[meta_status("sent")]) for each in messages
    ]
    body = compact(meta_body(*changes))
    assert len(body) > 3_000_000

    await line.send("meta", body)

    assert (
        len(await pombo.read_topic("provider.meta", where=lambda r: r.key == line.identity.encode())) == 1000
    )
    assert types(await line.events("meta")) == ["message.received", "message.status"] * 500
    assert [record["message"] for record in await line.messages()] == messages


async def test_the_largest_body_passes_every_hop(line):
    def filled(body):
        text = compact(body)
        return text.replace(b"?!", b"x" * (5 * MIB - len(text) + 2))

    await line.send("waha", filled(waha_message(line.identity, body="?!")))
    await line.send("meta", filled(meta_body(meta_change(line.identity, "history", history=["?!"]))))

    assert sorted(types(await line.events("waha", "meta"))) == ["message.received", "meta.history"]
    [record] = await line.messages()
    assert len(record["message"]["body"]) > 5 * MIB - 1000


async def test_a_failing_handler_is_retried_and_commits_all_or_nothing(line, db):
    async def state():
        return expect(await line.tenant.http.get(f"/channels/waha/{line.identity}"), 200)["state"]

    await db.fetch("CREATE SEQUENCE tries")
    await db.fetch(f"""ALTER TABLE pombo.outbox ADD CONSTRAINT fault
                       CHECK (CASE workspace WHEN '{line.tenant.workspace}' THEN nextval('tries') < 0 END) NOT VALID""")
    try:
        await line.send("waha", waha_status(line.identity, "WORKING"))
        await eventually(lambda: db.value("SELECT last_value > 2 FROM tries"))
        assert await state() is None
    finally:
        await db.fetch("ALTER TABLE pombo.outbox DROP CONSTRAINT fault")

    assert (types(await line.events("waha")), await state()) == (["pairing.paired"], "paired")


async def test_content_is_produced_again_only_while_it_lacks_the_mark(line, db):
    body = waha_message(line.identity)
    await line.send("waha", body)
    [event] = await line.events("waha")
    # As a crash between the commit and the mark leaves it.
    await db.fetch(
        "UPDATE pombo.provider_receipts SET message_unsent = true WHERE event_id = $1", event["event_id"][4:]
    )

    for _ in range(2):
        await line.send("waha", body)
        assert await line.events("waha") == []

    assert [message["event_id"] for message in await line.messages()] == [event["event_id"]] * 2


async def test_resends_are_known_for_longer_than_meta_sends_them(pombo, line, db):
    body = meta_body(meta_change(line.identity, messages=[meta_message()]))
    age = "UPDATE pombo.provider_receipts SET received_at = now() - $2::interval WHERE workspace = $1"
    counts = []
    for days in (0, 8, 16):
        await db.fetch(age, line.tenant.workspace, timedelta(days))
        await retention.run_once(db, pombo.settings)
        await line.send("meta", body)
        counts.append(len(await line.events("meta")))

    assert counts == [1, 0, 1]


async def test_a_disabled_workspace_still_stores_them(line, db):
    await workspaces.set_disabled(db, line.tenant.workspace, True)

    await line.send("asaas", asaas(line.identity))

    stored = "SELECT type FROM pombo.events WHERE account_id = $1"
    assert await eventually(lambda: db.value(stored, line.tenant.workspace)) == "billing.payment_received"


async def test_asaas_bodies_without_an_account_go_to_default(line):
    expect(await line.tenant.http.put("/channels/asaas/default", json={}), 200)
    body = asaas(line.identity)
    del body["account"]

    await line.send("asaas", {**body, "id": "unreadable account", "account": {"id": []}}, body)

    await line.tenant.stats_reach(published=1)
    [event] = await line.events("asaas")
    assert (event["data"]["identity"], event["data"]["provider_event_id"]) == ("default", body["id"])
    assert "seat" not in event


async def test_an_identity_has_one_holder_at_a_time(new_tenant):
    tenants, path = [await new_tenant() for _ in range(2)], f"/channels/waha/sessão {fresh()}"

    answers = await asyncio.gather(*(tenant.http.put(path, json={"seat": "s1"}) for tenant in tenants))

    holder, other = tenants if answers[0].is_success else tenants[::-1]
    made, refused = sorted(answers, key=lambda answer: answer.status_code)
    channel = expect(made, 200)
    assert (channel["provider"], channel["seat"], channel["state"]) == ("waha", "s1", None)
    assert expect(refused, 409)["error"]["code"] == "channel_taken"
    for method in ("GET", "DELETE"):
        assert expect(await other.http.request(method, path), 404)["error"]["code"] == "channel_not_found"
    assert expect(await other.http.get("/channels"), 200) == {"channels": []}
    assert expect(await holder.http.get("/channels"), 200) == {"channels": [channel]}
    assert expect(await holder.http.get(path), 200) == channel
    expect(await holder.http.delete(path), 204)
    assert expect(await other.http.put(path), 200)["workspace"] == other.workspace


async def test_bad_channel_calls_are_refused(tenant, new_tenant):
    limited = await new_tenant(permissions=["events:event.read"])
    for caller, method, path, body, code in [
        (tenant, "PUT", "/channels/telegram/a", {}, "not_found"),
        (tenant, "PUT", "/channels/waha/a%00", {}, "invalid_id"),
        (tenant, "PUT", "/channels/waha/a%ED%A0%BD", {}, "invalid_id"),
        (tenant, "PUT", "/channels/waha/" + "a" * 513, {}, "invalid_id"),
        (tenant, "PUT", "/channels/waha/a", {"seat": "no spaces"}, "invalid_body"),
        (tenant, "PUT", "/channels/waha/a", {"state": "paired"}, "invalid_body"),
        (tenant, "GET", "/channels/waha/a%00", None, "channel_not_found"),
        (tenant, "DELETE", "/channels/%00/a", None, "channel_not_found"),
        (limited, "GET", "/channels", None, "forbidden"),
    ]:
        assert (await caller.http.request(method, path, json=body)).json()["error"]["code"] == code, path


def test_the_manuals_example_is_a_working_provider(monkeypatch):
    exec(examples("providers.md", language="python")[0], names := {})
    monkeypatch.setitem(providers.BY_NAME, "parcels", parcels := names["Parcels"]())
    body = compact({"customer": 12, "scan": {"id": "s1", "step": "DELIVERED", "parcel": "p9", "to": "Rua A"}})
    signed = {"x-signature": hmac.digest(b"k", body, "sha256").hex()}

    [(key, value, _)] = ingest.records_of(parcels, signed, body)
    event = ingest.read(Record("provider.parcels", 0, 0, key, value))

    assert [parcels.check({"PARCELS_SECRET": each}, signed, body) for each in (b"k", b"x")] == [True, False]
    assert event.type == "parcel.delivered"
    assert json.loads(event.data) == {"provider": "parcels", "identity": "12", "parcel_id": "p9"}
