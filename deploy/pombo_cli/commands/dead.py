from typing import Any

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import json_option, print_answer, print_table, time_text

_COLUMNS = ("dead_at", "event_id", "type", "subscription_id", "attempts", "last_error")
_subscription_option = click.option("--subscription", "subscription_id", help="Only this subscription's.")


@click.group("dead")
def command() -> None:
    """List, replay and discard dead letters."""


@command.command("list")
@_subscription_option
@remote.customer_option
@remote.since_option
@remote.until_option
@remote.max_option
@json_option
def list_all(limit: int, as_json: bool, **selection: Any) -> None:
    """List dead letters, newest first."""
    with remote.connect() as client, remote.first(client.dead_letters(**selection), limit) as letters:
        rows = [{**msgspec.structs.asdict(each), "dead_at": time_text(each.dead_at)} for each in letters]
        if as_json:
            click.echo(
                msgspec.json.encode(
                    {"dead": [{**row, "event": msgspec.Raw(row["event"].json)} for row in rows]}
                )
            )
        else:
            print_table([{**row, "type": row["event"].type} for row in rows], _COLUMNS)


@command.command()
@click.argument("event_id", required=False)
@click.option("--all", "everything", is_flag=True, help="Every dead letter.")
@_subscription_option
@remote.since_option
@remote.until_option
@json_option
def replay(
    event_id: str | None, everything: bool, subscription_id: str | None, as_json: bool, **span: Any
) -> None:
    """Send one dead event again, or all that match.

    One event goes to every subscription on which it died, unless --subscription names one.
    """
    selects_many = everything or any(span.values())
    if "" in (event_id, subscription_id) or (
        selects_many if event_id else not (selects_many or subscription_id)
    ):
        raise click.UsageError(
            "give EVENT_ID, perhaps with --subscription; or any of --all, --subscription, --since and --until"
        )
    with remote.connect() as client:
        if event_id:
            subscriptions = client.replay(event_id, subscription_id)
            line = f"Replayed {event_id} to {', '.join(subscriptions)}."
            print_answer({"event_id": event_id, "subscriptions": subscriptions}, line, as_json)
        else:
            count = client.replay_all(subscription_id, **span)
            print_answer({"replayed": count}, f"Replayed {count}.", as_json)


@command.command()
@click.argument("event_ids", nargs=-1)
@_subscription_option
@remote.since_option
@remote.until_option
@json_option
def discard(event_ids: tuple[str, ...], as_json: bool, **selection: Any) -> None:
    """Delete the dead letters that match all that is given. They cannot be replayed afterwards."""
    if "" in selection.values() or not (event_ids or any(selection.values())):
        raise click.UsageError("give any of EVENT_IDS, --subscription, --since and --until")
    with remote.connect() as client:
        count = client.discard(event_ids=event_ids or None, **selection)
    print_answer({"discarded": count}, f"Discarded {count}.", as_json)
