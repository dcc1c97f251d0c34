"""Judging data by a schema, and saying where it does not fit."""

from collections.abc import Iterable
from decimal import Decimal
from json import loads
from typing import Any

import jsonschema_rs
import msgspec
from jsonschema_rs import ValidationError, Validator

from pombo.catalog.schemas.tree import Schema
from pombo.model.validation import without_lone_surrogates

# This engine never backtracks. The limits are bytes, for a compiled pattern and for its cache.
_PATTERNS = jsonschema_rs.RegexOptions(size_limit=4 << 20, dfa_size_limit=128 << 10)

decode = msgspec.json.Decoder().decode


def build(schema: Schema) -> Validator:
    """Raises `ValidationError`."""
    return jsonschema_rs.validator_for(
        schema, offline=True, validate_formats=False, pattern_options=_PATTERNS, mask="the value"
    )


def decode_any(data: bytes) -> Any:
    """Also what Pombo carries and `decode` refuses: huge numbers, and halves of surrogate pairs."""
    try:
        return decode(data)
    except msgspec.DecodeError:
        return loads(without_lone_surrogates(data), parse_float=Decimal, parse_int=_integer)


def _integer(digits: str) -> int | Decimal:
    return int(digits) if len(digits) < 100 else Decimal(digits)


def printable(text: str, length: int) -> str:
    shown = "".join(each if each.isprintable() else "\ufffd" for each in text[:length])
    return shown + "…" * (len(text) > length)


def place(root: str, path: Iterable[str | int]) -> str:
    """As a JSON Pointer."""
    return printable(
        root + "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path), 200
    )


def nearest(error: ValidationError) -> ValidationError:
    """Of alternatives that all fail, the one that got furthest into the data is most likely the one meant."""
    if not isinstance(
        error.kind, jsonschema_rs.ValidationErrorKind.AnyOf | jsonschema_rs.ValidationErrorKind.OneOfNotValid
    ):
        return error
    causes = [nearest(errors[0]) for errors in error.kind.context if errors]
    likely = [
        each
        for each in causes
        if len(each.instance_path) > len(error.instance_path) or each.kind.name != "type"
    ]
    return max(likely, key=lambda each: len(each.instance_path), default=error)


def misfit(validator: Validator, value: Any, root: str = "data") -> str | None:
    """The first place that does not fit, and why. It may name a field of the data, but never quotes a value."""
    if validator.is_valid(value):
        return None
    try:
        validator.validate(value)
    except ValidationError as error:
        cause = nearest(error)
        return f"{place(root, cause.instance_path)}: {printable(cause.message, 200)}"
    return None
