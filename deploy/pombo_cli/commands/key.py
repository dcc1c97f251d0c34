from typing import Any, get_args

import click

from pombo.accounts import keys
from pombo_cli.commands import reseal
from pombo_cli.operations import TEXT, show, show_all, with_database
from pombo_cli.output import json_option

_COLUMNS = ("key_id", "kind", "workspace", "application", "rate", "revoked", "created_at")
_RATE = click.IntRange(0, 1_000_000_000)
_RATE_HELP = "Calls a minute; 0 means no limit."


@click.group("key")
def command() -> None:
    """Manage keys, through the database."""


@command.command(epilog=f"Permissions, with or without `events:`: {', '.join(get_args(keys.Permission))}.")
@click.option("--workspace", type=TEXT, help="The workspace that the key may use.")
@click.option("--application", type=TEXT, help="The `source` of its events. [default: default]")
@click.option(
    "--permission",
    "permissions",
    type=TEXT,
    multiple=True,
    help="Repeat for each. [default: all but channel.write and event.erase]",
)
@click.option("--rate", type=_RATE, help=f"{_RATE_HELP} [default: POMBO_RATE_PER_MINUTE]")
@click.option("--publishable", is_flag=True, help="A key for browsers, which only opens WebSocket streams.")
@click.option(
    "--origin", "origins", type=TEXT, multiple=True, help="An origin of a publishable key. Repeat for each."
)
@click.option("--operator", is_flag=True, help="A key for /v1/admin, which belongs to no workspace.")
@json_option
def create(operator: bool, rate: int | None, as_json: bool, **options: Any) -> None:
    """Create a key and print it. It cannot be shown again."""
    fields = {name: value for name, value in options.items() if value not in (None, False, ())}
    if operator and fields:
        raise click.UsageError("an operator key takes no option but --rate")
    if not operator and "workspace" not in fields:
        raise click.UsageError("give --workspace, or --operator")
    made = with_database(
        lambda db: keys.create_operator(db, rate) if operator else keys.create(db, {**fields, "rate": rate})
    )
    if as_json:
        show(made, _COLUMNS, as_json)
    else:
        # The key stands alone on standard output, for KEY=$(pombo key create ...).
        click.echo(f"Created {made.key_id}. Keep the key: it cannot be shown again.", err=True)
        click.echo(made.key)


@command.command("list")
@click.option("--workspace", type=TEXT, help="Only this workspace's keys.")
@json_option
def list_all(workspace: str | None, as_json: bool) -> None:
    """List the keys, without their secrets."""
    show_all("keys", with_database(lambda db: keys.list_all(db, workspace)), _COLUMNS, as_json)


@command.command()
@click.argument("key_id", type=TEXT)
@click.option("--rate", type=_RATE, required=True, help=_RATE_HELP)
@json_option
def update(key_id: str, rate: int, as_json: bool) -> None:
    """Change a key's rate limit."""
    show(with_database(lambda db: keys.set_rate(db, key_id, rate)), _COLUMNS, as_json)


@command.command()
@click.argument("key_id", type=TEXT)
@json_option
def revoke(key_id: str, as_json: bool) -> None:
    """Revoke a key. It stops working within 5 s."""
    show(with_database(lambda db: keys.revoke(db, key_id)), _COLUMNS, as_json)


command.add_command(reseal.command)
