"""Subscriptions: create, read, change, pause and delete."""

import asyncio
import re
from typing import Any, Literal

import msgspec

from pombo.accounts import tokens
from pombo.destinations.breaker import Breaker
from pombo.destinations.interface import Change
from pombo.destinations.registry import Destinations
from pombo.destinations.spec import Credentials, NewPushed, Pushed
from pombo.destinations.webhook.spec import ListedWebhook, NewWebhook
from pombo.errors import PomboError, subscription_not_found
from pombo.model import signing, times, validation
from pombo.model.ids import ULID_PATTERN, new_id
from pombo.postgres import functions
from pombo.postgres.pool import Connection, Database
from pombo.queue import health, many, starts
from pombo.queue.health import Health
from pombo.queue.ledger import OLDEST_PENDING_AGE
from pombo.subscriptions import filters, specs, stored
from pombo.subscriptions.cipher import Cipher
from pombo.subscriptions.repeats import Repeats
from pombo.subscriptions.specs import NewSpec
from pombo.subscriptions.stored import Spec

is_id = re.compile("sub_" + ULID_PATTERN).fullmatch

_SELECT = f"""
    SELECT s.id, s.spec, {stored.EXTENSIONS}, s.created_at, q.paused, q.depth, q.scheduled, {health.COLUMNS},
           {OLDEST_PENDING_AGE} AS age,
           EXISTS (SELECT FROM pombo.rewinds r WHERE r.subscription = s.id) AS rewinding,
           (SELECT error FROM pombo.filter_holds h WHERE h.subscription = s.id) AS filter_error
    FROM pombo.subscriptions s JOIN pombo.queues q ON q.subscription = s.id WHERE s.workspace = $1"""


class Subscription(Spec, kw_only=True):
    subscription_id: str
    created_at: validation.Time
    paused: bool
    paused_reason: Literal["user", "gone", "failing"] | None
    rewinding: bool
    depth: int
    scheduled: int
    oldest_pending_age_seconds: float
    health: Health | msgspec.UnsetType = msgspec.UNSET  # of a pushed subscription
    topic: str | msgspec.UnsetType = msgspec.UNSET  # the whole name of one on Pombo's own cluster
    signing_secret: str | msgspec.UnsetType = msgspec.UNSET  # shown once, at creation
    warnings: list[validation.InputWarning] | msgspec.UnsetType = msgspec.UNSET  # only if there are any

    def add_warnings(self, *more: validation.InputWarning) -> None:
        self.warnings = [*(self.warnings or ()), *more] or msgspec.UNSET


def is_of(customer: str | None) -> str:
    """A condition on `queues q` and the customer `$2`, which an index serves also when that is null."""
    return "q.customer IS NULL AND $2::text IS NULL" if customer is None else "q.customer = $2"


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
        paused_reason=row["paused_reason"],
        health=health.of(row, since=row["created_at"]),
        rewinding=row["rewinding"],
        depth=row["depth"],
        scheduled=row["scheduled"],
        oldest_pending_age_seconds=round(row["age"], 3),
        warnings=[_broken_filter(row["filter_error"])] if row["filter_error"] else msgspec.UNSET,
    )


async def reroute(connection: Connection, workspace: str, customer: str | None) -> None:
    """Take the lock that the store holds while it routes, and make it read these subscriptions again."""
    if customer is None:
        sql = "UPDATE pombo.heads SET routing_version = routing_version + 1 WHERE workspace = $1"
        await connection.execute(sql, workspace)
        return
    # By the clock, so that a customer whose row an erasure has removed never gets a version that a store still knows.
    await connection.execute(
        """INSERT INTO pombo.customer_heads AS known (workspace, customer, routing_version)
           SELECT workspace, $2, extract(epoch FROM clock_timestamp()) * 1e6
           FROM (SELECT workspace FROM pombo.heads WHERE workspace = $1 FOR NO KEY UPDATE) locked
           ON CONFLICT (workspace, customer) DO UPDATE
           SET routing_version = greatest(known.routing_version + 1, excluded.routing_version)""",
        workspace,
        customer,
    )


def _pause_after_seconds(spec: Spec) -> float | None:
    breaker = spec.delivery.breaker if isinstance(spec.delivery, Pushed) else None
    return breaker.pause_after_seconds if isinstance(breaker, Breaker) else None


def _is_pooled(spec: Spec) -> bool:
    """Whether a customer's webhook has no limit that the dispatcher, which knows none, could pass."""
    delivery = spec.delivery
    return (
        isinstance(spec.customer, str)
        and isinstance(delivery, ListedWebhook)
        and not (delivery.ordered or delivery.rate_per_second or delivery.batch is not msgspec.UNSET)
        and delivery.max_in_flight >= many.MAX_DEPTH
        and delivery.timeout_seconds <= many.MAX_TIMEOUT_SECONDS
    )


def _encrypt_credentials(cipher: Cipher, spec: NewSpec) -> bytes | None:
    """For the column `headers`, which has its name from a webhook's credentials."""
    credentials = spec.delivery.credentials() if isinstance(spec.delivery, NewPushed) else None
    return cipher.encrypt(msgspec.json.encode(credentials).decode()) if credentials else None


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


def decrypt_credentials(cipher: Cipher, encrypted: bytes | None) -> Credentials:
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


async def _check_filter(expression: object, customer: str | None) -> list[validation.InputWarning]:
    """Raises `invalid_subscription`."""
    if not isinstance(expression, str):
        return []
    await asyncio.to_thread(filters.check, expression, customer)
    return await asyncio.to_thread(filters.warnings, expression)


async def list_all(db: Database, workspace: str, customer: str | None = None) -> list[Subscription]:
    """The workspace's own, or one customer's."""
    sql = f"{_SELECT} AND q.workspace = $1 AND {is_of(customer)} ORDER BY s.id"
    return [_subscription(row) for row in await db.fetch(sql, workspace, customer)]


async def customer_of(db: Database, workspace: str, id: str) -> str | None:
    """Raises `subscription_not_found`. The answer never changes."""
    row = await db.row("SELECT workspace, customer FROM pombo.queues WHERE subscription = $1", id)
    if row is None or row["workspace"] != workspace:
        raise subscription_not_found()
    customer: str | None = row["customer"]
    return customer


async def get(db: Database, workspace: str, id: str) -> Subscription:
    if row := await db.row(_SELECT + " AND s.id = $2", workspace, id):
        return _subscription(row)
    raise subscription_not_found()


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
    repeats: Repeats | None = None,
    token_hash: bytes | None = None,
) -> Subscription:
    """`limit` is how many the workspace may have of its own; or the customer, if `fields` names one.

    `token_hash` is that of the customer's token that asks, which must not be revoked meanwhile.
    """
    if repeats and (earlier := await repeats.earlier(db)):
        return msgspec.json.decode(earlier, type=Subscription)
    spec = specs.parse_new(fields)
    warnings = await _check_filter(spec.filter, spec.customer)
    listed = specs.listed(spec)
    delivery, secret, managed = spec.delivery, None, False
    if isinstance(delivery, NewPushed):
        warnings += await destinations.prepare(
            delivery, Change(db, workspace, spec.customer, fields["delivery"])
        )
        warnings += delivery.warnings()
    if isinstance(delivery, NewWebhook):
        secret, managed = delivery.secret or signing.new_secret(), delivery.secret is None
    id = new_id("sub")
    text, extensions = stored.encode(listed)
    async with db.transaction() as connection:
        if repeats and (earlier := await repeats.claim(connection)):
            return msgspec.json.decode(earlier, type=Subscription)
        if token_hash:
            await tokens.hold(connection, token_hash)
        await reroute(connection, workspace, spec.customer)
        count = f"SELECT count(*) FROM pombo.queues q WHERE workspace = $1 AND {is_of(spec.customer)}"
        if await connection.fetchval(count, workspace, spec.customer) >= limit:
            owner = "a customer" if spec.customer else "a workspace"
            raise PomboError("too_many_subscriptions", f"{owner} has at most {limit}: delete one first")
        if spec.customer:
            await functions.refuse_older_code(connection, functions.OLDEST_WITH_CUSTOMERS)
        if isinstance(delivery, NewPushed) and not isinstance(delivery, NewWebhook):
            await functions.refuse_older_code(connection, functions.OLDEST_WITH_BROKERS)
        await connection.execute(
            """WITH made AS (INSERT INTO pombo.subscriptions (id, workspace, spec, headers, secret, secret_managed, created_at)
                             VALUES ($1, $2, $3, $4, $5, $6, $7))
               INSERT INTO pombo.queues (subscription, workspace, webhook, ordered, max_attempts, customer, pooled, pause_after)
               VALUES ($1, $2, $10, $8, $9, $11, $12, make_interval(secs => $13))""",
            id,
            workspace,
            text,
            _encrypt_credentials(cipher, spec),
            secret and cipher.encrypt(secret),
            managed,
            times.now(),  # the clock that also stamps events, to which routing compares it
            delivery.ordered,
            delivery.retry.max_attempts,
            isinstance(delivery, NewPushed),
            spec.customer,
            _is_pooled(listed),
            _pause_after_seconds(listed),
        )
        if extensions:
            await _save_extensions(connection, id, extensions)
        created = _subscription(await connection.fetchrow(_SELECT + " AND s.id = $2", workspace, id))
        created.signing_secret = secret or msgspec.UNSET
        created.add_warnings(*warnings)
        if repeats:
            await repeats.keep(connection, created)
    return created


async def _prepare_patch(
    cipher: Cipher, destinations: Destinations, id: str, patch: dict[str, Any], change: Change
) -> list[validation.InputWarning]:
    """Try it on the subscription as it is now, since the destination's rules may not be applied under a lock."""
    sql = f"SELECT spec, {stored.EXTENSIONS}, headers FROM pombo.subscriptions s WHERE id = $1"
    if (row := await change.db.row(sql, id)) is None:
        raise subscription_not_found()
    present = stored.decode(row["spec"], row["extensions"])
    delivery = specs.patched(present, decrypt_credentials(cipher, row["headers"]), patch).delivery
    if not isinstance(delivery, NewPushed):
        return []
    return await destinations.prepare(delivery, change) + delivery.warnings()


async def patch(
    db: Database, cipher: Cipher, destinations: Destinations, workspace: str, id: str, change: dict[str, Any]
) -> Subscription:
    customer = await customer_of(db, workspace, id)
    sent, more = set(), []
    if isinstance(delivery := change.get("delivery"), dict):
        sent = set(delivery)
        more = await _prepare_patch(cipher, destinations, id, change, Change(db, workspace, customer, sent))
    warnings = await _check_filter(change.get("filter"), customer)
    async with db.transaction() as connection:
        if change.keys() & {"types", "filter"}:  # nothing else that routing reads can change
            await reroute(connection, workspace, customer)
        row = await lock(connection, workspace, id)
        # A statement of its own: one that has waited for the lock would see other tables as they were before.
        earlier = await connection.fetchval(
            f"SELECT {stored.EXTENSIONS} FROM pombo.subscriptions s WHERE id = $1", id
        )
        spec = specs.patched(
            stored.decode(row["spec"], earlier), decrypt_credentials(cipher, row["headers"]), change
        )
        listed = specs.listed(spec)
        text, extensions = stored.encode(listed, row["spec"], earlier)
        if extensions != earlier:
            await _save_extensions(connection, id, extensions)
        await connection.execute(
            """WITH changed AS (UPDATE pombo.subscriptions SET spec = $2, headers = $3 WHERE id = $1)
               UPDATE pombo.queues q SET max_attempts = $4, pooled = $5, revision = revision + 1 WHERE subscription = $1
               RETURNING pombo.wake(q)""",
            id,
            text,
            _encrypt_credentials(cipher, spec),
            spec.delivery.retry.max_attempts,
            _is_pooled(listed),
        )
        await connection.execute("SELECT pombo.set_breaker($1, $2)", id, _pause_after_seconds(listed))
    await starts.outwait(db, id)
    # Only now, or an attempt under the old settings could fail afterwards, and wait again.
    if isinstance(listed.delivery, Pushed) and sent & {"retry", *listed.delivery.ADDRESS_FIELDS}:
        await health.retry_now(db, id)
    patched = await get(db, workspace, id)
    if "filter" in change:  # in place of any about the old filter, whose hold is about to end
        patched.warnings = warnings or msgspec.UNSET
    patched.add_warnings(*more)
    return patched


async def set_paused(db: Database, workspace: str, id: str, paused: bool) -> Subscription:
    await customer_of(db, workspace, id)
    await db.fetch("SELECT pombo.set_paused($1, $2)", id, paused)
    if paused:
        await starts.outwait(db, id)
    return await get(db, workspace, id)


async def delete(db: Database, workspace: str, id: str) -> None:
    """Its backlog and dead letters may be huge: they are out of reach from here on, and upkeep removes them."""
    customer = await customer_of(db, workspace, id)
    async with db.transaction() as connection:
        await reroute(connection, workspace, customer)
        await lock(connection, workspace, id)
        may_have_leases = await connection.fetchval(
            """WITH queue AS (DELETE FROM pombo.queues q WHERE subscription = $1 RETURNING q.*, pombo.wake(q)),
                    noted AS (INSERT INTO pombo.discarded (subscription) VALUES ($1)),
                    kept AS (UPDATE pombo.heads h -- the counts of a customer's stay in `customer_totals`
                             SET completed = h.completed + q.completed, attempts = h.attempts + q.attempts,
                                 retries = h.retries + q.retries, dlq_inflow = h.dlq_inflow + q.dlq_inflow
                             FROM queue q WHERE h.workspace = q.workspace AND q.customer IS NULL)
               SELECT webhook AND depth > 0 FROM queue""",
            id,
        )
        await connection.execute("DELETE FROM pombo.subscriptions WHERE id = $1", id)
    if may_have_leases:  # not by its leases, which upkeep may have removed by now
        await asyncio.sleep(starts.START_SECONDS)
