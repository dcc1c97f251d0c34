"""What RabbitMQ means when it closes a channel or a connection."""

import re

from pombo.destinations.brokers import Cause, DeliveryError
from pombo.queue.messages import Message

_ACCESS_REFUSED, _NOT_FOUND, _CONTENT_TOO_LARGE, _NOT_ALLOWED = 403, 404, 311, 530

_SIZE_LIMIT = re.compile(r"is larger than (?:configured )?max size (\d{1,10})")
_TOPIC = re.compile(r"access to topic '([^']*)'")
_USER = re.compile(r"user '.*?'(?=$|[ :,])")


def _without_user(text: str) -> str:
    return _USER.sub("this user", text[:512])


class ChannelRefusal(DeliveryError):
    """The broker has dropped the message at fault and those after it, and will confirm none of those before it."""

    def __init__(self, code: int, text: str) -> None:
        limit, topic = _SIZE_LIMIT.search(text), _TOPIC.search(text)
        self.max_bytes = int(limit[1]) if limit else None
        self.type = topic[1].encode() if topic else None
        causes: dict[int, Cause] = {_ACCESS_REFUSED: "forbidden", _NOT_FOUND: "not_found"}
        is_too_large = limit or code == _CONTENT_TOO_LARGE
        cause = "message_too_large" if is_too_large else causes.get(code, "failed")
        super().__init__(cause, _without_user(text))

    def applies_to(self, message: Message) -> bool:
        """As far as the broker's words tell."""
        if self.max_bytes is not None:
            return len(message.envelope) > self.max_bytes
        return message.type == self.type


def connection_refusal(code: int, text: str) -> DeliveryError:
    cause: Cause = "connection_failed"
    if code == _ACCESS_REFUSED:
        cause = "credentials_refused"
    elif code == _NOT_ALLOWED:
        cause = "not_found" if text.endswith("not found") else "forbidden"
    return DeliveryError(cause, _without_user(text))
