import click
import uvloop

from pombo.migrate import migrate
from pombo_cli import startup


@click.command("migrate")
def command() -> None:
    """Bring tables and topics up to date. Safe to repeat, and to run twice at once."""
    loaded = startup.configure()
    uvloop.run(migrate(loaded))
    click.echo("Tables and topics are up to date.")
