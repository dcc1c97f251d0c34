"""Subscriptions: create, read, change, pause and delete."""

import asyncio
import re
from typing import Any

import msgspec

from pombo.destinations.interface import Pushed
from pombo.destinations.registry import Destinations
from pombo.destinations.webhook.spec import NewWebhook
from pombo.errors import PomboError, subscription_not_found
from pombo.model import signing, times, validation
from pombo.model.ids import ULID_PATTERN, new_id
from pombo.postgres.pool import Connection, Database
from pombo.queue import starts
from pombo.queue.ledger import OLDEST_PENDING_AGE
from pombo.subscriptions import filters, specs, stored
from pombo.subscriptions.cipher import Cipher
from pombo.subscriptions.specs import NewSpec
from pombo.subscriptions.stored import Spec

is_id = re.compile("sub_" + ULID_PATTERN).fullmatch

_SELECT = f"""
    SELECT s.id, s.spec, {stored.EXTENSIONS}, s.created_at, q.paused, q.depth, q.scheduled,
           {OLDEST_PENDING_AGE} AS age,
           EXISTS (SELECT FROM pombo.rewinds r WHERE r.subscription = s.id) AS rewinding,
           (SELECT error FROM pombo.filter_holds h WHERE h.subscription = s.id) AS filter_error
    FROM pombo.subscriptions s JOIN pombo.queues q ON q.subscription = s.id WHERE s.workspace = $1"""

# Takes the lock that the store holds while it routes, and makes it read the subscriptions again.
_REROUTE = "UPDATE pombo.heads SET routing_version = routing_version + 1 WHERE workspace = $1"


class Subscription(Spec, kw_only=True):
    subscription_id: str
    created_at: validation.Time
    paused: bool
    rewinding: bool
    depth: int
    scheduled: int
    oldest_pending_age_seconds: float
    signing_secret: str | msgspec.UnsetType = msgspec.UNSET  # shown once, at creation
    warnings: list[validation.InputWarning] | msgspec.UnsetType = msgspec.UNSET  # only if there are any


def _broken_filter(error: str) -> validation.InputWarning:
    return validation.InputWarning(
        "filter_broken",
        f"events are held, because the stored {error}; once a PATCH repairs it, those that match are delivered",
    )


def _subscription(row: Any) -> Subscription:
    return Subscription(
        **msgspec.structs.asdict(stored.decode(row["spec"], row["extensions"])),
        subscription_id=row["id"],
        created_at=times.format_time(row["created_at"]),
        paused=row["paused"],
        rewinding=row["rewinding"],
        depth=row["depth"],
        scheduled=row["scheduled"],
        oldest_pending_age_seconds=round(row["age"], 3),
        warnings=[_broken_filter(row["filter_error"])] if row["filter_error"] else msgspec.UNSET,
    )


def _encrypt_headers(cipher: Cipher, spec: NewSpec) -> bytes | None:
    headers = spec.delivery.headers if isinstance(spec.delivery, NewWebhook) else None
    return cipher.encrypt(msgspec.json.encode(headers).decode()) if headers else None


async def _save_extensions(connection: Connection, id: str, extensions: str | None) -> None:
    if extensions is None:
        await connection.execute("DELETE FROM pombo.subscription_extensions WHERE subscription = $1", id)
        return
    await connection.execute(
        """INSERT INTO pombo.subscription_extensions (subscription, fields) VALUES ($1, $2)
           ON CONFLICT (subscription) DO UPDATE SET fields = excluded.fields""",
        id,
        extensions,
    )


def decrypt_headers(cipher: Cipher, encrypted: bytes | None) -> dict[str, str]:
    return msgspec.json.decode(cipher.decrypt(encrypted), type=dict[str, str]) if encrypted else {}


async def lock(connection: Connection, workspace: str, id: str) -> Any:
    row = await connection.fetchrow(
        """SELECT spec, headers, secret, secret_managed FROM pombo.subscriptions
           WHERE workspace = $1 AND id = $2 FOR NO KEY UPDATE""",
        workspace,
        id,
    )
    if row is None:
        raise subscription_not_found()
    return row


async def _check_filter(expression: object) -> list[validation.InputWarning]:
    """Raises `invalid_subscription`."""
    if not isinstance(expression, str):
        return []
    await asyncio.to_thread(filters.program, expression)
    return await asyncio.to_thread(filters.warnings, expression)


async def list_all(db: Database, workspace: str) -> list[Subscription]:
    return [_subscription(row) for row in await db.fetch(_SELECT + " ORDER BY s.id", workspace)]


async def get(db: Database, workspace: str, id: str) -> Subscription:
    if row := await db.row(_SELECT + " AND s.id = $2", workspace, id):
        return _subscription(row)
    raise subscription_not_found()


async def _once_obeyed(db: Database, workspace: str, id: str) -> Subscription:
    await starts.outwait(db, id)
    return await get(db, workspace, id)


async def revised_spec(db: Database, workspace: str, id: str) -> tuple[int, Spec]:
    row = await db.row(
        """SELECT revision, spec FROM pombo.subscriptions s JOIN pombo.queues q ON q.subscription = s.id
           WHERE s.workspace = $1 AND s.id = $2""",
        workspace,
        id,
    )
    if row is None:
        raise subscription_not_found()
    return row[0], stored.decode(row[1])


async def create(
    db: Database,
    cipher: Cipher,
    destinations: Destinations,
    workspace: str,
    fields: dict[str, Any],
    limit: int,
) -> Subscription:
    spec = specs.parse(fields)
    warnings = await _check_filter(spec.filter)
    listed = specs.listed(spec)
    if is_pushed := isinstance(listed.delivery, Pushed):
        await destinations.check(stored.mode_of(listed), fields["delivery"])
    delivery, secret, managed = spec.delivery, None, False
    if isinstance(delivery, NewWebhook):
        secret, managed = delivery.secret or signing.new_secret(), delivery.secret is None
        warnings += delivery.warnings()
    id = new_id("sub")
    text, extensions = stored.encode(listed)
    async with db.transaction() as connection:
        await connection.execute(_REROUTE, workspace)
        if (
            await connection.fetchval("SELECT count(*) FROM pombo.queues WHERE workspace = $1", workspace)
            >= limit
        ):
            raise PomboError("too_many_subscriptions", f"a workspace has at most {limit}: delete one first")
        await connection.execute(
            """WITH made AS (INSERT INTO pombo.subscriptions (id, workspace, spec, headers, secret, secret_managed, created_at)
                             VALUES ($1, $2, $3, $4, $5, $6, $7))
               INSERT INTO pombo.queues (subscription, workspace, webhook, ordered, max_attempts)
               VALUES ($1, $2, $10, $8, $9)""",
            id,
            workspace,
            text,
            _encrypt_headers(cipher, spec),
            secret and cipher.encrypt(secret),
            managed,
            times.now(),  # the clock that also stamps events, to which routing compares it
            delivery.ordered,
            delivery.retry.max_attempts,
            is_pushed,
        )
        if extensions:
            await _save_extensions(connection, id, extensions)
        created = _subscription(await connection.fetchrow(_SELECT + " AND s.id = $2", workspace, id))
    created.signing_secret = secret or msgspec.UNSET
    created.warnings = warnings or msgspec.UNSET
    return created


async def patch(
    db: Database, cipher: Cipher, destinations: Destinations, workspace: str, id: str, change: dict[str, Any]
) -> Subscription:
    if isinstance(delivery := change.get("delivery"), dict):
        _, present = await revised_spec(db, workspace, id)  # for its mode, which cannot change
        await destinations.check(stored.mode_of(present), delivery)
    warnings = await _check_filter(change.get("filter"))
    async with db.transaction() as connection:
        if change.keys() & {"types", "filter"}:  # nothing else that routing reads can change
            await connection.execute(_REROUTE, workspace)
        row = await lock(connection, workspace, id)
        # A statement of its own: one that has waited for the lock would see other tables as they were before.
        earlier = await connection.fetchval(
            f"SELECT {stored.EXTENSIONS} FROM pombo.subscriptions s WHERE id = $1", id
        )
        spec = specs.patched(
            stored.decode(row["spec"], earlier), decrypt_headers(cipher, row["headers"]), change
        )
        text, extensions = stored.encode(specs.listed(spec), row["spec"], earlier)
        if extensions != earlier:
            await _save_extensions(connection, id, extensions)
        await connection.execute(
            """WITH changed AS (UPDATE pombo.subscriptions SET spec = $2, headers = $3 WHERE id = $1)
               UPDATE pombo.queues q SET max_attempts = $4, revision = revision + 1 WHERE subscription = $1
               RETURNING pombo.wake(q)""",
            id,
            text,
            _encrypt_headers(cipher, spec),
            spec.delivery.retry.max_attempts,
        )
    patched = await _once_obeyed(db, workspace, id)
    if "filter" in change:  # in place of any about the old filter, whose hold is about to end
        patched.warnings = warnings or msgspec.UNSET
    if "delivery" in change and isinstance(spec.delivery, NewWebhook) and (more := spec.delivery.warnings()):
        patched.warnings = more if patched.warnings is msgspec.UNSET else patched.warnings + more
    return patched


async def set_paused(db: Database, workspace: str, id: str, paused: bool) -> Subscription:
    await db.fetch(
        "UPDATE pombo.queues q SET paused = $3 WHERE workspace = $1 AND subscription = $2 RETURNING pombo.wake(q)",
        workspace,
        id,
        paused,
    )
    return await (_once_obeyed if paused else get)(db, workspace, id)


async def delete(db: Database, workspace: str, id: str) -> None:
    """Its backlog and dead letters may be huge: they are out of reach from here on, and upkeep removes them."""
    async with db.transaction() as connection:
        await connection.execute(_REROUTE, workspace)
        await lock(connection, workspace, id)
        may_have_leases = await connection.fetchval(
            """WITH queue AS (DELETE FROM pombo.queues q WHERE subscription = $1 RETURNING q.*, pombo.wake(q)),
                    noted AS (INSERT INTO pombo.discarded (subscription) VALUES ($1))
               UPDATE pombo.heads h SET completed = h.completed + q.completed, attempts = h.attempts + q.attempts,
                                        retries = h.retries + q.retries, dlq_inflow = h.dlq_inflow + q.dlq_inflow
               FROM queue q WHERE h.workspace = q.workspace RETURNING q.webhook AND q.depth > 0""",
            id,
        )
        await connection.execute("DELETE FROM pombo.subscriptions WHERE id = $1", id)
    if may_have_leases:  # not by its leases, which upkeep may have removed by now
        await asyncio.sleep(starts.START_SECONDS)
