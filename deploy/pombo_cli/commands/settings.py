import re
from typing import TYPE_CHECKING, Any

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import json_option, print_fields, print_json

if TYPE_CHECKING:
    from pombo.client import Settings


def _show(settings: "Settings", as_json: bool) -> None:
    fields = msgspec.to_builtins(settings)
    if as_json:
        print_json(fields)
    else:
        fields.pop("warnings", None)
        print_fields(fields, nested=("portal",))
    for warning in settings.warnings:
        remote.warn(f"{warning.code}: {warning.message}")


@click.group("settings")
def command() -> None:
    """Show and change the workspace's settings."""


@command.command()
@json_option
def show(as_json: bool) -> None:
    """Show the settings."""
    with remote.connect() as client:
        _show(client.get_settings(), as_json)


@command.command()
@click.option(
    "--notices/--no-notices",
    default=None,
    help="Publish an event when a subscription fails, recovers or is paused.",
)
@click.option(
    "--unknown-types",
    type=click.Choice(["accept", "reject"]),
    help="What to do with a published event whose type is not declared.",
)
@click.option(
    "--event-retention-days",
    "retention",
    metavar="DAYS|none",
    help="Delete older events, from now on and for good. It needs the permission event.erase.",
)
@click.option("--portal-name", help="Your name, as your customers see it.")
@click.option("--portal-color", help="Such as '#0a7d55'.")
@click.option(
    "--portal-frame-origin",
    "origins",
    multiple=True,
    help="An origin that may frame the portal. Repeat for each.",
)
@json_option
def update(
    notices: bool | None,
    unknown_types: str | None,
    retention: str | None,
    portal_name: str | None,
    portal_color: str | None,
    origins: tuple[str, ...],
    as_json: bool,
) -> None:
    """Change the settings that are given. An empty --portal-* removes it."""
    given = {"name": portal_name, "color": portal_color}
    portal: dict[str, Any] = {name: value or None for name, value in given.items() if value is not None}
    if origins:
        portal["frame_origins"] = list(filter(None, origins))
    changes = {"notices": notices, "unknown_types": unknown_types, "portal": portal or None}
    patch: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
    if retention is not None:
        if not re.fullmatch(r"none|[0-9]{1,9}(\.[0-9]+)?", retention):
            raise click.UsageError(
                "--event-retention-days takes a number of days, such as 30 or 0.5, or none"
            )
        patch["event_retention_days"] = None if retention == "none" else float(retention)
    if not patch:
        raise click.UsageError("give at least one setting to change")
    with remote.connect() as client:
        _show(client.update_settings(patch), as_json)
