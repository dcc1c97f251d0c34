"""`POMBO_MASTER_KEY` against the secrets that are stored."""

from pombo.doctor.report import Check, Status
from pombo.errors import PomboError
from pombo.postgres.pool import open_database
from pombo.settings import Settings
from pombo.sources import reencryption as sources
from pombo.subscriptions import reencryption as subscriptions
from pombo.subscriptions.cipher import Cipher

_BATCH = 500
_MAX_NAMED = 5


def examine_form(check: Check, settings: Settings) -> None:
    try:
        Cipher(settings).check()
    except PomboError as error:
        status: Status = "error" if settings.master_key else "warning"
        check.add(status, f"webhooks and signed sources cannot work: {error.message}")


async def examine_stored(check: Check, settings: Settings) -> None:
    cipher, tally = Cipher(settings), subscriptions.Reencrypted()
    async with open_database(settings) as db:
        for statement in (subscriptions.SECRETS, sources.SECRETS):
            after = ""
            while rows := await db.fetch(statement, after, _BATCH):
                after = rows[-1]["id"]
                subscriptions.changes_for(rows, cipher, tally)
    under_older, unreadable, named = tally.resealed, len(tally.unreadable), tally.unreadable[:_MAX_NAMED]
    total = tally.unchanged + under_older + unreadable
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
