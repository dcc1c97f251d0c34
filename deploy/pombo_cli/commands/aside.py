import asyncio

import click

from pombo import settings
from pombo.kafka import quarantine, topics
from pombo_cli.operations import TEXT, show_all
from pombo_cli.output import json_option

_COLUMNS = ("id", "stage", "topic", "size_bytes", "set_aside_at", "reason")

_stage_option = click.option(
    "--stage", type=click.Choice(list(topics.READ_BY_STAGE)), help="Only the records of this stage."
)


@click.group("aside")
def command() -> None:
    """Manage the records that a stage could not handle, through Kafka. Their content is never shown."""


@command.command("list")
@_stage_option
@json_option
def list_all(stage: str | None, as_json: bool) -> None:
    """List the records that wait, oldest first."""
    show_all("aside", asyncio.run(quarantine.list_all(settings.load(), stage)), _COLUMNS, as_json)


@command.command()
@click.argument("ids", metavar="[ID]...", type=TEXT, nargs=-1)
@_stage_option
@json_option
def replay(ids: tuple[str, ...], stage: str | None, as_json: bool) -> None:
    """Run these records again, or all that wait. One that fails again is listed under a new id."""
    show_all("replayed", asyncio.run(quarantine.replay(settings.load(), ids, stage)), _COLUMNS, as_json)


@command.command()
@click.argument("ids", metavar="[ID]...", type=TEXT, nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every record that waits.")
@_stage_option
@json_option
def discard(ids: tuple[str, ...], everything: bool, stage: str | None, as_json: bool) -> None:
    """Delete these records. The events in them are lost."""
    if bool(ids) == everything:
        raise click.UsageError("give either the records' ids or --all")
    show_all("discarded", asyncio.run(quarantine.discard(settings.load(), ids, stage)), _COLUMNS, as_json)
