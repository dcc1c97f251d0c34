import itertools
from typing import Any

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import json_option, print_json, print_table

_COLUMNS = ("dead_at", "event_id", "type", "subscription_id", "attempts", "last_error")
_subscription_option = click.option("--subscription", "subscription_id", help="Only this subscription's.")


@click.group("dead")
def command() -> None:
    """List and replay dead letters."""


@command.command("list")
@_subscription_option
@remote.since_option
@remote.until_option
@click.option("--max", "limit", type=click.IntRange(0, 10**15), default=50, help="0 lists all. [default: 50]")
@json_option
def list_all(limit: int, as_json: bool, **selection: Any) -> None:
    """List dead letters, newest first."""
    with remote.connect() as client:
        found = client.dead_letters(**selection)
        letters = list(itertools.islice(found, limit or None))
        has_more = next(found, None) is not None
    rows = [{**msgspec.structs.asdict(each), "dead_at": remote.time_text(each.dead_at)} for each in letters]
    if as_json:
        click.echo(
            msgspec.json.encode({"dead": [{**row, "event": msgspec.Raw(row["event"].json)} for row in rows]})
        )
    else:
        print_table([{**row, "type": row["event"].type} for row in rows], _COLUMNS)
    if has_more:
        click.echo("There are more: --max 0 lists all.", err=True)


@command.command()
@click.argument("event_id", required=False)
@click.option("--all", "everything", is_flag=True, help="Every dead letter.")
@_subscription_option
@remote.since_option
@remote.until_option
@json_option
def replay(event_id: str | None, everything: bool, as_json: bool, **selection: Any) -> None:
    """Send one dead event again, or all that match."""
    if "" in selection.values() or bool(event_id) == (everything or any(selection.values())):
        raise click.UsageError("give either EVENT_ID, or any of --all, --subscription, --since and --until")
    answer: dict[str, object]
    with remote.connect() as client:
        if event_id:
            subscriptions = client.replay(event_id)
            answer = {"event_id": event_id, "subscriptions": subscriptions}
            line = f"Replayed {event_id} to {', '.join(subscriptions)}."
        else:
            answer = {"replayed": client.replay_all(**selection)}
            line = f"Replayed {answer['replayed']}."
    if as_json:
        print_json(answer)
    else:
        click.echo(line)
