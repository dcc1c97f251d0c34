import asyncio
import logging
from collections import Counter

import click

from pombo.doctor.checks import examine
from pombo_cli import output, variables

_COLOURS = {"ok": "green", "warning": "yellow", "error": "red", "skipped": None}


@click.command("doctor")
@output.json_option
def command(as_json: bool) -> None:
    """Check the settings, Postgres, Kafka and the clocks, and say what to change.

    Run it where a role runs, with that role's variables. It changes nothing, and exits with 1 if it finds an error.
    """
    logging.getLogger().addHandler(
        logging.NullHandler()
    )  # the drivers' own messages are not vetted for secrets
    report = asyncio.run(examine(variables.drop_unknown()))
    if as_json:
        output.print_json(
            {"ok": not report.failed(), "findings": [each._asdict() for each in report.findings]}
        )
    else:
        for check, status, message in report.findings:
            click.echo(
                f"{click.style(status.ljust(7), _COLOURS[status])}  {check:14}  {output.visible(message)}"
            )
        counts = Counter(each.status for each in report.findings)
        click.echo(
            f"\nErrors: {counts['error']}. Warnings: {counts['warning']}. Skipped: {counts['skipped']}."
        )
    if report.failed():
        raise SystemExit(1)
