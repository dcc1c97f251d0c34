import math
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import json_option, print_json, print_table

if TYPE_CHECKING:
    from pombo.client import Subscription

_COLUMNS = ("subscription_id", "name", "types", "mode", "state", "depth", "url")
_id_argument = click.argument("subscription_id")
_SETTINGS = (
    remote.types_option,
    click.option("--url", help="Where webhooks go."),
    click.option("--name", help="For people and dashboards."),
    click.option("--filter", help="A CEL expression, such as 'event.data.amount >= 100'."),
    click.option("--max-attempts", type=int, help="Before a delivery is a dead letter."),
    click.option("--initial-seconds", type=float, help="A webhook's first wait before a retry."),
    click.option("--max-seconds", type=float, help="A webhook's longest wait before a retry."),
    click.option("--timeout-seconds", type=float, help="For a webhook's whole attempt."),
    click.option("--max-in-flight", type=int, help="Webhook requests under way at once."),
    click.option("--rate-per-second", type=float, help="Webhook requests started."),
    click.option(
        "--batch/--no-batch", default=None, help="Send many events in a request. Each --batch-* implies it."
    ),
    click.option("--batch-max-events", type=int, help="Events in one request."),
    click.option("--batch-max-bytes", type=int, help="Of one request's body."),
    click.option(
        "--batch-max-wait-seconds", type=float, help="How long an event may wait for its batch to fill."
    ),
    click.option(
        "--header", "headers", multiple=True, help="'Name: value', for each webhook. Repeat for each."
    ),
    click.option("--lease-seconds", type=int, help="How long a pulled message is hidden."),
    json_option,
)


def _settings(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SETTINGS):
        function = option(function)
    return function


def _delivery(headers: tuple[str, ...], **options: Any) -> dict[str, Any]:
    delivery = {name: value for name, value in options.items() if value is not None}
    if any(isinstance(value, float) and not math.isfinite(value) for value in delivery.values()):
        raise click.UsageError("a number must be finite")
    retry_fields = ("max_attempts", "initial_seconds", "max_seconds")
    if retry := {name: delivery.pop(name) for name in retry_fields if name in delivery}:
        delivery["retry"] = retry
    batch_fields = [name for name in delivery if name.startswith("batch_")]
    batch = {name.removeprefix("batch_"): delivery.pop(name) for name in batch_fields}
    if delivery.get("batch") is False:
        if batch:
            raise click.UsageError("--no-batch goes with no --batch-* option")
        delivery["batch"] = None
    elif batch or "batch" in delivery:
        delivery["batch"] = batch
    for name, colon, value in (header.partition(":") for header in headers):
        if not colon:
            raise click.UsageError("write a --header as 'Name: value'")
        delivery.setdefault("headers", {})[name.strip()] = value.strip()
    return delivery


def _row(subscription: "Subscription") -> dict[str, object]:
    state = "paused" if subscription.paused else "rewinding" if subscription.rewinding else "active"
    name = subscription.name and remote.visible(subscription.name)
    return {
        "url": None,
        **subscription.delivery,
        **msgspec.to_builtins(subscription),
        "name": name,
        "state": state,
    }


def _show(subscription: "Subscription", as_json: bool) -> None:
    if as_json:
        print_json(msgspec.to_builtins(subscription))
    else:
        print_table([_row(subscription)], _COLUMNS)
    remote.print_warnings(subscription)


@click.group("subscription")
def command() -> None:
    """Create, list and steer subscriptions."""


@command.command()
@_settings
@click.option(
    "--mode",
    type=click.Choice(["webhook", "pull", "websocket"]),
    help="[default: webhook with --url, or pull]",
)
@click.option("--ordered", is_flag=True, default=None, help="One ordering key's events go one at a time.")
@click.option("--secret", help="Your own whsec_ secret for a webhook.")
def create(
    types: tuple[str, ...], name: str | None, filter: str | None, as_json: bool, **options: Any
) -> None:
    """Create a subscription and print its id."""
    delivery = _delivery(**options)
    with remote.connect() as client:
        made = client.create_subscription(types or "*", name=name, filter=filter, delivery=delivery)
    if as_json:
        _show(made, as_json)
        return
    # The id stands alone on standard output, for ID=$(pombo subscription create ...).
    click.echo(made.subscription_id)
    if made.signing_secret:
        click.echo(f"Keep its signing secret, which cannot be shown again: {made.signing_secret}", err=True)
    remote.print_warnings(made)


@command.command("list")
@json_option
def list_all(as_json: bool) -> None:
    """List the subscriptions, with their depth."""
    with remote.connect() as client:
        subscriptions = client.list_subscriptions()
    if as_json:
        print_json({"subscriptions": msgspec.to_builtins(subscriptions)})
    else:
        print_table([_row(each) for each in subscriptions], _COLUMNS)
    for each in subscriptions:
        remote.print_warnings(each)


@command.command()
@_id_argument
@json_option
def show(subscription_id: str, as_json: bool) -> None:
    """Show all of a subscription's settings."""
    with remote.connect() as client:
        subscription = client.get_subscription(subscription_id)
    if as_json:
        _show(subscription, as_json)
        return
    fields = msgspec.to_builtins(subscription)
    fields.pop("warnings", None)
    fields |= fields.pop("delivery")
    fields |= fields.pop("retry", {})
    fields |= {f"batch_{name}": value for name, value in fields.pop("batch", {}).items()}
    rows = [
        {"field": name, "value": remote.visible(value) if isinstance(value, str) else value}
        for name, value in fields.items()
    ]
    print_table(rows, ("field", "value"))
    remote.print_warnings(subscription)


@command.command()
@_id_argument
@_settings
def update(
    subscription_id: str,
    types: tuple[str, ...],
    name: str | None,
    filter: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Change the settings that are given. An empty --name or --filter removes it."""
    given = {"types": types or None, "name": name, "filter": filter, "delivery": _delivery(**options) or None}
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
