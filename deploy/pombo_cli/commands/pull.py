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
    "--lease-seconds",
    type=click.IntRange(5, 300),
    help="How long they stay hidden, unless acknowledged. [default: the subscription's]",
)
@click.option("--ack", is_flag=True, help="Acknowledge each message once it is printed.")
@click.option(
    "--release", is_flag=True, help="Only look: give the messages back at once, and use no attempt."
)
@click.option("--follow", is_flag=True, help="Go on until interrupted. Needs --ack.")
@click.option("--json", "as_json", is_flag=True, help="Print each message as a line of JSON.")
def command(
    subscription_id: str,
    limit: int | None,
    wait: int,
    lease_seconds: int | None,
    ack: bool,
    release: bool,
    follow: bool,
    as_json: bool,
) -> None:
    """Print a subscription's oldest messages. Without --ack or --release they come back when their lease ends."""

    def show(message: "Message") -> None:
        try:
            remote.print_event(message, as_json)
        except (OSError, UnicodeError) as error:
            # Ends the loop, which takes an `Exception` for one bad message and goes on.
            sys.exit(f"Error: cannot print: {error}")

    if ack and release:
        raise click.UsageError("give either --ack or --release")
    if follow and not ack:
        raise click.UsageError("--follow needs --ack, or it would print the same messages again and again")
    with remote.connect() as client:
        if follow:
            with remote.until_interrupted():
                client.consume(subscription_id, show, limit=limit, lease_seconds=lease_seconds)
            return
        wanted = limit or 10
        unprinted: list[Message] = []
        printed: list[Message] = []  # and not acknowledged
        try:
            while wanted:
                unprinted = client.pull(
                    subscription_id,
                    max=min(wanted, 100),
                    lease_seconds=lease_seconds,
                    wait_seconds=wait,
                    ack=printed if ack else (),
                )
                if ack:
                    printed.clear()
                wanted, wait = wanted - len(unprinted) if unprinted else 0, 0
                while unprinted:
                    show(unprinted[0])
                    printed.append(unprinted.pop(0))
            if ack:
                client.ack(subscription_id, printed)
                printed.clear()
        finally:
            # Only now, or the next pull would bring the same ones. A closed pipe's last lines may be unread.
            client.release(subscription_id, printed + unprinted if ack or release else unprinted)
