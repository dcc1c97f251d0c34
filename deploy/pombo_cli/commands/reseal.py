import click

from pombo import settings
from pombo.postgres.pool import Database
from pombo.sources import reencryption as source_reencryption
from pombo.subscriptions import reencryption
from pombo.subscriptions.cipher import Cipher
from pombo_cli.operations import show, with_database
from pombo_cli.output import json_option


@click.command("reseal")
@json_option
def command(as_json: bool) -> None:
    """Encrypt every stored secret under the first master key.

    Run it once every API process, gateway and processor has the new key first in POMBO_MASTER_KEY. When it succeeds,
    the other keys are no longer needed. It is safe under traffic, and to repeat.
    """

    async def reseal(db: Database) -> reencryption.Reencrypted:
        loaded = settings.load()
        tally = await reencryption.reencrypt_all(db, Cipher(loaded))
        await source_reencryption.reencrypt_all(db, loaded, tally)
        return tally

    tally = with_database(reseal)
    show(tally, ("resealed", "unchanged", "unreadable"), as_json)
    if tally.unreadable:
        raise click.ClickException(
            "POMBO_MASTER_KEY lacks the key of the unreadable subscriptions and sources: "
            "add it after the first and run this again, or delete them"
        )
