import sys
from typing import TYPE_CHECKING

import click

from pombo_cli import remote

if TYPE_CHECKING:
    from pombo.client import Message


@click.command("pull")
@click.argument("subscription_id")
@click.option(
    "--max", "limit", type=click.IntRange(1), help="Messages to take. [default: 10; no end with --follow]"
)
@click.option("--wait", type=click.IntRange(0, 20), default=0, help="Seconds to wait for the first message.")
@click.option(
    "--lease-seconds", type=click.IntRange(5, 300), help="How long they stay hidden, unless acknowledged."
)
@click.option("--ack", is_flag=True, help="Acknowledge each message once it is printed.")
@click.option("--follow", is_flag=True, help="Go on until interrupted. Needs --ack.")
@click.option("--json", "as_json", is_flag=True, help="Print each message as a line of JSON.")
def command(
    subscription_id: str,
    limit: int | None,
    wait: int,
    lease_seconds: int | None,
    ack: bool,
    follow: bool,
    as_json: bool,
) -> None:
    """Print a subscription's oldest messages. Without --ack they come back when their lease ends."""

    def show(message: "Message") -> None:
        try:
            remote.print_event(message, as_json)
        except (OSError, UnicodeError) as error:
            # Ends the loop, which takes an `Exception` for one bad message and goes on.
            sys.exit(f"Error: cannot print: {error}")

    if follow and not ack:
        raise click.UsageError("--follow needs --ack, or it would print the same messages again and again")
    with remote.connect() as client:
        if follow:
            with remote.until_interrupted():
                client.consume(
                    subscription_id, show, batch=100, limit=limit, lease_seconds=lease_seconds or 30
                )
            return
        wanted = limit or 10
        while wanted and (
            messages := client.pull(
                subscription_id, max=min(wanted, 100), lease_seconds=lease_seconds, wait_seconds=wait
            )
        ):
            for message in messages:
                show(message)
            if ack:
                client.ack(subscription_id, messages)
            wanted, wait = wanted - len(messages), 0
