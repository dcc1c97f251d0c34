"""The subcommands of `pombo subscription` that look into its deliveries, and send them again."""

import os
import sys
from typing import Any

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import json_option, print_answer, print_json, print_table, visible

_id_argument = click.argument("subscription_id")


@click.command()
@_id_argument
@json_option
def retry(subscription_id: str, as_json: bool) -> None:
    """Make each waiting retry, or a breaker's next probe, due now."""
    with remote.connect() as client:
        due = client.retry(subscription_id)
    print_answer({"due": due}, f"{due} due now.", as_json)


@click.command()
@_id_argument
@click.argument("event_ids", nargs=-1, required=True)
@json_option
def resend(subscription_id: str, event_ids: tuple[str, ...], as_json: bool) -> None:
    """Queue these events again, delivered or not."""
    wanted = list(dict.fromkeys(event_ids))
    with remote.connect() as client:
        queued = client.resend(subscription_id, wanted)
    print_answer({"queued": queued}, f"Queued {queued} of {len(wanted)}.", as_json)
    if queued < len(wanted):
        click.echo(
            "An event is left out if it is not kept, does not match now, or is already queued.", err=True
        )


@click.command("test")
@_id_argument
@click.argument("type", required=False)
@click.argument("data", required=False)
@json_option
def send_test(subscription_id: str, type: str | None, data: str | None, as_json: bool) -> None:
    """Send one signed request, or one message, now. DATA is JSON. The exit code is 1 unless it succeeds."""
    with remote.connect() as client:
        try:
            outcome = client.send_test(subscription_id, type, None if data is None else os.fsencode(data))
        except ValueError as error:
            raise click.UsageError(f"DATA must be JSON: {error}") from None
    success = f"Answered {outcome.status}" if outcome.status else "Confirmed"
    result = f"Failed with {outcome.error}" if outcome.error else success
    response = f": {visible(outcome.response)}" if outcome.response else "."
    print_answer(msgspec.to_builtins(outcome), f"{result} in {outcome.duration_ms} ms{response}", as_json)
    if outcome.error:
        sys.exit(1)


@click.command()
@_id_argument
@click.option("--outcome", type=click.Choice(["failed", "succeeded"]), help="[default: both]")
@remote.since_option
@remote.until_option
@remote.max_option
@json_option
def attempts(subscription_id: str, limit: int, as_json: bool, **selection: Any) -> None:
    """List the attempts, newest first, with what the receiver answered."""
    with (
        remote.connect() as client,
        remote.first(client.attempts(subscription_id, **selection), limit) as found,
    ):
        if as_json:
            print_json({"attempts": msgspec.to_builtins(found)})
        else:
            print_table(
                [remote.attempt_row(each) for each in found], ("at", "event_id", *remote.OUTCOME_COLUMNS)
            )
