"""Which events are one, and which only look so: also against the keys that the first release stored."""

import hashlib
import json

import pytest

from tests.support.senders import (
    PHONE,
    SECONDS,
    TIME,
    Line,
    fresh,
    meta_body,
    meta_change,
    meta_message,
    meta_status,
    waha,
)
from tests.support.stack import eventually

LID, NUMBER, OTHER_NUMBER = "100000000000001@lid", "5500900000001@c.us", "5500900000002@c.us"
GROUP = "120363000000000001@g.us"


@pytest.fixture
async def line(pombo, tenant):
    return await Line.open(pombo, tenant)


def of_waha(line, event, message_id, **payload):
    from_me, chat = message_id.split("_")[:2]
    usual = {"id": message_id, "from": chat, "fromMe": from_me == "true", "body": "Oi"}
    return waha(line.identity, event, {**usual, **payload}, id=fresh())


def of_meta(line, field="messages", **value):
    return meta_body(meta_change(line.identity, field, **value))


def stand_in(message):
    return meta_message("unsupported", {"type": "unknown"}, id=message["id"], errors=[{"code": 131060}])


def member_status(read, member, **fields):
    return {**read, "recipient_type": "group", "participant_recipient_id": member, **fields}


async def seen(line, provider, *fields):
    return [tuple(event["data"].get(field) for field in fields) for event in await line.events(provider)]


async def record_as_the_first_release(line, db, provider, key, type, fields, *, owed=False):
    """Its digest and its statement, and the event stored."""
    text = json.dumps(
        [provider, line.identity, key], sort_keys=True, separators=(",", ":"), ensure_ascii=False
    )
    event_id = await db.value(
        """SELECT (receipt).event_id
           FROM pombo.apply_provider_event($1, $2, $3, $4, $5::text::json, NULL, NULL, $6)""",
        *(provider, line.identity, hashlib.sha256(text.encode()).digest(), type),
        *(json.dumps({"provider": provider, "identity": line.identity, **fields}), owed),
    )
    stored = "SELECT true FROM pombo.events WHERE account_id = $1 AND id = $2"
    await eventually(lambda: db.value(stored, line.tenant.workspace, event_id))
    return f"evt_{event_id}"


async def test_a_message_under_both_addresses_of_a_person_is_one(line):
    copies = [
        (f"false_{LID}_3A01", f"false_{NUMBER}_3A01"),
        (f"true_{NUMBER}_3A02", f"true_{LID}_3A02", "true_5500900000001:4@s.whatsapp.net_3A02"),
        (f"false_{GROUP}_3A03_{LID}", f"false_{GROUP}_3A03_{NUMBER}"),
        (f"true_{GROUP}_3A04", f"true_{GROUP}_3A04_{OTHER_NUMBER}"),
        # The same short ids, but of other messages.
        (f"true_{OTHER_NUMBER}_3A02",),
        (f"true_{NUMBER}_3A01",),
        (f"false_120363000000000002@g.us_3A03_{NUMBER}",),
    ]
    await line.send("waha", *(of_waha(line, "message.any", id) for ids in copies for id in ids * 2))

    firsts = [ids[0] for ids in copies]
    assert await seen(line, "waha", "message_id") == [(id,) for id in firsts]
    assert sorted(record["message_id"] for record in await line.messages()) == sorted(firsts)


async def test_so_is_its_receipt_or_reaction_but_not_two_members_receipts_or_two_edits(line):
    ours = f"true_{GROUP}_3A02_{OTHER_NUMBER}"
    for chat, text in ((LID, "Oi!"), (NUMBER, "Oi!!")):
        await line.send(
            "waha",
            of_waha(line, "message.ack", f"true_{chat}_3A01", ack=3),
            of_waha(line, "message.reaction", f"false_{chat}_3A03", reaction={"text": "👍"}),
            of_waha(line, "message.edited", f"false_{chat}_3A04", body=text),
            *(
                of_waha(line, name, ours, ack=3, participant=chat)
                for name in ("message.ack.group", "message.ack")
            ),
        )

    assert await seen(line, "waha", "short_id", "participant_id") == [
        *[("3A01", None), ("3A03", None)],
        *[("3A04", None), ("3A02", LID), ("3A04", None), ("3A02", NUMBER)],
    ]


async def test_a_stand_in_or_the_history_does_not_use_up_a_messages_id(line):
    late, prompt, old = meta_message(), meta_message(), meta_message("image", {"id": "7"})
    messages = [stand_in(late), stand_in(late), late, late, prompt, stand_in(prompt)]

    await line.send(
        "meta", *[of_meta(line, "history", messages=[old])] * 2, of_meta(line, messages=[*messages, old])
    )

    assert await seen(line, "meta", "message_id", "kind") == [
        (old["id"], "image"),
        *[(late["id"], "unsupported"), (late["id"], "text"), (prompt["id"], "text")],
        (old["id"], "image"),
    ]
    assert [record["message"] for record in await line.messages()] == [messages[0], late, prompt, old]


async def test_each_member_and_each_attempt_to_pay_has_its_own_status(line):
    read, failed = meta_status("read"), meta_status("failed", type="payment")
    statuses = [
        *(
            read,
            member_status(read, "a"),
            member_status(read, "b"),
            {**read, "recipient_participant_id": "a"},
        ),
        *({**failed, "payment": {"transaction": {"id": attempt}}} for attempt in ("t1", "t2")),
    ]

    await line.send("meta", *[of_meta(line, statuses=statuses)] * 2)

    assert await seen(line, "meta", "status", "participant_id") == [
        *[("read", None), ("read", "a"), ("read", "b")],
        *[("failed", None)] * 2,
    ]


async def test_the_items_of_a_change_arrive_in_order_and_once(line):
    users = [str(5511900000000 + n) for n in range(250)]
    body = of_meta(
        line, "user_preferences", user_preferences=[{"wa_id": user, "value": "stop"} for user in users]
    )

    await line.send("meta", body, body)

    assert await seen(line, "meta", "chat_id") == [(user,) for user in users]


async def test_resends_of_what_the_first_release_recorded_are_still_resends(line, db):
    ours = f"true_{GROUP}_3A01_{OTHER_NUMBER}"
    receipt = of_waha(line, "message.ack.group", ours, ack=3, participant=LID)
    text, waiting, old = meta_message(), stand_in(meta_message()), meta_message("image", {"id": "7"})
    read, unpaid, call = meta_status("read"), meta_status("failed", type="payment"), {"id": "c1"}
    opt_outs = of_meta(line, "user_preferences", user_preferences=[{"wa_id": "1"}, {"wa_id": "2"}])

    def whole(field, list, item):
        return {"identity": line.identity, "time": None, "field": field, "list": list, "item": item}

    # fmt: off
    recorded = [
        ("waha", of_waha(line, "message.any", ours), ["message", ours], {}),
        ("waha", of_waha(line, "message.ack", ours, ack=2, participant=LID), ["status", ours, "delivered", LID], {}),
        ("waha", receipt, ["message.ack.group", receipt["id"]], {}),
        ("meta", of_meta(line, messages=[text]), ["message", text["id"]], {"kind": "text"}),
        ("meta", of_meta(line, messages=[waiting]), ["message", waiting["id"]], {"kind": "unsupported"}),
        ("meta", of_meta(line, "history", messages=[old]), ["message", old["id"]], {"kind": "image"}),
        ("meta", of_meta(line, statuses=[member_status(read, "a")]), ["status", read["id"], "read", PHONE, None], {"timestamp": TIME}),
        ("meta", of_meta(line, statuses=[unpaid]), ["status", unpaid["id"], "failed", PHONE, None], {"timestamp": TIME}),
        ("meta", of_meta(line, "calls", calls=[call], errors=[{"code": 1}]), whole("calls", "calls", call), {}),
        ("meta", opt_outs, whole("user_preferences", None, opt_outs["entry"][0]["changes"][0]), {}),
    ]
    # fmt: on
    for provider, _, key, fields in recorded:
        await record_as_the_first_release(line, db, provider, key, "before", fields)

    for provider, body, *_ in recorded * 2:
        await line.send(provider, body)

    assert [event["type"] for event in await line.events("waha", "meta")] == ["before"] * len(recorded)
    assert await line.messages() == []


async def test_what_only_shared_a_key_of_the_first_release_gets_through(line, db):
    real, read = meta_message(), meta_status("read")
    await record_as_the_first_release(
        line, db, "meta", ["message", real["id"]], "before", {"kind": "unsupported"}
    )
    key = ["status", read["id"], "read", PHONE, None]
    await record_as_the_first_release(line, db, "meta", key, "before", {"timestamp": TIME})
    assert len(await line.events("meta")) == 2
    later, recorded, beside = (
        member_status(read, "later", timestamp=str(SECONDS + 1)),
        *(member_status(read, name) for name in ("recorded", "beside")),
    )

    await line.send(
        "meta", *[of_meta(line, messages=[real, stand_in(real)], statuses=[later, recorded, beside])] * 2
    )

    assert await seen(line, "meta", "kind", "participant_id") == [
        ("text", None),
        (None, "later"),
        (None, "beside"),
    ]
    assert [record["message"] for record in await line.messages()] == [real]


async def test_content_that_the_first_release_still_owed_is_produced_once(line, db):
    ours = f"true_{GROUP}_3A01_{OTHER_NUMBER}"
    event_id = await record_as_the_first_release(line, db, "waha", ["message", ours], "before", {}, owed=True)

    for _ in range(2):
        await line.send("waha", of_waha(line, "message.any", ours))
        await line.events("waha")

    assert [record["event_id"] for record in await line.messages()] == [event_id]
