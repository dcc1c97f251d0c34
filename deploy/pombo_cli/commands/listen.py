import contextlib
import logging
import os
import sys
from typing import TYPE_CHECKING

import click

from pombo.errors import PomboError
from pombo_cli import remote
from pombo_cli.output import print_json

if TYPE_CHECKING:
    from pombo.client import Message
    from pombo_cli.forwarding import Outcome

_MAX_ATTEMPTS = 5


class _NotDeliveredError(Exception):
    pass


def _report(message: "Message", outcome: "Outcome", as_json: bool) -> None:
    attempt = message.delivery_count
    try:
        if as_json:
            print_json(
                {"event_id": message.event_id, "type": message.type, "attempt": attempt, **outcome._asdict()}
            )
        else:
            result = (
                f"{outcome.error}, attempt {attempt} of {_MAX_ATTEMPTS}" if outcome.error else outcome.status
            )
            click.echo(f"{message.event_id}  {message.type}  {result}  {outcome.duration_ms} ms")
    except OSError as error:
        sys.exit(f"Error: cannot print: {error}")


@click.command("listen")
@click.option("--forward-to", "url", required=True, metavar="URL", help="Such as http://localhost:3000/hook.")
@remote.types_option
@click.option("--filter", help="A CEL expression, such as 'event.data.amount >= 100'.")
@click.option("--secret", help="The whsec_ secret to sign with. [default: one that is fixed for your key]")
@click.option("--batch", is_flag=True, help="Send each event as a batch of one, for a receiver of batches.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print the secret, then each attempt, as lines of JSON."
)
def command(
    url: str, types: tuple[str, ...], filter: str | None, secret: str | None, batch: bool, as_json: bool
) -> None:
    """Forward events to a server that Pombo cannot reach, as signed webhooks, until interrupted.

    It pulls from a subscription of its own, and deletes that when it ends. An event gets five attempts.
    """
    from pombo_cli import forwarding

    def forward(message: "Message") -> None:
        outcome = forwarder.send(message)
        _report(message, outcome, as_json)
        # The last failure is acknowledged: as a dead letter it would set off the workspace's alerts.
        if outcome.error and message.delivery_count < _MAX_ATTEMPTS:
            raise _NotDeliveredError(outcome.error)

    logging.getLogger("pombo.client").addFilter(
        lambda record: not (record.exc_info and record.exc_info[0] is _NotDeliveredError)
    )
    with remote.until_interrupted(), remote.connect() as client, contextlib.ExitStack() as cleanup:
        secret = secret or forwarding.secret_for(os.environ["POMBO_API_KEY"])
        try:
            forwarder = cleanup.enter_context(contextlib.closing(forwarding.Forwarder(url, secret, batch)))
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        made = client.create_subscription(types or "*", name="pombo listen", filter=filter)
        id = made.subscription_id
        try:
            remote.print_warnings(made)
            if as_json:
                print_json({"subscription_id": id, "signing_secret": secret})
            else:
                click.echo(f"Forwarding to {forwarder.url}, signed with {secret}\nStop with Ctrl-C.")
            client.consume(id, forward)
        finally:
            try:
                client.delete_subscription(id)
            except PomboError as error:
                if error.code != "subscription_not_found":
                    click.echo(f"Its subscription is left: run `pombo subscription delete {id}`.", err=True)
                    raise
