import asyncio
import re

import click

from pombo import settings
from pombo.accounts import workspaces
from pombo.erasure import deletion
from pombo.erasure.requests import Erasure
from pombo.postgres.pool import Database
from pombo_cli.operations import TEXT, show, show_all, with_database
from pombo_cli.output import json_option

_COLUMNS = ("id", "organization", "disabled", "created_at", "events_per_second")


@click.group("workspace")
def command() -> None:
    """Manage workspaces, through the database."""


@command.command()
@click.argument("id", type=TEXT)
@click.option("--organization", type=TEXT, help="The organization that it belongs to. [default: ID]")
@json_option
def create(id: str, organization: str | None, as_json: bool) -> None:
    """Create a workspace."""
    show(with_database(lambda db: workspaces.create(db, id, organization)), _COLUMNS, as_json)


@command.command("list")
@json_option
def list_all(as_json: bool) -> None:
    """List the workspaces."""
    show_all("workspaces", with_database(workspaces.list_all), _COLUMNS, as_json)


@command.command()
@click.argument("id", type=TEXT)
@click.option(
    "--events-per-second",
    required=True,
    metavar="N|none",
    help="How many events it may publish through each API process.",
)
@json_option
def update(id: str, events_per_second: str, as_json: bool) -> None:
    """Set or remove a workspace's limit."""
    if not re.fullmatch("none|[1-9][0-9]{0,18}", events_per_second):
        raise click.UsageError("--events-per-second takes a whole number from 1, or none")
    limit = None if events_per_second == "none" else int(events_per_second)
    show(with_database(lambda db: workspaces.change(db, id, {"events_per_second": limit})), _COLUMNS, as_json)


@command.command()
@click.argument("id", type=TEXT)
@json_option
def disable(id: str, as_json: bool) -> None:
    """Refuse a workspace's calls, and hold its deliveries."""
    show(with_database(lambda db: workspaces.set_disabled(db, id, True)), _COLUMNS, as_json)


@command.command()
@click.argument("id", type=TEXT)
@json_option
def enable(id: str, as_json: bool) -> None:
    """Let a disabled workspace go on."""
    show(with_database(lambda db: workspaces.set_disabled(db, id, False)), _COLUMNS, as_json)


@command.command()
@click.argument("id", type=TEXT)
@click.option("--wait", is_flag=True, help="Return only when a processor has done it.")
@json_option
def delete(id: str, wait: bool, as_json: bool) -> None:
    """Remove a disabled workspace and all that it holds, for good. Run it again to see how far that is."""

    async def request(db: Database) -> Erasure:
        while True:
            erasure = await deletion.read(db, id) or await deletion.request(db, settings.load(), id)
            if erasure.state == "done" or not wait:
                return erasure
            await asyncio.sleep(0.5)

    erasure = with_database(request)
    show(erasure, ("erasure_id", "state", "done_at", "kafka_clear_at"), as_json)
    for warning in erasure.warnings or ():
        click.echo(f"Warning: {warning.code}: {warning.message}", err=True)
