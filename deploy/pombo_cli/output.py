"""What the commands print: columns for people, or JSON."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def visible(text: str) -> str:
    """Users' text, with nothing left that a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def time_text(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def print_answer(value: object, sentence: str, as_json: bool) -> None:
    click.echo(json.dumps(value) if as_json else sentence)


def print_fields(fields: Mapping[str, Any], nested: Sequence[str] = ()) -> None:
    """A row for each field, and for each member of those that are named in `nested`."""
    rows = []
    for name, value in fields.items():
        if name in nested and value:
            rows += [{"field": f"{name}_{member}", "value": each} for member, each in value.items()]
        else:
            rows.append({"field": name, "value": value})
    print_table(rows, ("field", "value"))


def print_table(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> None:
    lines = [
        [name.upper() for name in columns],
        *([visible(_cell(row[name])) for name in columns] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return time_text(value)
    if isinstance(value, list | tuple):
        return ",".join(value) or "-"
    return "-" if value is None else str(value)
