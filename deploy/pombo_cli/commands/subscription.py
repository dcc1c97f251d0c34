from datetime import datetime
from typing import TYPE_CHECKING, Any

import click
import msgspec

from pombo_cli import remote, subscription_tables
from pombo_cli.commands import support
from pombo_cli.output import json_option, print_json
from pombo_cli.subscription_options import delivery_of, settings

if TYPE_CHECKING:
    from pombo.client import Subscription

_id_argument = click.argument("subscription_id")


def _show(subscription: "Subscription", as_json: bool) -> None:
    if as_json:
        print_json(msgspec.to_builtins(subscription))
        remote.print_warnings(subscription)
    else:
        subscription_tables.print_rows([subscription])


@click.group("subscription")
def command() -> None:
    """Create, list, steer and repair subscriptions."""


@command.command()
@settings
@click.option(
    "--mode",
    type=click.Choice(["webhook", "pull", "websocket", "kafka", "rabbitmq", "sqs"]),
    help="[default: kafka with --topic, rabbitmq with --exchange, sqs with --queue-url, webhook with --url, or pull]",
)
@click.option("--ordered", is_flag=True, default=None, help="One ordering key's events go one at a time.")
@click.option("--secret", help="Your own whsec_ secret for a webhook.")
@click.option("--customer", help="Make it this customer's: it gets only their events.")
@click.option("--idempotency-key", help="For a day, a repeat with it creates nothing, and prints the same.")
def create(
    types: tuple[str, ...],
    name: str | None,
    filter: str | None,
    customer: str | None,
    idempotency_key: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Create a subscription and print its id."""
    delivery = delivery_of(**options)
    with remote.connect() as client:
        made = client.create_subscription(
            types or "*",
            name=name,
            filter=filter,
            delivery=delivery,
            customer=customer,
            idempotency_key=idempotency_key,
        )
    if as_json:
        _show(made, as_json)
        return
    # The id stands alone on standard output, for ID=$(pombo subscription create ...).
    click.echo(made.subscription_id)
    if made.signing_secret:
        click.echo(f"Keep its signing secret, which cannot be shown again: {made.signing_secret}", err=True)
    if made.topic:
        click.echo(f"Its events go to the topic {made.topic}", err=True)
    remote.print_warnings(made)


@command.command("list")
@click.option("--customer", help="This customer's. [default: the workspace's own]")
@json_option
def list_all(customer: str | None, as_json: bool) -> None:
    """List the subscriptions, with their state and depth."""
    with remote.connect() as client:
        subscriptions = client.list_subscriptions(customer=customer)
    if not as_json:
        subscription_tables.print_rows(subscriptions)
        return
    print_json({"subscriptions": msgspec.to_builtins(subscriptions)})
    for each in subscriptions:
        remote.print_warnings(each)


@command.command()
@_id_argument
@json_option
def show(subscription_id: str, as_json: bool) -> None:
    """Show all of a subscription's settings, and its health."""
    with remote.connect() as client:
        subscription = client.get_subscription(subscription_id)
    if as_json:
        _show(subscription, as_json)
    else:
        subscription_tables.print_details(subscription)


@command.command()
@_id_argument
@settings
def update(
    subscription_id: str,
    types: tuple[str, ...],
    name: str | None,
    filter: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Change the settings that are given. An empty --name or --filter removes it."""
    given = {
        "types": types or None,
        "name": name,
        "filter": filter,
        "delivery": delivery_of(**options) or None,
    }
    patch = {field: value or None for field, value in given.items() if value is not None}
    if not patch:
        raise click.UsageError("give at least one setting to change")
    with remote.connect() as client:
        _show(client.update_subscription(subscription_id, patch), as_json)


@command.command()
@_id_argument
@json_option
def pause(subscription_id: str, as_json: bool) -> None:
    """Hold deliveries. Events keep queueing."""
    with remote.connect() as client:
        _show(client.pause(subscription_id), as_json)


@command.command()
@_id_argument
@json_option
def resume(subscription_id: str, as_json: bool) -> None:
    """Go on after a pause."""
    with remote.connect() as client:
        _show(client.resume(subscription_id), as_json)


@command.command()
@_id_argument
@click.option("--since", type=remote.PAST, required=True, help="RFC 3339, or an age such as 2h.")
@remote.until_option
@json_option
def rewind(subscription_id: str, since: datetime, until: datetime | None, as_json: bool) -> None:
    """Queue past events again."""
    with remote.connect() as client:
        _show(client.rewind(subscription_id, since, until), as_json)


@command.command("rotate-secret")
@_id_argument
@click.option("--overlap-seconds", type=int, help="How long the old secret also signs. [default: 86400]")
@json_option
def rotate_secret(subscription_id: str, overlap_seconds: int | None, as_json: bool) -> None:
    """Print a webhook's new signing secret."""
    with remote.connect() as client:
        secret = client.rotate_secret(subscription_id, overlap_seconds=overlap_seconds)
    if as_json:
        print_json({"subscription_id": subscription_id, "signing_secret": secret})
    else:
        click.echo(secret)


@command.command()
@_id_argument
@json_option
def delete(subscription_id: str, as_json: bool) -> None:
    """Delete a subscription, with its pending deliveries and dead letters."""
    with remote.connect() as client:
        client.delete_subscription(subscription_id)
    if as_json:
        print_json({"subscription_id": subscription_id, "deleted": True})
    else:
        click.echo(f"Deleted {subscription_id}.")


for _each in (support.retry, support.resend, support.send_test, support.attempts):
    command.add_command(_each)
