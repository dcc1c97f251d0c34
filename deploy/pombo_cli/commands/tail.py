import itertools

import click

from pombo_cli import remote


@click.command("tail")
@remote.types_option
@remote.customer_option
@click.option("--seat", help="Only this seat's events.")
@click.option("--after", metavar="EVENT_ID", help="Start just after this event. [default: now]")
@click.option("--max", "limit", type=click.IntRange(1, 10**15), help="Stop after this many events.")
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
def command(
    types: tuple[str, ...],
    customer: str | None,
    seat: str | None,
    after: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Print events as they are stored, until interrupted. It reconnects, and misses nothing."""
    with (
        remote.until_interrupted(),
        remote.connect() as client,
        client.stream(types or "*", customer=customer, seat=seat, last_event_id=after) as events,
    ):
        click.echo("Following events. Stop with Ctrl-C.", err=True)
        for event in itertools.islice(events, limit):
            remote.print_event(event, as_json)
