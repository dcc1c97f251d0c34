from typing import Any

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import json_option, print_answer, print_json, print_table, time_text

_customer_argument = click.argument("customer")


@click.group("customer")
def command() -> None:
    """List and delete customers, and give them access."""


@command.command("list")
@click.option("--failing", is_flag=True, help="Only those with a failing subscription.")
@remote.max_option
@json_option
def list_all(failing: bool, limit: int, as_json: bool) -> None:
    """List the customers that have subscriptions."""
    with (
        remote.connect() as client,
        remote.first(client.customers(health="failing" if failing else None), limit) as found,
    ):
        rows = msgspec.to_builtins(found)
        if as_json:
            print_json({"customers": rows})
        else:
            print_table(rows, ("customer", "subscriptions", "depth", "health"))


@command.command()
@_customer_argument
@click.option("--ttl-seconds", type=int, help="How long it works, up to 7 days. [default: 3600]")
@click.option("--read-only", is_flag=True, help="It can look, and change nothing.")
@json_option
def token(customer: str, as_json: bool, **options: Any) -> None:
    """Print a new token for a customer, and a link that opens their portal with it."""
    with remote.connect() as client:
        made = client.create_customer_token(customer, **options)
    # The token stands alone on standard output, for TOKEN=$(pombo customer token ...).
    print_answer(msgspec.to_builtins(made), made.token, as_json)
    if not as_json:
        click.echo(
            f"Until {time_text(made.expires_at)}, it also opens the portal: {made.portal_url}", err=True
        )


@command.command("revoke-tokens")
@_customer_argument
@json_option
def revoke_tokens(customer: str, as_json: bool) -> None:
    """Revoke all of a customer's tokens. They stop working within 5 s."""
    with remote.connect() as client:
        client.revoke_customer_tokens(customer)
    print_answer({"customer": customer, "revoked": True}, f"Revoked the tokens of {customer}.", as_json)


@command.command()
@_customer_argument
@json_option
def delete(customer: str, as_json: bool) -> None:
    """Delete a customer's subscriptions and tokens. Their events stay."""
    with remote.connect() as client:
        client.delete_customer(customer)
    print_answer({"customer": customer, "deleted": True}, f"Deleted {customer}.", as_json)
