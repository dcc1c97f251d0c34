"""A workspace's sources: create, read, change and delete."""

import re
import secrets
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, UnsetType

from pombo.errors import PomboError
from pombo.kafka.tenant_topics import inbound_name
from pombo.model import ids, validation
from pombo.model.events import TYPE_PATTERN
from pombo.model.times import format_time
from pombo.model.validation import InputWarning
from pombo.postgres.pool import Connection, Database
from pombo.settings import Settings
from pombo.sources import verifier
from pombo.sources.verifier import Kind, Verifier
from pombo.subscriptions.cipher import Cipher

MAX_SOURCES = 100
NAME_PATTERN = "[a-z0-9-]{1,64}"
PATH = "/sources/"  # on the gateway, before the token

_LOCAL_GATEWAY = "http://127.0.0.1:3002"
_OVERLAP_SECONDS = 86_400
_OF_WEBHOOKS = ("secret", "overlap_seconds", "verifier")

_SELECT = """
    SELECT id, workspace, name, kind, type_prefix, customer, verifier, token, created_at,
           CASE WHEN previous_secret_until > now() THEN previous_secret_until END AS overlap_until,
           accepted, duplicate, refused, accepted_at,
           refused_at, refusal_cause, refusal_message, refusal_partition, refusal_offset
    FROM pombo.sources JOIN pombo.source_counts ON source = id WHERE workspace = $1"""

_Secret = Annotated[
    str,
    validation.text(
        validation.PRINTABLE + "{1,1024}",
        "1 to 1,024 characters, without a line break or other control character",
    ),
]
_TypePrefix = Annotated[
    str, validation.text(TYPE_PATTERN, "words of a-z, 0-9, _ and - joined by single dots", max_length=64)
]


class NewSource(validation.Strict):
    """Every kind but `kafka` needs `secret`, and `hmac` needs `verifier`."""

    name: Annotated[str, validation.text(NAME_PATTERN, "1 to 64 of a-z, 0-9 and -")]
    kind: Kind
    secret: _Secret | None = None
    type_prefix: _TypePrefix | None = None
    customer: validation.Customer | None = None
    verifier: Verifier | None = None


class SourcePatch(validation.Strict):
    """Null resets `type_prefix` and removes `customer`. `verifier` is replaced whole."""

    secret: _Secret | UnsetType = UNSET
    overlap_seconds: Annotated[int, msgspec.Meta(ge=0, le=30 * 86_400)] | UnsetType = UNSET
    type_prefix: _TypePrefix | UnsetType | None = UNSET
    customer: validation.Customer | UnsetType | None = UNSET
    verifier: Verifier | UnsetType = UNSET


class Refusal(msgspec.Struct, omit_defaults=True):
    """`cause` is a stable code. A Kafka source's refusal has its record's `partition` and `offset`."""

    at: validation.Time
    cause: str
    message: str
    partition: int | None = None
    offset: int | None = None


class Source(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The kind `kafka` has `topic`; the others have `url`."""

    name: str
    kind: Kind
    url: str | None = None
    topic: str | None = None
    type_prefix: str | None = None
    customer: str | None
    verifier: Verifier | None = None
    previous_secret_until: validation.Time | None = None
    created_at: validation.Time
    accepted: int
    duplicate: int
    refused: int
    last_accepted_at: validation.Time | None
    last_refusal: Refusal | None
    warnings: list[InputWarning] = []


def _source(settings: Settings, row: Any) -> Source:
    token, gateway = row["token"], (settings.gateway_url or _LOCAL_GATEWAY).rstrip("/")
    refusal = [row["refusal_" + name] for name in ("cause", "message", "partition", "offset")]
    return Source(
        name=row["name"],
        kind=row["kind"],
        url=token and gateway + PATH + token,
        topic=None if token else inbound_name(settings, row["workspace"], row["name"]),
        type_prefix=row["type_prefix"],
        customer=row["customer"],
        verifier=_decode(row["verifier"]),
        previous_secret_until=row["overlap_until"] and format_time(row["overlap_until"]),
        created_at=format_time(row["created_at"]),
        accepted=row["accepted"],
        duplicate=row["duplicate"],
        refused=row["refused"],
        last_accepted_at=row["accepted_at"] and format_time(row["accepted_at"]),
        last_refusal=row["refused_at"] and Refusal(format_time(row["refused_at"]), *refusal),
    )


def _decode(stored: str | None) -> Verifier | None:
    return None if stored is None else msgspec.json.decode(stored, type=Verifier)


def _encode(configured: Verifier | None) -> str | None:
    return None if configured is None else msgspec.json.encode(configured).decode()


def _default_prefix(kind: str) -> str | None:
    return None if kind == "kafka" else kind  # a producer's events have whole types of their own


def _check_fields(kind: str, given: NewSource | SourcePatch) -> None:
    names = [name for name in _OF_WEBHOOKS if getattr(given, name, None) not in (None, UNSET)]
    if kind == "kafka" and names:
        raise PomboError("invalid_body", f"a source of the kind kafka takes no {names[0]}")
    if kind != "hmac" and "verifier" in names:
        raise PomboError("invalid_body", f"{kind} has its own verifier: use the kind hmac to configure one")


def _check_signing(kind: str, configured: Verifier | None, secret: str | None) -> None:
    if secret is None:
        raise PomboError("invalid_body", "secret is required: the one with which the sender signs")
    if kind == "hmac" and configured is None:
        raise PomboError(
            "invalid_body",
            'the kind hmac needs verifier, at the least {"header": "<the signature\'s header>"}',
        )
    try:
        if configured:
            verifier.check(configured)
        verifier.key_of(configured or verifier.PRESETS[kind], secret)
    except ValueError as error:
        raise PomboError("invalid_body", str(error)) from None


def _doubts(kind: str, secret: str) -> list[InputWarning]:
    if secret != secret.strip():
        return [InputWarning("suspicious_secret", "the secret starts or ends with a space, which counts")]
    if secret.startswith("\ufeff"):
        return [InputWarning("suspicious_secret", "the secret starts with a byte-order mark, which counts")]
    if kind == "stripe" and not secret.startswith("whsec_"):
        message = "Stripe signs with the endpoint's signing secret, which starts with whsec_, and not with an API key"
        return [InputWarning("suspicious_secret", message)]
    return []


def _not_found() -> PomboError:
    return PomboError("source_not_found", "this workspace has no such source: GET /sources lists them")


def _known(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise _not_found()
    return name


async def note_change(connection: Connection, token: str | None) -> None:
    """In the transaction that changes a source, so that `directory.relay` is sure to tell the gateways."""
    if token:
        await connection.execute("INSERT INTO pombo.source_changes (token) VALUES ($1)", token)


async def _read(connection: Connection, settings: Settings, workspace: str, name: str) -> Source:
    row = await connection.fetchrow(_SELECT + " AND name = $2", workspace, _known(name))
    if row is None:
        raise _not_found()
    return _source(settings, row)


async def create(db: Database, settings: Settings, cipher: Cipher, workspace: str, new: NewSource) -> Source:
    _check_fields(new.kind, new)
    token = None
    if new.kind != "kafka":
        _check_signing(new.kind, new.verifier, new.secret)
        token = secrets.token_hex(24)
    secret = cipher.encrypt(new.secret) if new.secret else None
    async with db.transaction() as connection:
        await connection.execute(
            "SELECT pg_advisory_xact_lock(hashtext('pombo.sources'), hashtext($1))", workspace
        )
        names = await connection.fetchval(
            "SELECT ARRAY(SELECT name FROM pombo.sources WHERE workspace = $1)", workspace
        )
        if new.name in names:
            raise PomboError("source_exists", f"the source {new.name} exists already: choose another name")
        if len(names) >= MAX_SOURCES:
            raise PomboError(
                "too_many_sources", f"a workspace may have {MAX_SOURCES} sources: delete one first"
            )
        await connection.execute(
            """WITH made AS (INSERT INTO pombo.sources (id, workspace, name, kind, type_prefix, customer, verifier, token, secret)
                             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) RETURNING id)
               INSERT INTO pombo.source_counts (source) SELECT id FROM made""",
            ids.new_id("src"),
            workspace,
            new.name,
            new.kind,
            new.type_prefix or _default_prefix(new.kind),
            new.customer,
            _encode(new.verifier),
            token,
            secret,
        )
        await note_change(connection, token)
        source = await _read(connection, settings, workspace, new.name)
    source.warnings = _doubts(new.kind, new.secret) if new.secret else []
    if token and not settings.gateway_url:
        message = (
            f"POMBO_GATEWAY_URL is not set: in the URL, replace {_LOCAL_GATEWAY} by the gateway's address"
        )
        source.warnings.append(InputWarning("gateway_url_unset", message))
    return source


async def get(db: Database, settings: Settings, workspace: str, name: str) -> Source:
    async with db.connection() as connection:
        return await _read(connection, settings, workspace, name)


async def list_all(db: Database, settings: Settings, workspace: str) -> list[Source]:
    return [_source(settings, row) for row in await db.fetch(_SELECT + " ORDER BY name", workspace)]


async def _change_signing(connection: Connection, cipher: Cipher, row: Any, patch: SourcePatch) -> None:
    try:
        current = cipher.decrypt(row["secret"])
    except PomboError:
        if not patch.secret:
            raise
        current = None  # its master key is lost, and a new secret is the way out
    configured, secret = patch.verifier or _decode(row["verifier"]), patch.secret or current
    _check_signing(row["kind"], configured, secret)
    await connection.execute(
        "UPDATE pombo.sources SET verifier = $2 WHERE id = $1", row["id"], _encode(configured)
    )
    if secret and secret != current:
        overlap_seconds = _OVERLAP_SECONDS if patch.overlap_seconds is UNSET else patch.overlap_seconds
        await connection.execute(
            """UPDATE pombo.sources
               SET secret = $2, previous_secret = $3, previous_secret_until = now() + make_interval(secs => $4)
               WHERE id = $1""",
            row["id"],
            cipher.encrypt(secret),
            *((cipher.encrypt(current), overlap_seconds) if current and overlap_seconds else (None, None)),
        )
    elif patch.overlap_seconds is not UNSET:  # a call that is repeated must not push out the old secret
        await connection.execute(
            """UPDATE pombo.sources SET previous_secret_until = now() + make_interval(secs => $2)
               WHERE id = $1 AND previous_secret_until > now()""",
            row["id"],
            patch.overlap_seconds,
        )


async def change(
    db: Database, settings: Settings, cipher: Cipher, workspace: str, name: str, patch: SourcePatch
) -> Source:
    async with db.transaction() as connection:
        row = await connection.fetchrow(
            """SELECT id, kind, type_prefix, customer, verifier, token, secret FROM pombo.sources
               WHERE workspace = $1 AND name = $2 FOR NO KEY UPDATE""",
            workspace,
            _known(name),
        )
        if row is None:
            raise _not_found()
        _check_fields(row["kind"], patch)
        if patch.secret or patch.verifier or patch.overlap_seconds is not UNSET:
            await _change_signing(connection, cipher, row, patch)
        await connection.execute(
            "UPDATE pombo.sources SET type_prefix = $2, customer = $3 WHERE id = $1",
            row["id"],
            row["type_prefix"]
            if patch.type_prefix is UNSET
            else patch.type_prefix or _default_prefix(row["kind"]),
            row["customer"] if patch.customer is UNSET else patch.customer,
        )
        await note_change(connection, row["token"])
        source = await _read(connection, settings, workspace, name)
    source.warnings = _doubts(row["kind"], patch.secret) if patch.secret else []
    return source


async def delete(db: Database, workspace: str, name: str) -> None:
    async with db.transaction() as connection:
        row = await connection.fetchrow(
            "DELETE FROM pombo.sources WHERE workspace = $1 AND name = $2 RETURNING token",
            workspace,
            _known(name),
        )
        if row is None:
            raise _not_found()
        await note_change(connection, row["token"])
