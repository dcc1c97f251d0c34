"""Subscriptions as people read them: a table, and under it a sentence for each one that is in trouble."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import print_fields, print_table, time_text, visible

if TYPE_CHECKING:
    from pombo.client import Subscription

_COLUMNS = ("subscription_id", "name", "types", "mode", "state", "depth", "url")
_ADDRESS_FIELDS = ("url", "queue_url", "topic")
_BREAKERS_REASONS = {"gone": "its receiver answered 410 Gone", "failing": "it failed for too long"}


def _is_failing(subscription: "Subscription") -> bool:
    return subscription.health is not None and subscription.health.state == "failing"


def _state(subscription: "Subscription") -> str:
    if subscription.paused_reason in _BREAKERS_REASONS:
        return f"paused:{subscription.paused_reason}"
    if subscription.paused:
        return "paused"
    return "failing" if _is_failing(subscription) else "rewinding" if subscription.rewinding else "active"


def _address(subscription: "Subscription") -> str | None:
    return subscription.topic or next(filter(None, map(subscription.delivery.get, _ADDRESS_FIELDS)), None)


def _trouble(subscription: "Subscription") -> str | None:
    id, health = subscription.subscription_id, subscription.health
    if cause := _BREAKERS_REASONS.get(subscription.paused_reason or ""):
        return f"{id} was paused because {cause}. Its events wait for `pombo subscription resume {id}`."
    if health is None or subscription.paused or not _is_failing(subscription):
        return None
    since = f" since {time_text(health.since)}" if health.since else ""
    text = f"{id} has been failing{since}, last with {health.last_error}."
    if health.next_attempt_at:
        text += f" Its next attempt is at {time_text(health.next_attempt_at)}."
    return text


def _print_notes(subscriptions: Sequence["Subscription"]) -> None:
    for subscription in subscriptions:
        if trouble := _trouble(subscription):
            click.echo(visible(trouble), err=True)
        remote.print_warnings(subscription)


def print_rows(subscriptions: Sequence["Subscription"]) -> None:
    rows = [
        {**each.delivery, **msgspec.to_builtins(each), "state": _state(each), "url": _address(each)}
        for each in subscriptions
    ]
    print_table(rows, _COLUMNS)
    _print_notes(subscriptions)


def print_details(subscription: "Subscription") -> None:
    fields = msgspec.to_builtins(subscription)
    fields.pop("warnings", None)
    fields |= fields.pop("delivery")
    fields |= fields.pop("retry", {})
    if topic := subscription.topic or fields.pop("topic", None):
        fields["topic"] = topic
    if fields.get("ca_certificate"):
        fields["ca_certificate"] = "set"
    print_fields(fields, nested=("batch", "breaker", "sasl", "health"))
    _print_notes([subscription])
