import math
import os
from typing import TYPE_CHECKING

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import json_option, print_fields, print_json

if TYPE_CHECKING:
    from pombo.client import Erasure

_wait_option = click.option("--wait", is_flag=True, help="Return only when it is done.")


def _show(erasure: "Erasure", as_json: bool) -> None:
    if as_json:
        print_json(msgspec.to_builtins(erasure))
    else:
        print_fields(
            {name: value for name, value in msgspec.structs.asdict(erasure).items() if name != "warnings"}
        )
    for warning in erasure.warnings:
        remote.warn(f"{warning.code}: {warning.message}")
    if erasure.state == "done" and not erasure.events:
        remote.warn(
            "it found no event to erase: check the spelling, in which capitals count, and the workspace"
        )


def _listed(arguments: tuple[str, ...]) -> list[str]:
    """`$(cat ids.txt)` leaves a file's byte-order mark, carriage returns and commas in the arguments."""
    return os.fsencode(" ".join(arguments)).decode("utf-8-sig", "replace").replace(",", " ").split()


@click.group("erasure")
def command() -> None:
    """Erase a person's events. The key needs the permission event.erase."""


@command.command()
@click.argument("event_ids", nargs=-1)
@click.option("--seat", help="All events of this seat so far.")
@click.option("--customer", help="All events of this customer so far.")
@_wait_option
@json_option
def create(
    event_ids: tuple[str, ...], seat: str | None, customer: str | None, wait: bool, as_json: bool
) -> None:
    """Erase these events, or those of a seat or a customer. It cannot be undone."""
    if [event_ids or None, seat, customer].count(None) != 2:
        raise click.UsageError("give exactly one of EVENT_IDS, --seat and --customer")
    with remote.connect() as client:
        erasure = client.erase(
            event_ids=_listed(event_ids) if event_ids else None, seat=seat, customer=customer
        )
        if wait:
            click.echo(f"Waiting for {erasure.erasure_id}, which goes on if you stop this.", err=True)
            erasure = client.get_erasure(erasure.erasure_id, wait_seconds=math.inf)
    _show(erasure, as_json)


@command.command()
@click.argument("erasure_id")
@_wait_option
@json_option
def show(erasure_id: str, wait: bool, as_json: bool) -> None:
    """Show how far an erasure is."""
    with remote.connect() as client:
        _show(client.get_erasure(erasure_id, wait_seconds=math.inf if wait else 0), as_json)
