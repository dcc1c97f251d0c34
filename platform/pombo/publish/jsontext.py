"""Working on JSON as text. A body may have millions of escapes or brackets, so none of this runs Python for each."""

import re

import msgspec

# The start of a surrogate's escape, and a harmless escape with a byte that UTF-8 never has.
_MASKS = {rb"\ud": b"\\/\xfe", rb"\uD": b"\\/\xff"}
MASKED_NAME_ERROR = (
    "Invalid UTF-8 encoded string"  # msgspec's, when it has to read such text and not step over it
)

# What lies before a string or a run of brackets, and then that.
_TOKENS = re.compile(rb'[^][{}"]*+(?:"[^"\\]*+(?:\\.[^"\\]*+)*+"?|([\[{]+)|([\]}]+))?')
_MAX_TOKENS = 100_000

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes.maketrans(b"[{]}", b"\2\2\0\0")


def mask_surrogates(text: bytes) -> bytes:
    """UTF-8 text in a form that msgspec can step over, which it otherwise refuses to do for half a surrogate pair."""
    for escape, mask in _MASKS.items():
        text = text.replace(escape, mask)
    return text


def unmask(masked: bytes) -> bytes:
    for escape, mask in _MASKS.items():
        masked = masked.replace(mask, escape)
    return masked


def check_masked(masked: bytes) -> None:
    """Raises `msgspec.DecodeError` if a mask hides a malformed escape."""
    plain = masked
    for mask in _MASKS.values():
        plain = plain.replace(mask, rb"\u0")
    if plain != masked:
        msgspec.json.decode(plain, type=msgspec.Raw)


def prune(text: bytes, deepest: int) -> bytes | None:
    """The text with 0 for whatever lies deeper. None if its brackets do not match, or are too many to follow."""
    pieces: list[bytes] = []
    depth = kept_from = 0
    for count, token in enumerate(_TOKENS.finditer(text)):
        if count > _MAX_TOKENS:
            return None
        if token.lastindex:
            start, end = token.span(token.lastindex)
            before, depth = depth, depth + (end - start if token.lastindex == 1 else start - end)
            if before <= deepest < depth:
                pieces += text[kept_from : start + deepest - before], b"0"
            elif depth <= deepest < before:
                kept_from = start + before - deepest
    return b"".join([*pieces, text[kept_from:]]) if pieces and depth == 0 else None


def is_deeper(text: bytes, depth: int) -> bool:
    """Whether well-formed JSON is nested more than `depth` deep, which must be under 255."""
    if len(text) <= 2 * depth or (text.rfind(b"[") < 1 and text.rfind(b"{") < 1 <= depth):
        return False  # searching is many times faster than counting
    if text.count(b"[") + text.count(b"{") <= depth:
        return False
    marks = text.replace(rb"\\", b"").replace(rb"\"", b"").translate(_STEPS, _NOT_STRUCTURE)
    steps = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    # Each byte, less 1, is a bracket's step up or down. Read as the digits of a number in base 256, the steps are
    # their own running sum times 1 - 256, so one division gives the depth after every bracket, a byte for each.
    number = int.from_bytes(steps, "little") - int.from_bytes(b"\1" * len(steps), "little")
    return depth + 1 in (number // -255).to_bytes(len(steps), "little")
