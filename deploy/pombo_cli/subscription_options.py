"""The options of `pombo subscription create` and `update`, and the `delivery` that they stand for."""

import math
from collections.abc import Callable
from typing import Any

import click

from pombo_cli import broker_options, remote
from pombo_cli.output import json_option

_SETTINGS = (
    remote.types_option,
    click.option("--url", help="Where webhooks go; or RabbitMQ's amqp(s):// URL, with user and password."),
    click.option("--name", help="For people and dashboards."),
    click.option("--filter", help="A CEL expression, such as 'event.data.amount >= 100'."),
    click.option("--max-attempts", type=int, help="Before a delivery is a dead letter."),
    click.option("--initial-seconds", type=float, help="The first wait before a retry."),
    click.option("--max-seconds", type=float, help="The longest wait before a retry."),
    click.option("--timeout-seconds", type=float, help="For the whole of a pushed attempt."),
    click.option("--max-in-flight", type=int, help="Requests under way at once."),
    click.option("--rate-per-second", type=float, help="Requests started, or messages sent to a broker."),
    click.option(
        "--breaker/--no-breaker",
        default=None,
        help="Hold events while the receiver is down, and make no dead letters of them. Recommended.",
    ),
    click.option(
        "--breaker-pause-after-seconds",
        type=float,
        help="Pause after failing this long. It implies --breaker.",
    ),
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
    *broker_options.OPTIONS,
    json_option,
)


def settings(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SETTINGS):
        function = option(function)
    return function


def _nest(delivery: dict[str, Any], part: str, off: object) -> None:
    """Make one field of the flag `--PART/--no-PART` and the options `--PART-*`."""
    names = [name for name in delivery if name.startswith(f"{part}_")]
    fields = {name.removeprefix(f"{part}_"): delivery.pop(name) for name in names}
    if delivery.get(part) is False:
        if fields:
            raise click.UsageError(f"--no-{part} goes with no --{part}-* option")
        delivery[part] = off
    elif fields or part in delivery:
        delivery[part] = fields


def delivery_of(headers: tuple[str, ...], **options: Any) -> dict[str, Any]:
    delivery = {name: value for name, value in options.items() if value is not None}
    if any(isinstance(value, float) and not math.isfinite(value) for value in delivery.values()):
        raise click.UsageError("a number must be finite")
    retry_fields = ("max_attempts", "initial_seconds", "max_seconds")
    if retry := {name: delivery.pop(name) for name in retry_fields if name in delivery}:
        delivery["retry"] = retry
    broker_options.ask_for_secrets(delivery)
    _nest(delivery, "sasl", off=None)
    _nest(delivery, "batch", off=None)
    _nest(delivery, "breaker", off=False)  # null would give a customer's webhook its default breaker
    for name, colon, value in (header.partition(":") for header in headers):
        if not colon:
            raise click.UsageError("write a --header as 'Name: value'")
        delivery.setdefault("headers", {})[name.strip()] = value.strip()
    return delivery
