"""What the child process can be asked. Arguments and results are plain values, and schemas are JSON text."""

import hashlib
import time
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
from jsonschema_rs import Validator

from pombo.catalog.schemas import admission, compatibility, cost, embedding, validator
from pombo.catalog.schemas.tree import Tree, invalid

_DRAFTS = (
    *(f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)),
    *(f"https://json-schema.org/draft/{date}/schema" for date in ("2019-09", "2020-12")),
)
_SHOWN_BREAKS = 5
_QUICK_BUILD_SECONDS = 0.01  # measured, because building also reads the parts that no data reaches


@lru_cache(256)
def prepare(schema: bytes) -> Validator:
    return validator.build(validator.decode(schema))


def judge(schema: bytes, data: bytes) -> str | None:
    return validator.misfit(prepare(schema), validator.decode_any(data))


def admit(text: bytes, examples: list[bytes]) -> tuple[bytes, bytes, int]:
    """The schema without blanks, a digest that ignores the order of its keys, and its `quick_bytes`."""
    try:
        schema = validator.decode(text)
    except msgspec.DecodeError:
        raise invalid("schema holds a number that is out of range") from None
    began = time.thread_time()
    tree, built = admission.admit(schema)
    builds_quickly = time.thread_time() - began < _QUICK_BUILD_SECONDS
    for number, example in enumerate(examples):
        if cause := validator.misfit(built, validator.decode_any(example), f"examples/{number}"):
            raise invalid(f"an example does not fit the schema: {cause}")
    for draft_7 in (False, True):  # so that no declared type can fail an export
        embedding.components(tree, "type", draft_7)
    compact = msgspec.json.encode(schema)
    digest = hashlib.sha256(msgspec.json.encode(schema, order="sorted")).digest()
    return compact, digest, cost.quick_bytes(tree, len(compact)) if builds_quickly else 0


def compare(old: bytes, new: bytes) -> list[str]:
    trees = Tree(validator.decode(old)), Tree(validator.decode(new))
    return list(islice(compatibility.breaks(*trees), _SHOWN_BREAKS))


def embed(schema: bytes, type: str, draft_7: bool) -> dict[str, bytes]:
    named = embedding.components(Tree(validator.decode(schema)), type, draft_7)
    return {name: msgspec.json.encode(each) for name, each in named.items()}


def warm_up() -> None:
    """So that what the library sets up once, for each draft, is not charged to a job."""
    for draft in _DRAFTS:
        validator.build({"$schema": draft, "pattern": "a"}).is_valid("a")


BY_NAME: dict[str, Any] = {each.__name__: each for each in (judge, admit, compare, embed)}
