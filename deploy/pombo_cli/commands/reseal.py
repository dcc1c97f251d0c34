import click

from pombo import settings
from pombo.subscriptions import reencryption
from pombo.subscriptions.cipher import Cipher
from pombo_cli.operations import show, with_database
from pombo_cli.output import json_option


@click.command("reseal")
@json_option
def command(as_json: bool) -> None:
    """Encrypt every stored secret under the first master key.

    Run it once every API process and processor has the new key first in POMBO_MASTER_KEY. When it succeeds,
    the other keys are no longer needed. It is safe under traffic, and to repeat.
    """
    tally = with_database(lambda db: reencryption.reencrypt_all(db, Cipher(settings.load())))
    show(tally, ("resealed", "unchanged", "unreadable"), as_json)
    if tally.unreadable:
        raise click.ClickException(
            "POMBO_MASTER_KEY lacks the key of the unreadable subscriptions: "
            "add it after the first and run this again, or delete them"
        )
