import click
import uvloop

from pombo import settings
from pombo.migrate import migrate
from pombo.runtime import logs


@click.command("migrate")
def command() -> None:
    """Bring tables and topics up to date. Safe to repeat, and to run twice at once."""
    loaded = settings.load()
    logs.configure(loaded)
    uvloop.run(migrate(loaded))
    click.echo("Tables and topics are up to date.")
