import asyncio

import click
import psycopg
import uvloop

from pombo.errors import SetupError
from pombo_cli import startup, variables
from pombo_cli.port_options import port_options
from pombo_cli.relay import database, table

_URL_HELP = "Your own database, as a postgresql:// URL. The password may be in PGPASSWORD or ~/.pgpass."


@click.group("relay")
def command() -> None:
    """Publish the rows of a table in your own Postgres."""


async def _install(address: str) -> bool:
    try:
        async with database.connect(address) as session:
            return await table.install(session)
    except psycopg.Error as error:
        raise SetupError(f"cannot create pombo_outbox: {database.describe(error)}") from None


@command.command()
@click.option("--database-url", help=_URL_HELP)
@click.option(
    "--print", "only_print", is_flag=True, help="Print the SQL for your migrations, and run nothing."
)
def install(database_url: str | None, only_print: bool) -> None:
    """Create the table pombo_outbox. Safe to repeat."""
    if only_print:
        click.echo(table.DEFINITION, nl=False)
    elif database_url is None:
        raise click.UsageError("give --database-url, or --print")
    elif asyncio.run(_install(database.parse_url(database_url))):
        click.echo("Created the table pombo_outbox.")
    else:
        click.echo("The table pombo_outbox exists already.")


@command.command(context_settings={"show_default": True})
@click.option("--database-url", required=True, help=_URL_HELP)
@click.option(
    "--calls-per-minute",
    type=click.IntRange(0, 10**9),
    default=600,
    help="The key's rate limit, or 0 for none. Rows wait a moment to share a call, so as to stay within it.",
)
@port_options()
def run(
    database_url: str, calls_per_minute: int, host: str, port: int | None, metrics_port: int | None
) -> None:
    """Publish each committed row, and delete it.

    It uses POMBO_URL, POMBO_WORKSPACE and POMBO_API_KEY. Any number may run: one works, and the others stand by.
    """
    variables.drop_foreign()  # it runs beside the user's application, whose variables the libraries would obey
    from pombo.client.connection import Connection
    from pombo.runtime.ports import Address
    from pombo_cli.relay import loop, sender

    address = database.parse_url(database_url)
    try:
        api = Connection(None, None, None, sender.CALL_SECONDS, retries=0)
    except ValueError as error:
        raise click.UsageError(
            f"{error}. Set POMBO_URL, POMBO_WORKSPACE and POMBO_API_KEY, "
            "or give the --data-dir of a running `pombo up`."
        ) from None
    uvloop.run(
        loop.relay(startup.configure(), address, api, calls_per_minute, Address(host, port, metrics_port))
    )
