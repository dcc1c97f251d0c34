import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import TYPE_CHECKING, Any

import click

from pombo.errors import PomboError
from pombo.model.traces import parse_traceparent
from pombo_cli import remote
from pombo_cli.output import json_option, print_json, visible

if TYPE_CHECKING:
    from pombo import Client
    from pombo_cli.event_file import Entry

_RETRIES = 6
_BATCH = 100


@click.command("publish")
@click.argument("type", required=False)
@click.argument("data", required=False)
@click.option("--file", "-f", type=click.File("rb"), help="One event as JSON a line; - is standard input.")
@click.option("--idempotency-key", help="A repeat of it publishes nothing.")
@click.option("--ordering-key", help="Ordered subscriptions get one key's events in order.")
@click.option("--customer", help="Your id for the customer whose subscriptions may also get it.")
@click.option("--seat", help="The uid of the person that it is about.")
@click.option("--deliver-at", type=remote.FUTURE, help="RFC 3339, or a delay such as 15m.")
@click.option("--tier", type=click.Choice(["basic", "reliable", "advanced"]), help="advanced takes 32 KiB.")
@click.option("--traceparent", help="A W3C Trace Context header, which travels beside the events.")
@click.option(
    "--no-keys", is_flag=True, help="Add no idempotency keys, and so retry only what was never sent."
)
@json_option
def command(
    type: str | None,
    data: str | None,
    file: BufferedIOBase | None,
    traceparent: str | None,
    no_keys: bool,
    as_json: bool,
    **fields: Any,
) -> None:
    """Publish one event, whose DATA is JSON and null by default, or a file of them.

    \b
      pombo publish order.paid '{"order": 7}'
      pombo publish --file events.jsonl

    A line is an object such as {"type": "order.paid", "data": {"order": 7}}. A bad one is reported by number,
    the rest go on, and the exit code is 1.
    """
    fields = {name: value for name, value in fields.items() if value is not None}
    if (file is None) == (type is None):
        raise click.UsageError("give either TYPE and DATA, or --file")
    if file and fields:
        raise click.UsageError(f"with --file, put {next(iter(fields))} in each line")
    if traceparent and not parse_traceparent(traceparent.strip()):
        remote.warn(
            "--traceparent is ignored: it must be 00-TRACE-SPAN-FLAGS, with 32, 16 and 2 lower-case hex digits"
        )
    with remote.connect(_RETRIES if file else 3, idempotency_keys=not no_keys) as client:
        if file:
            _publish_file(client, file, traceparent, as_json)
            return
        event = {"type": type, "data": None if data is None else os.fsencode(data), **fields}
        receipt = client.publish_many([event], traceparent=traceparent)
    if receipt.rejected:
        raise PomboError(receipt.rejected[0].code, receipt.rejected[0].message)
    [accepted] = receipt.accepted
    warnings = [{"code": each.code, "message": each.message} for each in accepted.warnings]
    for warning in accepted.warnings:
        remote.warn(f"{warning.code}: {warning.message}")
    if as_json:
        answer = {"event_id": accepted.event_id, "duplicate": accepted.duplicate}
        print_json(answer | {"warnings": warnings} if warnings else answer)
        return
    if accepted.duplicate:
        click.echo("This key was used before, so nothing new was published.", err=True)
    click.echo(accepted.event_id)


@contextlib.contextmanager
def _progress(file: BufferedIOBase) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes the bytes just done. Only a terminal gets a bar."""
    if not sys.stderr.isatty():
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    status = os.fstat(file.fileno())
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Publishing", total=status.st_size if stat.S_ISREG(status.st_mode) else None)
        yield lambda size: bar.advance(task, size)


def _publish_batch(
    client: "Client", entries: list["Entry"], traceparent: str | None, summary: dict[str, Any]
) -> None:
    good = [(line, event) for line, event in entries if not isinstance(event, PomboError)]
    bad = [(line, error.code, error.message) for line, error in entries if isinstance(error, PomboError)]
    receipt = client.publish_many([event for _, event in good], traceparent=traceparent)
    bad += [(good[each.index][0], each.code, each.message) for each in receipt.rejected]
    summary["accepted"] += len(receipt.accepted)
    summary["duplicates"] += sum(each.duplicate for each in receipt.accepted)
    for line, code, message in sorted(bad):
        summary["rejected"].append({"line": line, "code": code, "message": message})
        # The bar replaces `sys.stderr`, to keep itself below what is printed.
        print(f"line {line}: {code}: {visible(message)}", file=sys.stderr)
    for each in receipt.accepted:
        for warning in each.warnings:
            line = good[each.index][0]
            summary.setdefault("warnings", []).append(
                {"line": line, "code": warning.code, "message": warning.message}
            )
            print(f"Warning: line {line}: {warning.code}: {visible(warning.message)}", file=sys.stderr)


def _publish_file(client: "Client", file: BufferedIOBase, traceparent: str | None, as_json: bool) -> None:
    from pombo_cli import event_file

    summary: dict[str, Any] = {"accepted": 0, "duplicates": 0, "rejected": []}
    try:
        with _progress(file) as advance:
            for entries, size in event_file.read(file):
                for start in range(0, len(entries), _BATCH):
                    summary["stopped_at_line"] = entries[start].line
                    _publish_batch(client, entries[start : start + _BATCH], traceparent, summary)
                    del summary["stopped_at_line"]
                advance(size)
    finally:
        if line := summary.get("stopped_at_line"):
            click.echo(f"Stopped at line {line}: it and the lines after it may not be published.", err=True)
        if as_json:
            print_json(summary)
        else:
            accepted, duplicates, rejected = (
                summary["accepted"],
                summary["duplicates"],
                len(summary["rejected"]),
            )
            warned = f", {len(summary['warnings'])} with a warning" if "warnings" in summary else ""
            click.echo(f"{accepted} accepted ({duplicates} as duplicates{warned}), {rejected} rejected")
    if summary["rejected"]:
        sys.exit(1)
