"""The payloads of Meta's events: where its messages, statuses and other changes say what happened."""

import re

from pombo.sources.providers import facts, values
from pombo.sources.providers.facts import code, integer, reference
from pombo.sources.providers.interface import MAX_EVENTS_IN_BODY, Document
from pombo.sources.providers.values import at, identifier

_is_kind = re.compile("[a-z_]{1,32}").fullmatch

# Lists in a change's value of which each item is an event. The gateway splits those of `meta._LISTS` itself.
_LISTS = (
    *("groups", "history", "state_sync", "user_preferences", "user_id_update", "user_actions"),
    "automatic_events",
)
_GROUP_SETTINGS = ("profile_picture", "group_subject", "group_description")
_MAX_RESTRICTIONS = 100

_MESSAGE: facts.Table = {
    "target_message_id": (
        reference,
        "reaction.message_id edit.original_message_id revoke.original_message_id",
    ),
    "reply_to_message_id": (reference, "context.id"),
    "event": (code, "system.type interactive.type unsupported.type"),
    "status": (code, "interactive.call_permission_reply.response"),
    "new_chat_id": (reference, "system.wa_id system.new_wa_id system.user_id"),
    "error_code": (integer, "errors.code"),
}
_CHANGE: facts.Table = {
    "id": (
        identifier,
        "id message_template_id flow_id solution_id entity_id group_id phone_number_settings.phone_number_id "
        "recipient.phone_number_id waba_info.waba_id",
    ),
    "timestamp": (values.time, "timestamp metadata.timestamp"),
    "event": (code, "event event_name action action_type alert_info.alert_type type"),
    "status": (
        identifier,  # some have spaces
        "status decision new_status solution_status alert_state new_quality_score ban_info.waba_ban_state "
        "alert_info.alert_status partner_client_certification_info.status phone_number_settings.calling.status",
    ),
    "previous_status": (code, "old_status previous_quality_score"),
    "reason": (
        code,
        "other_info.title reason rejection_reason violation_info.violation_type disconnection_info.reason "
        "errors.error_type",
    ),
    "error_code": (integer, "errors.code"),
    "initiated_by": (code, "initiated_by disconnection_info.initiated_by"),
    "severity": (code, "alert_info.alert_severity"),
    "phone_number": (reference, "display_phone_number phone_number"),
    "limit": (
        code,
        "max_daily_conversations_per_business current_limit max_daily_conversation_per_phone",
    ),
    "max_phone_numbers": (integer, "max_phone_numbers_per_business max_phone_numbers_per_waba"),
    "tier": (reference, "volume_tier_info.tier"),
    "country": (code, "country"),
    "language": (code, "message_template_language"),
    "category": (code, "new_category message_template_category category volume_tier_info.pricing_category"),
    "previous_category": (code, "previous_category"),
    "correct_category": (code, "correct_category"),
    "preference": (code, "value"),
    "previous_user_id": (reference, "user_id.previous"),
    "user_id": (reference, "user_id.current user_id"),
    "direction": (code, "direction"),
    "duration": (integer, "duration"),
    "external_reference": (identifier, "payment.reference_id"),
    "phase": (integer, "metadata.phase"),
    "progress": (integer, "metadata.progress"),
}
_USER = "wa_id user_id user_id.current recipient_id recipient_user_id contact.phone_number contact.user_id"
_RESTRICTION: facts.Table = {"type": (code, "restriction_type"), "until": (values.time, "expiration")}
_PARTICIPANT: facts.Table = {"id": (reference, "wa_id user_id input"), "error_code": (integer, "errors.code")}


def of_message(item: Document, *, is_ours: bool) -> Document:
    party = "to" if is_ours else "from"
    group, user = identifier(item.get("group_id")), identifier(item.get(party), item.get(f"{party}_user_id"))
    kind = item.get("type") if _is_kind(identifier(item.get("type")) or "") else None
    return {
        **values.message_fields(identifier(item.get("id")), group or user, kind, item.get("timestamp")),
        **facts.read(item, _MESSAGE),
        **facts.present(
            participant_id=user if group and not is_ours else None,
            user_id=reference(item.get(f"{party}_user_id")),
            removed=not at(item, "reaction", "emoji") if kind == "reaction" else None,
        ),
    }


def member_of(status: Document) -> str | None:
    """Meta's pages spell a member's phone number in two ways."""
    names = ("recipient_participant_id", "participant_recipient_id", "recipient_participant_user_id")
    return identifier(*map(status.get, names))


def of_status(item: Document) -> Document:
    chat = identifier(item.get("recipient_id"), item.get("recipient_user_id"))
    return {
        **values.message_fields(identifier(item.get("id")), chat, None, item.get("timestamp")),
        "status": code(item.get("status")),
        **facts.present(participant_id=member_of(item), error_code=facts.first(item, integer, "errors.code")),
    }


def of_item(item: object) -> list[Document]:
    """Of a call, a group's update, an account's, or anything else that is neither a message nor its status."""
    fields = facts.read(item, _CHANGE)
    caller = {"USER_INITIATED": "from from_user_id", "BUSINESS_INITIATED": "to to_user_id"}
    user = facts.first(
        item, reference, f"{_USER} sender.phone_number {caller.get(fields.get('direction', ''), '')}"
    )
    group = reference(at(item, "group_id"))
    restrictions = facts.read_each(at(item, "restriction_info"), _RESTRICTION, _MAX_RESTRICTIONS)
    fields |= facts.present(
        chat_id=group or user,
        participant_id=user if group else None,
        restrictions=restrictions or None,
        changed=[
            name.removeprefix("group_")
            for name in _GROUP_SETTINGS
            if at(item, name, "update_successful") is True
        ]
        or None,
    )
    participants = [
        {**participant, "status": outcome}
        for outcome in ("added", "removed", "failed")
        for participant in facts.read_each(at(item, f"{outcome}_participants"), _PARTICIPANT)
    ]
    return facts.paged(fields, participants)


def _objects(value: object) -> list[Document]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _of_standby(name: str, item: Document) -> Document:
    """A copy of a message or a status of a chat that another app is handling."""
    if name == "message_echoes" and isinstance(sent := item.get("message"), dict):
        item = {**sent, "to_user_id": sent.get("recipient"), **item}
    is_ours = name != "messages"
    fields = of_status(item) if name == "statuses" else of_message(item, is_ours=is_ours)
    return {"id": fields["message_id"], **fields, "from_me": is_ours}


def of_change(value: object) -> list[Document]:
    """At least one payload."""
    items = [item for name in _LISTS for item in _objects(at(value, name))]
    copies = [
        (name, item)
        for name in ("messages", "message_echoes", "statuses")
        for item in _objects(at(value, "standby", name))
    ]
    if (count := len(items) + len(copies)) > MAX_EVENTS_IN_BODY:
        return [{"omitted": count}]
    payloads = [payload for item in items for payload in of_item(item)]
    return payloads + [_of_standby(*copy) for copy in copies] or of_item(value)
