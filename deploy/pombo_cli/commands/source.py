import json
import sys
from datetime import datetime
from typing import TYPE_CHECKING, Any, BinaryIO

import click
import msgspec

from pombo_cli import remote
from pombo_cli.output import (
    json_option,
    print_answer,
    print_fields,
    print_json,
    print_table,
    time_text,
    visible,
)

if TYPE_CHECKING:
    from pombo.client import Source

_KINDS = ("stripe", "github", "shopify", "slack", "standard", "mercadopago", "hmac", "kafka")
_MAX_SECRET_BYTES = 8192  # above any that the API takes
_MENDED_BY_SECRET = "If the sender's secret is the right one: pombo source update {} --secret -"

_name_argument = click.argument("name")


def _verifier(context: click.Context, option: click.Parameter, text: str | None) -> object:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"this is not JSON: {error}") from None


def _field_options(function: Any) -> Any:
    options = (
        click.option("--secret", help="What the sender signs with; - reads standard input."),
        click.option("--secret-file", type=click.File("rb"), help="A file that holds the secret."),
        click.option("--type-prefix", help="Starts each event's type. [default: the kind; none for kafka]"),
        click.option("--customer", help="Makes each event this customer's."),
        click.option(
            "--verifier", metavar="JSON", callback=_verifier, help="For hmac: how the sender signs."
        ),
        json_option,
    )
    for option in reversed(options):
        function = option(function)
    return function


def _secret(given: str | None, file: BinaryIO | None) -> str | None:
    """Without the line break that `echo` and editors add, which would make every signature wrong."""
    if given is not None and file:
        raise click.UsageError("give either --secret or --secret-file")
    if given == "-":
        if sys.stdin.isatty():
            return str(click.prompt("Secret", hide_input=True, err=True))
        file = sys.stdin.buffer
    if file is None:
        return given and given.rstrip("\r\n")  # `$(cat FILE)` leaves the CR of a CRLF
    try:
        return file.read(_MAX_SECRET_BYTES).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise click.UsageError("the secret must be text in UTF-8") from None


def _explain_refusal(source: "Source") -> None:
    if not (last := source.last_refusal):
        return
    what = (
        "a request"
        if last.offset is None
        else f"the record at partition {last.partition}, offset {last.offset},"
    )
    text = f"{source.name} last refused {what} at {time_text(last.at)}: {last.cause}: {last.message}"
    click.echo(visible(text), err=True)
    if last.cause == "wrong_secret" and (source.last_accepted_at or last.at) <= last.at:
        click.echo(_MENDED_BY_SECRET.format(source.name), err=True)


def _warn(source: "Source") -> None:
    for warning in source.warnings:
        remote.warn(f"{warning.code}: {warning.message}")


def _show(source: "Source", as_json: bool) -> None:
    fields = msgspec.to_builtins(source, builtin_types=None if as_json else [datetime])
    if as_json:
        print_json(fields)
    else:
        fields.pop("warnings", None)
        fields["last_refusal"] = source.last_refusal and source.last_refusal.cause
        print_fields(fields, nested=("verifier",))
    _warn(source)


@click.group("source")
def command() -> None:
    """Take events from other services' webhooks, or from Kafka."""


@command.command()
@click.option("--name", required=True, help="Of a-z, 0-9 and -.")
@click.option("--kind", required=True, type=click.Choice(_KINDS, case_sensitive=False))
@_field_options
def create(secret: str | None, secret_file: BinaryIO | None, as_json: bool, **fields: Any) -> None:
    """Create a source, and print the URL to give its sender, or for kafka the topic.

    \b
      pombo source create --name billing --kind stripe --secret-file stripe.secret
      pombo source create --name orders --kind kafka
    """
    secret = _secret(secret, secret_file)
    with remote.connect() as client:
        source = client.create_source(secret=secret, **fields)
    print_answer(msgspec.to_builtins(source), str(source.url or source.topic), as_json)
    _warn(source)


@command.command("list")
@json_option
def list_all(as_json: bool) -> None:
    """List the sources, and say under the table why each last refused something."""
    with remote.connect() as client:
        sources = client.list_sources()
    if as_json:
        print_json({"sources": msgspec.to_builtins(sources)})
        return
    rows = [msgspec.structs.asdict(each) | {"address": each.url or each.topic} for each in sources]
    print_table(rows, ("name", "kind", "accepted", "duplicate", "refused", "address"))
    for source in sources:
        _explain_refusal(source)


@command.command()
@_name_argument
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a source, its counts, and why it last refused something."""
    with remote.connect() as client:
        source = client.get_source(name)
    _show(source, as_json)
    if not as_json:
        _explain_refusal(source)


@command.command()
@_name_argument
@click.option("--overlap-seconds", type=int, help="How long the old secret stays valid. [default: 86400]")
@_field_options
def update(name: str, secret: str | None, secret_file: BinaryIO | None, as_json: bool, **fields: Any) -> None:
    """Change what is given. An empty --customer removes it, and an empty --type-prefix resets it."""
    patch = {field: None if value == "" else value for field, value in fields.items() if value is not None}
    if (secret := _secret(secret, secret_file)) is not None:
        patch["secret"] = secret
    if not patch:
        raise click.UsageError("give at least one thing to change")
    with remote.connect() as client:
        _show(client.update_source(name, patch), as_json)


@command.command()
@_name_argument
@json_option
def delete(name: str, as_json: bool) -> None:
    """Delete a source. Its events stay; its URL or its topic does not."""
    with remote.connect() as client:
        client.delete_source(name)
    print_answer({"name": name, "deleted": True}, f"Deleted {name}.", as_json)
