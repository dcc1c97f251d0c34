import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import json_option, print_json, print_table


@click.command("stats")
@remote.customer_option
@json_option
def command(customer: str | None, as_json: bool) -> None:
    """Show the workspace's counters, depth and lag."""
    with remote.connect() as client:
        figures = msgspec.to_builtins(client.stats(customer=customer))
    if as_json:
        print_json(figures)
    else:
        rows = [{"figure": name, "value": value and round(value, 3)} for name, value in figures.items()]
        print_table(rows, ("figure", "value"))
