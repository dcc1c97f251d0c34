"""A message as an entry of `SendMessageBatch`, and what SQS means when it refuses one."""

import hashlib
import re

import msgspec

from pombo.destinations.brokers import Cause
from pombo.queue.messages import Message

_GROUP = re.compile(r"[!-~]{1,128}")
_XML_ERROR = re.compile(r"<Code>([\w.]+)</Code>\s*(?:<Message>([^<]*))?")

_CODES: dict[Cause, str] = {
    "credentials_refused": "InvalidClientTokenId UnrecognizedClient SignatureDoesNotMatch InvalidSignature "
    "IncompleteSignature MissingAuthenticationToken ExpiredToken InvalidSecurity InvalidAccessKeyId",
    "forbidden": "AccessDenied KmsAccessDenied NotAuthorized OptInRequired",
    "not_found": "QueueDoesNotExist NonExistentQueue InvalidAddress 404",
    "message_too_large": "BatchRequestTooLong 413",
    "message_refused": "InvalidMessageContents",
}
_CAUSES = {code: cause for cause, codes in _CODES.items() for code in codes.split()}


class _Keyed(msgspec.Struct):
    ordering_key: str | None = None


_read_key = msgspec.json.Decoder(_Keyed).decode


def _group(message: Message) -> str:
    if (key := _read_key(message.envelope).ordering_key) is None:
        return f"evt_{message.id}"
    return key if _GROUP.fullmatch(key) else f"sha256:{hashlib.sha256(key.encode()).hexdigest()}"


def entry(number: int, message: Message, *, is_fifo: bool) -> dict[str, str]:
    # Of the characters that SQS refuses, JSON can hold only these two unescaped, and only in a string.
    body = message.envelope.decode().replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
    fields = {"Id": str(number), "MessageBody": body}
    if is_fifo:
        # With the event's id alone, SQS would drop a replay or resend within five minutes.
        fields["MessageDeduplicationId"] = f"evt_{message.id}-{message.lease:x}"
        fields["MessageGroupId"] = _group(message)
    return fields


def refusal(code: str, text: str) -> tuple[Cause, str]:
    """Its cause and detail. A code may be as long as `AWS.SimpleQueueService.NonExistentQueue`."""
    if code.isdigit() and (xml := _XML_ERROR.search(text)):  # the SDK has found no JSON, and gives the status
        code, text = xml[1], xml[2] or ""
    name = code.rpartition(".")[2].removesuffix("Exception")
    is_too_large = name == "InvalidParameterValue" and "must be shorter than" in text
    cause = "message_too_large" if is_too_large else _CAUSES.get(name, "failed")
    return cause, f"{code}: {text}" if text else code
