"""`POMBO_MASTER_KEY` against the secrets that are stored."""

from collections.abc import AsyncIterator

from pombo.doctor.report import Check, Status
from pombo.errors import PomboError
from pombo.postgres.pool import Database, open_database
from pombo.settings import Settings
from pombo.subscriptions.cipher import Cipher

_BATCH = 500
_MAX_NAMED = 5
# Each row is an id, a name for the operator, and what is encrypted.
_STORED = (
    """SELECT id, id, secret, previous_secret, headers FROM pombo.subscriptions
       WHERE id > $1 AND (secret IS NOT NULL OR headers IS NOT NULL) ORDER BY id LIMIT $2""",
    """SELECT id, workspace || '/source:' || name, secret, CASE WHEN previous_secret_until > now() THEN previous_secret END
       FROM pombo.sources WHERE id > $1 AND secret IS NOT NULL ORDER BY id LIMIT $2""",
)


async def _stored(db: Database) -> AsyncIterator[tuple[str, list[bytes]]]:
    for statement in _STORED:
        after = ""
        while rows := await db.fetch(statement, after, _BATCH):
            after = rows[-1][0]
            for _, name, *secrets in rows:
                yield name, list(filter(None, secrets))


def examine_form(check: Check, settings: Settings) -> None:
    try:
        Cipher(settings).check()
    except PomboError as error:
        status: Status = "error" if settings.master_key else "warning"
        check.add(status, f"webhooks and signed sources cannot work: {error.message}")


async def examine_stored(check: Check, settings: Settings) -> None:
    cipher, total, under_older, unreadable, named = Cipher(settings), 0, 0, 0, []
    async with open_database(settings) as db:
        async for name, secrets in _stored(db):
            total += 1
            try:
                under_older += [cipher.reencrypt(each) for each in secrets] != secrets
            except PomboError:
                unreadable += 1
                named += [name] if unreadable <= _MAX_NAMED else []
    of_all = f"of {total} subscriptions and sources with a secret"
    if unreadable:
        check.add(
            "error",
            f"POMBO_MASTER_KEY does not open {unreadable} {of_all}, such as {', '.join(named)}; "
            "add the key that encrypted them, after a comma",
        )
    if under_older:
        check.add(
            "warning",
            f"a key other than the first encrypts {under_older} {of_all}; "
            "once every role has the same first key, run `pombo key reseal`",
        )
    check.ok(f"it opens {total} {of_all}" if total else "it is well-formed, and no secret is stored yet")
