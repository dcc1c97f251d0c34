"""Each shape of each provider gives the whole payload that it should, and nothing of its content."""

import json
import random

import pytest

from tests.support.manual import quoted, section
from tests.support.senders import (
    MARKER,
    SECONDS,
    TIME,
    Open,
    asaas,
    marked,
    meta_body,
    meta_change,
    translated,
    waha,
)

ANA, BIA, US = "5511900000001@c.us", "100000000000002@lid", "5511900000009@c.us"
GROUP = "120363000000000001@g.us"
PHONE, OTHER_PHONE = "5511900000003", "5511900000004"


class Said(str):
    """Content. Every other string of a case may reach its event."""


def opened(value):
    if isinstance(value, dict):
        return {name: opened(each) for name, each in value.items()}
    if isinstance(value, list):
        return [opened(each) for each in value]
    return f"{value} " if isinstance(value, Said) else Open(value) if type(value) is str else value


def of_waha(event, payload):
    return "waha", waha("me", event, opened(payload))


def of_meta(field, **value):
    return "meta", meta_body(meta_change("me", field, **opened(value)))


def of_account(field, **value):
    body = meta_body(opened({"field": field, "value": value}), account="me")
    body["entry"][0]["time"] = SECONDS
    return "meta", body


def of_asaas(event, **objects):
    return "asaas", opened({"id": "evt_1&1", "event": event, "account": {"id": "me"}, **objects})


def wa(message_id, sender, recipient=None, participant=None, **more):
    from_me = message_id.startswith("true")
    return {
        "id": message_id,
        "from": sender,
        "to": recipient,
        "participant": participant,
        "fromMe": from_me,
        **more,
    }


def said(message_id, chat, kind=None, timestamp=None, **more):
    return {"message_id": message_id, "chat_id": chat, "kind": kind, "timestamp": timestamp, **more}


def item(kind, content=None, **more):
    return {"id": "w2", "from": PHONE, "timestamp": str(SECONDS), "type": kind, kind: content, **more}


def status(name, **more):
    return {"id": "w1", "status": name, "timestamp": str(SECONDS), "recipient_id": PHONE, **more}


def billed(name, id=None, status=None, value=None, **more):
    usual = {"provider_event_id": "evt_1&1", "due_date": None, "external_reference": None}
    return {**usual, "object": name, "id": id, "status": status, "value": value, **more}


OURS, THEIRS, DIRECT = f"true_{GROUP}_3A01_{US}", f"false_{GROUP}_3A02_{BIA}", f"false_{ANA}_3A03"
TEXT, AT = Said("Bom dia"), {"timestamp": TIME}
ERRORS = [{"code": 131026, "title": Said("Undeliverable"), "error_data": {"details": Said("To Iara")}}]

# fmt: off
CASES = {
    "GOWS, our message in a group": (of_waha("message.any", wa(OURS, GROUP, US, US, body=TEXT, source="api")),
        "message.sent", said(OURS, GROUP, "text", short_id="3A01", participant_id=US, sent_via="api")),
    "WEBJS, our message in a group": (of_waha("message.any", wa(OURS, US, GROUP, body=TEXT)),
        "message.sent", said(OURS, GROUP, "text", short_id="3A01")),
    "GOWS, our status update": (of_waha("message.any", wa(f"true_status@broadcast_3A__part__x_{US}", "status@broadcast", US, body=TEXT)),
        "message.sent", said(f"true_status@broadcast_3A__part__x_{US}", "status@broadcast", "text", short_id="3A__part__x")),
    "a message whose chat is only in its id": (of_waha("message", {"id": THEIRS}),
        "message.received", said(THEIRS, GROUP, short_id="3A02", participant_id=BIA)),
    "a reply": (of_waha("message", wa(DIRECT, ANA, US, body=TEXT, replyTo={"id": f"true_{ANA}_3A00", "body": TEXT})),
        "message.received", said(DIRECT, ANA, "text", short_id="3A03", reply_to_message_id=f"true_{ANA}_3A00", reply_to_short_id="3A00")),
    "GOWS, a group's receipt": (of_waha("message.ack.group", wa(OURS, GROUP, BIA, "100000000000002:7@lid", ack=3)),
        "message.status", said(OURS, GROUP, status="read", short_id="3A01", participant_id=BIA)),
    "a receipt that WAHA cannot name": (of_waha("message.ack", wa(DIRECT, ANA, ack=None, ackName="UNKNOWN")),
        "waha.message.ack", {"id": DIRECT, "chat_id": ANA, "short_id": "3A03", "from_me": False, "status": "UNKNOWN"}),
    "WEBJS, a member's reaction": (of_waha("message.reaction", wa(THEIRS, BIA, GROUP, BIA, timestamp=SECONDS, reaction={"text": Said("👍"), "messageId": OURS})),
        "waha.message.reaction", {"id": THEIRS, "chat_id": GROUP, "short_id": "3A02", "from_me": False, "participant_id": BIA, "target_message_id": OURS, "target_short_id": "3A01", "removed": False, **AT}),
    "a reaction taken back": (of_waha("message.reaction", {"id": "r", "reaction": {"text": "", "messageId": OURS}}),
        "waha.message.reaction", {"id": "r", "chat_id": None, "target_message_id": OURS, "target_short_id": "3A01", "removed": True}),
    "an edit": (of_waha("message.edited", wa(DIRECT, ANA, body=TEXT, editedMessageId="3A00", ackName="DEVICE")),
        "waha.message.edited", {"id": DIRECT, "chat_id": ANA, "short_id": "3A03", "from_me": False, "target_message_id": "3A00", "target_short_id": "3A00"}),
    "GOWS, a revoke": (of_waha("message.revoked", {"after": wa(THEIRS, GROUP, BIA, BIA), "before": None, "revokedMessageId": "3A00"}),
        "waha.message.revoked", {"id": THEIRS, "chat_id": GROUP, "short_id": "3A02", "from_me": False, "participant_id": BIA, "target_message_id": "3A00", "target_short_id": "3A00"}),
    "WPP, a revoke": (of_waha("message.revoked", {"after": {"id": "3A03", "remoteJid": "5511900000001@s.whatsapp.net"}, "revokedMessageId": "3A00"}),
        "waha.message.revoked", {"id": "3A03", "chat_id": ANA, "target_message_id": "3A00", "target_short_id": "3A00"}),
    "a vote, timed in milliseconds": (of_waha("poll.vote", {"poll": wa(OURS, "me", GROUP), "vote": wa(THEIRS, BIA, GROUP, BIA, selectedOptions=[TEXT], timestamp=SECONDS * 1000)}),
        "waha.poll.vote", {"id": OURS, "chat_id": GROUP, "short_id": "3A02", "from_me": False, "participant_id": BIA, "target_message_id": OURS, "target_short_id": "3A01", **AT}),
    "an answer to an invitation": (of_waha("event.response", wa(DIRECT, ANA, eventCreationKey={"id": f"false_{US}_3A00"}, eventResponse={"response": Said("GOING")})),
        "waha.event.response", {"id": DIRECT, "chat_id": ANA, "short_id": "3A03", "from_me": False, "target_message_id": f"false_{US}_3A00", "target_short_id": "3A00"}),
    "a promotion": (of_waha("group.v2.participants", {"type": "promote", "group": {"id": GROUP}, "participants": [{"id": BIA, "role": "admin"}]}),
        "waha.group.v2.participants", {"id": GROUP, "chat_id": GROUP, "event": "promote", "participants": [{"id": BIA, "status": "admin"}]}),
    "a group's settings": (of_waha("group.v2.update", {"group": {"id": GROUP, "subject": TEXT, "membersCanSendMessages": False}}),
        "waha.group.v2.update", {"id": GROUP, "chat_id": GROUP, "changed": ["subject"], "members_can_send": False}),
    "WEBJS, joining a group": (of_waha("group.join", {"id": {"_serialized": THEIRS}, "chatId": GROUP, "type": "add", "author": BIA, "recipientIds": [ANA], "body": TEXT}),
        "waha.group.join", {"id": THEIRS, "chat_id": GROUP, "event": "add", "participant_id": BIA, "participants": [{"id": ANA}]}),
    "typing": (of_waha("presence.update", {"id": GROUP, "presences": [{"participant": BIA, "lastKnownPresence": "typing"}]}),
        "waha.presence.update", {"id": GROUP, "chat_id": GROUP, "status": "typing", "participants": [{"id": BIA, "status": "typing"}]}),
    "a chat out of the archive": (of_waha("chat.archive", {"id": ANA, "archived": False}),
        "waha.chat.archive", {"id": ANA, "chat_id": ANA, "archived": False}),
    "a label on a chat": (of_waha("label.chat.added", {"labelId": "4", "chatId": ANA, "label": {"name": TEXT}}),
        "waha.label.chat.added", {"id": None, "chat_id": ANA, "label_id": "4"}),
    "a video call": (of_waha("call.received", {"id": "c1", "from": ANA, "timestamp": SECONDS, "isVideo": True, "isGroup": False}),
        "waha.call.received", {"id": "c1", "chat_id": ANA, "is_video": True, "is_group": False, **AT}),
    "a session's new kind of status": (of_waha("session.status", {"status": "BANNED", "data": {"code": Said("1234")}}),
        "waha.session.status", {"id": None, "chat_id": None, "status": "BANNED"}),
    "an engine's state": (of_waha("state.change", "CONFLICT"), "waha.state.change", {"id": None, "chat_id": None, "status": "CONFLICT"}),
    "an engine's event": (of_waha("engine.event", {"event": "chats.update", "data": [TEXT]}),
        "waha.engine.event", {"id": None, "chat_id": None, "event": "chats.update"}),

    "Meta, a reaction": (of_meta("messages", messages=[item("reaction", {"message_id": "w1", "emoji": Said("👍")})]),
        "message.received", said("w2", PHONE, "reaction", TIME, target_message_id="w1", removed=False)),
    "Meta, a reaction taken back": (of_meta("messages", messages=[item("reaction", {"message_id": "w1"})]),
        "message.received", said("w2", PHONE, "reaction", TIME, target_message_id="w1", removed=True)),
    "Meta, our edit": (of_meta("smb_message_echoes", message_echoes=[item("edit", {"original_message_id": "w1", "message": {"text": {"body": TEXT}}}, to=OTHER_PHONE)]),
        "message.sent", said("w2", OTHER_PHONE, "edit", TIME, target_message_id="w1")),
    "Meta, a revoke in a group": (of_meta("messages", messages=[item("revoke", {"original_message_id": "w1"}, group_id="g1")]),
        "message.received", said("w2", "g1", "revoke", TIME, target_message_id="w1", participant_id=PHONE)),
    "a tap on a button": (of_meta("messages", messages=[item("interactive", {"type": "button_reply", "button_reply": {"id": Said("yes")}}, context={"id": "w1"}, from_user_id="BR.1")]),
        "message.received", said("w2", PHONE, "interactive", TIME, event="button_reply", reply_to_message_id="w1", user_id="BR.1")),
    "leave to call": (of_meta("messages", messages=[item("interactive", {"type": "call_permission_reply", "call_permission_reply": {"response": "reject"}})]),
        "message.received", said("w2", PHONE, "interactive", TIME, event="call_permission_reply", status="reject")),
    "a new number": (of_meta("messages", messages=[item("system", {"type": "user_changed_number", "wa_id": OTHER_PHONE, "body": TEXT})]),
        "message.received", said("w2", PHONE, "system", TIME, event="user_changed_number", new_chat_id=OTHER_PHONE)),
    "a stand-in": (of_meta("messages", messages=[item("unsupported", errors=[{"code": 131060, "title": TEXT}])]),
        "message.received", said("w2", PHONE, "unsupported", TIME, error_code=131060)),
    "a failure": (of_meta("messages", statuses=[status("failed", errors=ERRORS)]),
        "message.status", said("w1", PHONE, None, TIME, status="failed", error_code=131026)),
    "a member's status": (of_meta("messages", statuses=[status("read", recipient_id="g1", participant_recipient_id=PHONE)]),
        "message.status", said("w1", "g1", None, TIME, status="read", participant_id=PHONE)),
    "a payment that failed": (of_meta("messages", statuses=[status("failed", type="payment", payment={"reference_id": "order-7", "notes": {"a": TEXT}})]),
        "meta.messages", {"id": "w1", "chat_id": PHONE, "event": "payment", "status": "failed", "external_reference": "order-7", **AT}),
    "an error of the number's": (of_meta("messages", errors=ERRORS), "meta.messages", {"id": None, "error_code": 131026}),
    "a click on a link": (of_meta("messages", user_actions=[{"action_type": "marketing_messages_link_click", "timestamp": SECONDS}]),
        "meta.messages", {"id": None, "event": "marketing_messages_link_click", **AT}),
    "media of the history": (of_meta("history", messages=[item("image", {"caption": TEXT})]),
        "meta.history", said("w2", PHONE, "image", TIME, id="w2", from_me=False)),
    "our media of the history": (of_meta("history", message_echoes=[item("image", {"caption": TEXT}, to=OTHER_PHONE)]),
        "meta.history", said("w2", OTHER_PHONE, "image", TIME, id="w2", from_me=True)),
    "a part of the history": (of_meta("history", history=[{"metadata": {"phase": 0, "progress": 40}, "threads": [{"messages": [TEXT]}]}]),
        "meta.history", {"id": None, "phase": 0, "progress": 40}),
    "a history that is not shared": (of_meta("history", history=[{"errors": [{"code": 2593109}]}]), "meta.history", {"id": None, "error_code": 2593109}),
    "a call that failed": (of_meta("calls", errors=ERRORS, calls=[{"id": "c1", "from": OTHER_PHONE, "to": PHONE, "event": "terminate", "direction": "BUSINESS_INITIATED", "status": ["Failed"], "duration": 0, "session": {"sdp": TEXT}}]),
        "meta.calls", {"id": "c1", "chat_id": PHONE, "event": "terminate", "direction": "BUSINESS_INITIATED", "status": "Failed", "duration": 0, "error_code": 131026}),
    "a call that rings": (of_meta("calls", statuses=[status("RINGING", type="call")]),
        "meta.calls", {"id": "w1", "chat_id": PHONE, "event": "call", "status": "RINGING", **AT}),
    "an opt-out": (of_meta("user_preferences", user_preferences=[{"wa_id": PHONE, "category": "marketing_messages", "value": "stop", "detail": TEXT}]),
        "meta.user_preferences", {"id": None, "chat_id": PHONE, "category": "marketing_messages", "preference": "stop"}),
    "a new user id": (of_meta("user_id_update", user_id_update=[{"user_id": {"previous": "BR.1", "current": "BR.2"}}]),
        "meta.user_id_update", {"id": None, "chat_id": "BR.2", "user_id": "BR.2", "previous_user_id": "BR.1"}),
    "a new contact": (of_meta("smb_app_state_sync", state_sync=[{"type": "contact", "action": "add", "contact": {"full_name": TEXT, "phone_number": PHONE}, "metadata": {"timestamp": SECONDS}}]),
        "meta.smb_app_state_sync", {"id": None, "chat_id": PHONE, "event": "add", **AT}),
    "members removed": (of_meta("group_participants_update", groups=[{"group_id": "g1", "type": "group_participants_remove", "initiated_by": "business", "removed_participants": [{"input": PHONE}], "failed_participants": [{"input": OTHER_PHONE, "errors": ERRORS}]}]),
        "meta.group_participants_update", {"id": "g1", "chat_id": "g1", "event": "group_participants_remove", "initiated_by": "business", "participants": [{"id": PHONE, "status": "removed"}, {"id": OTHER_PHONE, "status": "failed", "error_code": 131026}]}),
    "a group's subject": (of_meta("group_settings_update", groups=[{"group_id": "g1", "group_subject": {"text": TEXT, "update_successful": True}, "profile_picture": {"update_successful": False}}]),
        "meta.group_settings_update", {"id": "g1", "chat_id": "g1", "changed": ["subject"]}),
    "a copy for an app on standby": (of_meta("standby", standby={"message_echoes": [{"id": "w2", "timestamp": SECONDS, "message": {"to": PHONE, "type": "text", "text": {"body": TEXT}}}]}),
        "meta.standby", said("w2", PHONE, "text", TIME, id="w2", from_me=True)),
    "a handover": (of_account("messaging_handovers", type="control_taken", sender={"phone_number": PHONE}, recipient={"phone_number_id": "77"}, control_taken={"metadata": TEXT}),
        "meta.messaging_handovers", {"id": "77", "chat_id": PHONE, "event": "control_taken", **AT}),
    "a ban": (of_account("account_update", event="DISABLED_UPDATE", ban_info={"waba_ban_state": ["DISABLE"]}),
        "meta.account_update", {"id": None, "event": "DISABLED_UPDATE", "status": "DISABLE", **AT}),
    "a violation": (of_account("account_update", event="ACCOUNT_VIOLATION", violation_info={"violation_type": "SPAM"}),
        "meta.account_update", {"id": None, "event": "ACCOUNT_VIOLATION", "reason": "SPAM", **AT}),
    "a restriction": (of_account("account_update", event="ACCOUNT_RESTRICTION", restriction_info=[{"restriction_type": "RESTRICTED_UTILITY_TEMPLATES", "expiration": SECONDS, "remediation": TEXT}]),
        "meta.account_update", {"id": None, "event": "ACCOUNT_RESTRICTION", "restrictions": [{"type": "RESTRICTED_UTILITY_TEMPLATES", "until": TIME}], **AT}),
    "an alert": (of_account("account_alerts", entity_id="77", alert_info={"alert_type": "OBA_REJECTED", "alert_severity": "CRITICAL", "alert_status": "ACTIVE", "alert_description": TEXT}),
        "meta.account_alerts", {"id": "77", "event": "OBA_REJECTED", "severity": "CRITICAL", "status": "ACTIVE", **AT}),
    "a name's review": (of_account("phone_number_name_update", display_phone_number=PHONE, decision="REJECTED", rejection_reason="NAME_NOT_CONSISTENT", requested_verified_name=TEXT),
        "meta.phone_number_name_update", {"id": None, "phone_number": PHONE, "status": "REJECTED", "reason": "NAME_NOT_CONSISTENT", **AT}),
    "a new limit": (of_account("business_capability_update", max_daily_conversations_per_business=2000, max_phone_numbers_per_waba=20),
        "meta.business_capability_update", {"id": None, "limit": "2000", "max_phone_numbers": 20, **AT}),
    "a template's verdict": (of_account("message_template_status_update", event="REJECTED", message_template_id=7001, message_template_language="pt_BR", reason="SCAM", rejection_info={"reason": TEXT}),
        "meta.message_template_status_update", {"id": "7001", "event": "REJECTED", "reason": "SCAM", "language": "pt_BR", **AT}),
    "a template's quality": (of_account("message_template_quality_update", message_template_id=7001, previous_quality_score="GREEN", new_quality_score="RED"),
        "meta.message_template_quality_update", {"id": "7001", "status": "RED", "previous_status": "GREEN", **AT}),
    "a template's category": (of_account("template_category_update", message_template_id=7001, previous_category="UTILITY", new_category="MARKETING"),
        "meta.template_category_update", {"id": "7001", "category": "MARKETING", "previous_category": "UTILITY", **AT}),
    "a blocked flow": (of_account("flows", event="FLOW_STATUS_CHANGE", flow_id="88", old_status="PUBLISHED", new_status="BLOCKED", message=TEXT),
        "meta.flows", {"id": "88", "event": "FLOW_STATUS_CHANGE", "status": "BLOCKED", "previous_status": "PUBLISHED", **AT}),
    "prose where a code should be": (of_account("account_update", event=TEXT, reason=TEXT), "meta.account_update", {"id": None, **AT}),

    "a subscription's payment": (of_asaas("PAYMENT_RECEIVED", dateCreated="2026-05-28 17:26:40", payment={"id": "pay_1", "status": "RECEIVED", "value": 50, "netValue": 49.01, "customer": "cus_1", "subscription": "sub_1", "billingType": "PIX", "paymentDate": "2026-05-28", "description": TEXT}),
        "billing.payment_received", billed("payment", "pay_1", "RECEIVED", 50, net_value=49.01, customer_id="cus_1", subscription_id="sub_1", kind="PIX", payment_date="2026-05-28", date_created="2026-05-28 17:26:40")),
    "a partial refund": (of_asaas("PAYMENT_PARTIALLY_REFUNDED", payment={"id": "pay_1", "value": 50, "refunds": [{"status": "DONE", "value": 5, "description": TEXT}]}),
        "billing.payment_partially_refunded", billed("payment", "pay_1", None, 50, refunds=[{"status": "DONE", "value": 5}])),
    "a chargeback": (of_asaas("PAYMENT_CHARGEBACK_REQUESTED", payment={"id": "pay_1", "chargeback": {"reason": "FRAUD"}}),
        "billing.payment_chargeback_requested", billed("payment", "pay_1", reason="FRAUD")),
    "a split": (of_asaas("PAYMENT_SPLIT_DONE", payment={"id": "pay_1"}, additionalInfo={"splitId": "s1"}),
        "billing.payment_split_done", billed("payment", "pay_1", split_id="s1")),
    "a subscription": (of_asaas("SUBSCRIPTION_UPDATED", subscription={"id": "sub_1", "nextDueDate": "2026-06-28"}),
        "billing.subscription_updated", billed("subscription", "sub_1", next_due_date="2026-06-28")),
    "a recharge": (of_asaas("PHONE_RECHARGE_CONFIRMED", mobilePhoneRecharge={"id": "r1", "status": "CONFIRMED", "value": 20, "phoneNumber": Said(PHONE)}),
        "billing.phone_recharge_confirmed", billed("mobilePhoneRecharge", "r1", "CONFIRMED", 20)),
    "an internal transfer": (of_asaas("INTERNAL_TRANSFER_CREDIT", internalTransferData={"value": 8, "type": "SPLIT", "description": TEXT}),
        "billing.internal_transfer_credit", billed("internalTransferData", value=8, kind="SPLIT")),
    "a blocked balance": (of_asaas("BALANCE_VALUE_BLOCKED", balanceData={"value": 8, "type": "PIX_INFRACTION", "paymentId": "pay_1"}),
        "billing.balance_value_blocked", billed("balanceData", value=8, kind="PIX_INFRACTION", payment_id="pay_1")),
    "an account's standing": (of_asaas("ACCOUNT_STATUS_DOCUMENT_APPROVED", accountStatus={"id": "a1", "general": "PENDING"}),
        "billing.account_status_document_approved", billed("accountStatus", "a1", "PENDING")),
    "a recurring Pix": (of_asaas("PIX_AUTOMATIC_RECURRING_PAYMENT_INSTRUCTION_REFUSED", paymentInstruction={"id": "i1", "paymentId": "pay_1", "authorization": {"id": "a1"}, "refusalReason": "PAYMENT_OVERDUE"}),
        "billing.pix_automatic_recurring_payment_instruction_refused", billed("paymentInstruction", "i1", payment_id="pay_1", authorization_id="a1", reason="PAYMENT_OVERDUE")),
}
# fmt: on


def payloads(provider, body):
    return [json.loads(event.data) for event in translated(provider, body)]


@pytest.mark.parametrize("name", CASES)
def test_the_payload_has_the_facts_and_no_content(name):
    (provider, body), type, fields = CASES[name]

    for each in (body, *(marked(body, random.Random(seed)) for seed in range(5))):
        [event] = translated(provider, each)

        assert (event.type, json.loads(event.data)) == (
            type,
            {"provider": provider, "identity": "me", **fields},
        )
        assert (event.content is not None) == (type in ("message.received", "message.sent"))
        assert MARKER not in repr(event._replace(content=None))


def test_the_manual_names_every_field():
    named = set(quoted(section("providers.md").replace("```", "")))

    assert {field for *_, fields in CASES.values() for field in fields} <= named


def test_each_item_of_a_change_is_an_event():
    choices = [{"wa_id": PHONE, "value": "stop"}, {"wa_id": OTHER_PHONE, "value": "resume"}]

    events = payloads(*of_meta("user_preferences", user_preferences=choices))

    assert [{"wa_id": each["chat_id"], "value": each["preference"]} for each in events] == choices


def test_a_change_with_too_many_items_is_one_event_that_says_so():
    [event] = payloads(*of_meta("smb_app_state_sync", state_sync=[{"action": "add"}] * 50_001))

    assert event["omitted"] == 50_001


def test_the_largest_group_is_spread_over_events_of_the_usual_size():
    members = [f"{100000000000000 + n}@lid" for n in range(1024)]
    joined = {
        "type": "join",
        "group": {"id": GROUP},
        "participants": [{"id": id, "role": "participant"} for id in members],
    }

    events = payloads(*of_waha("group.v2.participants", joined))

    assert [member["id"] for event in events for member in event["participants"]] == members
    assert {event["event"] for event in events} == {"join"}
    assert max(len(json.dumps(event)) for event in events) < 16_384


def test_the_usual_object_goes_before_one_that_is_only_half_named():
    body = asaas("me", "SOME_NEW_FEE")

    assert payloads("asaas", {"transferFee": {"id": "f1"}, **body})[0]["object"] == "payment"
