import itertools
from typing import TYPE_CHECKING, Any

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import print_fields, print_table

if TYPE_CHECKING:
    from pombo import Client
    from pombo.client import EventHistory


@click.command("events")
@click.argument("event_id", required=False)
@click.option("--type", metavar="PATTERN", help="Such as 'order.*'.")
@remote.customer_option
@click.option("--seat", help="Only this seat's.")
@click.option("--idempotency-key", help="Only those published with this key.")
@click.option("--ordering-key", help="Only those of this key.")
@click.option("--filter", help="A CEL expression, such as 'event.data.order == 7'.")
@remote.since_option
@remote.until_option
@remote.max_option
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
def command(event_id: str | None, limit: int, as_json: bool, **selection: Any) -> None:
    """Search the kept events, newest first; or show one, with its deliveries and their attempts.

    \b
      pombo events --type 'order.*' --filter 'event.data.order == 7' --since 2d
      pombo events evt_01JFZ0V8Q3T5N7W9XK2M4B6C8D
    """
    if event_id is not None and any(value is not None for value in selection.values()):
        raise click.UsageError("give either EVENT_ID, or options to search by")
    with remote.connect() as client:
        if event_id is None:
            _search(client, selection, limit, as_json)
        else:
            _show(client.get_event(event_id), as_json)


def _search(client: "Client", selection: dict[str, Any], limit: int, as_json: bool) -> None:
    """A filter may read long between two matches, so each is printed at once, and none is sought past the limit."""
    count = 0
    for event in itertools.islice(client.events(**selection), limit or None):
        remote.print_event(event, as_json)
        count += 1
    if not count:
        click.echo("No event matches.", err=True)
    elif count == limit:
        click.echo("There may be more: --max 0 lists all.", err=True)


def _show(history: "EventHistory", as_json: bool) -> None:
    event, deliveries = history.event, history.deliveries
    if as_json:
        click.echo(msgspec.json.encode({"event": msgspec.Raw(event.json), "deliveries": deliveries}))
        return
    names = (
        "event_id",
        "type",
        "source",
        "time",
        "customer",
        "seat",
        "idempotency_key",
        "ordering_key",
        "deliver_at",
    )
    fields = {name: value for name in names if (value := getattr(event, name)) is not None}
    print_fields({**fields, "data": event.data_json.decode()})
    click.echo()
    if not deliveries:
        click.echo("It has no delivery: no subscription matched it, or its attempts are no longer kept.")
        return
    rows = [{**msgspec.structs.asdict(each), "attempts": len(each.attempts)} for each in deliveries]
    print_table(rows, ("subscription_id", "state", "attempts", "next_attempt_at"))
    if rows := [
        {**remote.attempt_row(attempt), "subscription_id": delivery.subscription_id}
        for delivery in deliveries
        for attempt in delivery.attempts
    ]:
        click.echo()
        print_table(rows, ("subscription_id", "at", *remote.OUTCOME_COLUMNS))
