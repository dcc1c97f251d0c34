"""The payloads of WAHA's events: where its engines (WEBJS, WPP, NOWEB and GOWS) say what happened."""

from pombo.sources.providers import facts, values, waha_ids
from pombo.sources.providers.facts import code, flag, reference
from pombo.sources.providers.interface import Document
from pombo.sources.providers.values import at, identifier

_LATEST_SECONDS = 10**11
_ABOUT_A_CHAT = ("presence.update", "chat.archive", "group.join", "group.leave")  # their `id` is the chat's
RECEIPTS = ("message.ack", "message.ack.group")
_SUBJECTS = ("group", "poll", "before", "after")  # where an event without an `id` of its own has one


def _time(value: object) -> str | None:
    """Engines give the time of a vote in seconds or in milliseconds."""
    whole = facts.integer(value)
    return values.time(f"{whole}e-3" if whole and whole > _LATEST_SECONDS else value)


_MESSAGE_FACTS: facts.Table = {"reply_to_message_id": (reference, "replyTo.id"), "sent_via": (code, "source")}
_FACTS: facts.Table = {
    "timestamp": (_time, "timestamp vote.timestamp after.timestamp"),
    "from_me": (flag, "fromMe vote.fromMe after.fromMe"),
    "target_message_id": (
        reference,
        "reaction.messageId editedMessageId revokedMessageId before.id poll.id eventCreationKey.id",
    ),
    "event": (code, "event type"),
    "status": (code, "status presences.lastKnownPresence connection"),
    "label_id": (reference, "labelId"),
    "archived": (flag, "archived"),
    "is_video": (flag, "isVideo"),
    "is_group": (flag, "isGroup"),
    "members_can_add": (flag, "group.membersCanAddNewMember"),
    "members_can_send": (flag, "group.membersCanSendMessages"),
    "approval_required": (flag, "group.newMembersApprovalRequired"),
}
_PARTICIPANT: facts.Table = {
    "id": (reference, "id participant"),
    "status": (code, "role lastKnownPresence"),
}
_GROUP_TEXTS = ("subject", "description", "invite")


def _chat(message: object) -> str | None:
    """Engines differ in which of `from` and `to` is the chat, and some put a group's member in the other."""
    sender, recipient = identifier(at(message, "from")), identifier(at(message, "to"))
    in_id = parsed.chat if (parsed := waha_ids.parse(identifier(at(message, "id")))) else None
    groups = filter(waha_ids.is_group, (sender, recipient, in_id))
    candidates = (*groups, recipient if at(message, "fromMe") is True else None, sender, in_id)
    return identifier(*(each for each in candidates if each != "me"))


def _participant(message: object, chat: str | None) -> str | None:
    """The member of a group who wrote the message, or whom a receipt is from."""
    address = reference(at(message, "participant")) or reference(at(message, "author"))
    return waha_ids.person(address) if address and waha_ids.is_group(chat) else None


def _participants(payload: object) -> list[Document]:
    listed = at(payload, "participants") or at(payload, "presences")
    if isinstance(addresses := at(payload, "recipientIds"), list):  # of `group.join` and `group.leave`
        listed = [{"id": address} for address in addresses]
    return facts.read_each(listed, _PARTICIPANT)


def _kind(payload: object) -> str | None:
    if media_type := identifier(at(payload, "media", "mimetype")):
        family = media_type.partition("/")[0]
        return family if family in ("image", "audio", "video") else "document"
    for field, kind in (("location", "location"), ("vCards", "contacts"), ("hasMedia", "media")):
        if at(payload, field):
            return kind
    return "text" if isinstance(at(payload, "body"), str) else None


def _message_fields(payload: object) -> Document:
    message_id, chat = identifier(at(payload, "id")), _chat(payload)
    parsed = waha_ids.parse(message_id)
    return {
        **values.message_fields(message_id, chat, _kind(payload), at(payload, "timestamp")),
        **facts.present(short_id=parsed and parsed.short, participant_id=_participant(payload, chat)),
    }


def of_message(payload: object) -> Document:
    fields = {**_message_fields(payload), **facts.read(payload, _MESSAGE_FACTS)}
    parsed = waha_ids.parse(fields["message_id"])
    return fields | facts.present(
        participant_id=fields.get("participant_id", parsed and parsed.author),
        reply_to_short_id=waha_ids.short(fields.get("reply_to_message_id")),
    )


def of_receipt(payload: object, status: str) -> Document:
    return {**_message_fields(payload), "status": status}


def message_in(payload: object) -> object:
    """A vote and a revoke are messages too, which their events wrap."""
    return at(payload, "vote") or at(payload, "after") or at(payload, "before") or payload


def of_other(name: str, payload: object) -> list[Document]:
    """At least one payload."""
    message = message_in(payload)
    subject_id = identifier(
        at(payload, "id"), *(at(payload, each, "id") for each in _SUBJECTS), at(payload, "id", "_serialized")
    )
    chat = identifier(
        at(payload, "chatId"),
        at(payload, "group", "id"),
        subject_id if name in _ABOUT_A_CHAT else None,
        _chat(message),
        waha_ids.person(address) if (address := reference(at(message, "remoteJid"))) else None,
    )
    fields = {"id": subject_id, "chat_id": chat, **facts.read(payload, _FACTS)}
    parsed = waha_ids.parse(identifier(at(message, "id")))
    fields |= facts.present(
        short_id=parsed and parsed.short,
        participant_id=_participant(message, chat),
        target_short_id=waha_ids.short(fields.get("target_message_id")),
        status=code(payload)
        if name == "state.change"
        else code(at(payload, "ackName"))
        if name in RECEIPTS
        else None,
        removed=not at(payload, "reaction", "text") if name == "message.reaction" else None,
    )
    if name == "group.v2.update" and (
        texts := [t for t in _GROUP_TEXTS if at(payload, "group", t) is not None]
    ):
        fields["changed"] = texts
    return facts.paged(fields, _participants(payload))
