"""Reading JSON bodies and queries into typed structs, with errors that say what to change."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect

from pombo.errors import PomboError
from pombo.model import times
from pombo.model.events import SEAT_PATTERN, SELECTOR_PATTERN

T = TypeVar("T")

_HALF_OF_A_PAIR = re.compile(
    rb"\\ud(?:[89ab][0-9a-f]{2}(?!\\ud[c-f])|(?<!\\ud[89ab]..\\ud)[c-f][0-9a-f]{2})", re.IGNORECASE
)

# Far more than any route takes, and few enough to read in a moment.
_MAX_VALUES = 50_000
_MAX_DIGITS = 1_000_000

_RULES: dict[str, str] = {}


def text(pattern: str, rule: str, **limits: Any) -> msgspec.Meta:
    """Constrain a whole string; `rule` stands for the pattern in messages."""
    whole = rf"^(?:{pattern})$(?!\n)"
    known = _RULES.setdefault(f"`str` matching regex {whole!r}", rule)
    assert known == rule, "a message names only the pattern, so each has one wording"
    return msgspec.Meta(pattern=whole, description=rule, **limits)


PRINTABLE = r"[^\x00-\x1f\x7f-\x9f]"
Name = Annotated[str, text(PRINTABLE + "{1,128}", "1 to 128 characters, without control characters")]
Seat = Annotated[str, text(SEAT_PATTERN, "1 to 128 of A-Z, a-z, 0-9, _, ., : and -")]
Customer = Seat
Selector = Annotated[str, text(SELECTOR_PATTERN, "*, a type, or a prefix ending in .*", max_length=130)]
Selectors = Annotated[list[Selector], msgspec.Meta(min_length=1, max_length=20)]
Time = Annotated[str, msgspec.Meta(description=times.RULE, extra_json_schema={"format": "date-time"})]


class Strict(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """The base of what users send: a misspelt field is an error, not a silent default."""


class InputWarning(msgspec.Struct):
    """Input that is accepted, but is probably a mistake. `code` is stable, and `message` says what to change."""

    code: str
    message: str


def utf8(body: bytes) -> bytes:
    """The body without a byte-order mark. Raises `invalid_body` unless it is UTF-8."""
    try:
        return body if body.isascii() else body.decode("utf-8-sig").encode()
    except UnicodeDecodeError as error:
        raise PomboError("invalid_body", f"the body must be UTF-8, and byte {error.start} is not") from None


def without_lone_surrogates(json_text: bytes) -> bytes:
    """The same JSON, with U+FFFD for each escape that is half of a surrogate pair."""
    # With escaped backslashes spelled another way, every backslash that is left starts an escape.
    return _HALF_OF_A_PAIR.sub(rb"\\ufffd", json_text.replace(rb"\\", rb"\u005c"))


def _check_size(body: bytes) -> None:
    """Many values and long integers are what is slow to read."""
    if sum(map(body.count, b",[{")) > _MAX_VALUES:
        raise PomboError("invalid_body", f"the body has over {_MAX_VALUES} commas and opening brackets")
    if len(body) - len(body.translate(None, b"0123456789")) > _MAX_DIGITS:
        raise PomboError("invalid_body", f"the body has over {_MAX_DIGITS} digits")


def parse_object(body: bytes) -> dict[str, Any]:
    """An empty body counts as `{}`. Raises `invalid_body`."""
    if len(body) > _MAX_VALUES:
        _check_size(body)
    try:
        return msgspec.json.decode(utf8(body).strip() or b"{}", type=dict[str, Any])
    except RecursionError:
        raise PomboError("invalid_body", "the body is nested too deep") from None
    except msgspec.DecodeError as error:
        lone = _HALF_OF_A_PAIR.search(body.replace(rb"\\", b"__"))
        cause = "it holds half of a surrogate pair" if lone else error
        raise PomboError("invalid_body", f"the body must be a JSON object: {cause}") from None


def _choices(kind: inspect.Type, path: list[str]) -> Iterator[object]:
    """The values that are allowed at a path of field names."""
    match kind:
        case inspect.Metadata(type=inner) | inspect.ListType(item_type=inner):
            yield from _choices(inner, path)
        case inspect.UnionType(types=kinds):
            yield from (choice for each in kinds for choice in _choices(each, path))
        case inspect.StructType(fields=fields) if path:
            for field in fields:
                yield from _choices(field.type, path[1:]) if field.encode_name == path[0] else ()
        case inspect.LiteralType(values=values) if not path:
            yield from values


def _with_choices(message: str, shape: type) -> str:
    if not (place := re.fullmatch(r"Invalid enum value .* - at `\$([^`]*)`", message)):
        return message
    choices = dict.fromkeys(map(repr, _choices(inspect.type_info(shape), re.findall(r"\.(\w+)", place[1]))))
    return f"{message}: use one of {', '.join(choices)}" if choices else message


def convert(fields: object, shape: type[T], codes: Mapping[str, str], *, from_text: bool = False) -> T:
    """Check fields against a shape. `codes` gives the error code by top-level field, and under "" for the rest."""
    try:
        return msgspec.convert(fields, shape, strict=not from_text)
    except msgspec.ValidationError as error:
        message = str(error)
        if len(message) > 2000:  # it quotes a huge name or value; the field is named at its end
            message = message[:1000] + message[-1000:]
        field = re.search(r"`\$\.(\w+)[^`]*`$", message) or re.search(
            r"missing required field `(\w+)`", message
        )
        for pattern, rule in _RULES.items():
            message = message.replace(pattern, rule)
        message = _with_choices(message, shape)[:300]
        raise PomboError(codes.get(field[1] if field else "", codes[""]), message) from None


class Part(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The same for the parts of a subscription, whose defaults are written out."""
