import json
import os
from typing import Any, BinaryIO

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

_MAX_SCHEMA_FILE_BYTES = 512 * 1024  # the most that a declaration's body may have
_DECLARED = ("description", "schema", "examples", "deprecated", "validation")
_SHOWN = (
    "type",
    "declared",
    "version",
    "description",
    "deprecated",
    "validation",
    "updated_at",
    "violations",
)

_type_argument = click.argument("name", metavar="TYPE")


def _read_schema(file: BinaryIO) -> bytes:
    text = file.read(_MAX_SCHEMA_FILE_BYTES + 1)
    if len(text) > _MAX_SCHEMA_FILE_BYTES:
        raise click.UsageError(f"the schema's file has over {_MAX_SCHEMA_FILE_BYTES} bytes")
    return text


def _print_block(title: str, value: object) -> None:
    click.echo(f"\n{title}")
    for line in json.dumps(value, indent=2, ensure_ascii=False, default=str).split("\n"):
        click.echo(visible(line))


@click.group("type")
def command() -> None:
    """Declare, list and export types of event."""


@command.command()
@_type_argument
@click.option("--description", help="Text for readers.")
@click.option(
    "--schema", type=click.File("rb"), help="A file with the JSON Schema of data; - is standard input."
)
@click.option(
    "--example", "examples", multiple=True, metavar="JSON", help="A value of data. Repeat for each."
)
@click.option(
    "--validation",
    type=click.Choice(["off", "warn", "enforce"]),
    help="What to do with an event that does not fit. [default: warn]",
)
@click.option("--deprecated/--no-deprecated", default=None, help="A mark for readers.")
@click.option("--keep", is_flag=True, help="Keep what the present declaration has for the options not given.")
@click.option("--force", is_flag=True, help="Allow a schema that could break the type's readers.")
@json_option
def put(
    name: str, schema: BinaryIO | None, examples: tuple[str, ...], keep: bool, as_json: bool, **options: Any
) -> None:
    """Declare a type, or replace its whole declaration.

    \b
      pombo type put order.paid --schema order.paid.json --example '{"order": 7}'
      pombo type put order.paid --keep --validation enforce
    """
    options |= {
        "schema": schema and _read_schema(schema),
        "examples": list(map(os.fsencode, examples)) or None,
    }
    fields = {field: value for field, value in options.items() if value is not None}
    with remote.connect() as client:
        if keep and (present := client.get_type(name)).declared:
            fields = {field: getattr(present, field) for field in _DECLARED} | fields
        declared = client.put_type(name, **fields)
    rule = "no schema" if declared.schema is None else f"validation {declared.validation}"
    print_answer(
        msgspec.to_builtins(declared), f"{name} is at version {declared.version}, with {rule}.", as_json
    )


@command.command("list")
@click.option("--declared/--undeclared", default=None, help="Only those, or only the ones merely published.")
@remote.max_option
@json_option
def list_all(declared: bool | None, limit: int, as_json: bool) -> None:
    """List the types that are declared or have been published."""
    with remote.connect() as client, remote.first(client.types(declared=declared), limit) as found:
        if as_json:
            print_json({"types": msgspec.to_builtins(found)})
        else:
            columns = ("type", "declared", "version", "validation", "deprecated", "violations")
            print_table(list(map(msgspec.structs.asdict, found)), columns)


@command.command()
@_type_argument
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a type, its schema and its examples. With --json, also its earlier schemas."""
    with remote.connect() as client:
        found = client.get_type(name)
    if as_json:
        print_json(msgspec.to_builtins(found))
        return
    fields = {field: getattr(found, field) for field in _SHOWN}
    if last := found.last_violation:
        fields["last_violation"] = f"{time_text(last.at)} {last.event_id}: {last.message}"
    print_fields(fields)
    if found.schema is not None:
        _print_block("SCHEMA", found.schema)
    if found.examples:
        _print_block("EXAMPLES", found.examples)


@command.command()
@_type_argument
@json_option
def delete(name: str, as_json: bool) -> None:
    """Delete a type's declaration and versions. Its events stay."""
    with remote.connect() as client:
        client.delete_type(name)
    print_answer({"type": name, "deleted": True}, f"Deleted the declaration of {name}.", as_json)


@command.command()
@click.option("--format", type=click.Choice(["openapi", "asyncapi"]), default="openapi", show_default=True)
@json_option
def export(format: Any, as_json: bool) -> None:
    """Print the declared types as an OpenAPI 3.1 or AsyncAPI 3 document: indented, or with --json on one line."""
    with remote.connect() as client:
        document = msgspec.to_builtins(client.export_catalog(format))
    click.echo(json.dumps(document, indent=None if as_json else 2))
