"""WhatsApp's addresses and message ids, as WAHA writes them.

A person has two addresses, a phone number (`…@c.us`) and a linked id (`…@lid`), and one message may come under
either. Neither address can be worked out from the other.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from pombo.sources.providers.interface import OtherKeys

_GROUP_DOMAINS = ("@g.us", "@broadcast", "@newsletter")
_TWIN_DOMAINS = {"c.us": "lid", "lid": "c.us"}
_DEVICE = re.compile(r":[0-9]+(?=@)")
_match_message_id = re.compile(r"(true|false)_([^_@]+@[^_@]+)_([^@]+?)(?:_([^_@]+@[^_@]+))?").fullmatch


def is_group(address: str | None) -> bool:
    """Whether the address is of a chat with many members: a group, a broadcast list or a newsletter."""
    return address is not None and address.endswith(_GROUP_DOMAINS)


def person(address: str) -> str:
    """The address without the number of a device, and with one spelling of the phone numbers' domain."""
    return _DEVICE.sub("", address).replace("@s.whatsapp.net", "@c.us")


class MessageId(NamedTuple):
    """`<fromMe>_<chat>_<short id>`, and in a group `_<author>`."""

    from_me: str
    chat: str
    short: str  # WhatsApp's own id, which the sender chose
    author: str | None  # only of someone else's message in a group: engines disagree on how to name ourselves

    def __str__(self) -> str:
        return "_".join(part for part in self if part)

    def twin_keys(self, key_of: Callable[[str], object]) -> OtherKeys:
        """Makes an event a resend of one that names the other kind of address, and is otherwise the same.

        Two phone numbers are still two people: a message to a broadcast list has one short id in all their chats.
        """
        domain = (self.author or self.chat).partition("@")[2]
        if domain not in _TWIN_DOMAINS:
            return OtherKeys()
        room = self.chat if self.author else ""
        ours, twins = (
            key_of(f"{self.from_me}_{room}_{self.short}_@{each}") for each in (domain, _TWIN_DOMAINS[domain])
        )
        return OtherKeys(stored=(ours,), checked=(twins,))


@lru_cache(maxsize=64)  # several readers of one event ask for the same id
def parse(text: str | None) -> MessageId | None:
    if not (match := _match_message_id(text or "")):
        return None
    from_me, chat, short, author = match.groups()
    is_others = author and from_me == "false" and is_group(chat)
    return MessageId(from_me, person(chat), short, person(author) if is_others else None)


def short(text: str | None) -> str | None:
    """WhatsApp's own id of a message, from that or from WAHA's."""
    return parsed.short if (parsed := parse(text)) else text
