import asyncio
from pathlib import Path
from typing import Any

import click

from pombo import settings
from pombo.errors import SetupError
from pombo_cli import data_dir
from pombo_cli.supervisor import Options, Supervisor

_PORT = click.IntRange(1, 65535)


@click.command("up", context_settings={"show_default": True})
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    default=data_dir.DEFAULT,
    envvar=data_dir.VARIABLE,
    help="Where data, secrets and the `env` file are kept.",
)
@click.option("--port", type=_PORT, default=8080, help="The API's port.")
@click.option("--gateway-port", type=_PORT, default=3002, help="The gateway's port.")
@click.option("--kafka-port", type=_PORT, default=9092, help="Kafka's port.")
@click.option(
    "--allow-local",
    is_flag=True,
    help="Let webhooks, also customers', reach this machine, over HTTP and on any port.",
)
@click.option("--demo", is_flag=True, help="Also run sample traffic. Implies --allow-local.")
def command(**options: Any) -> None:
    """Run everything in the foreground, on loopback.

    Starts its own Kafka and Postgres, unless POMBO_KAFKA or POMBO_DATABASE_URL names one.
    """
    given = settings.load()
    if given.kafka:
        given.require_kafka()
    if given.database_url:
        given.require_database_url()
    try:
        asyncio.run(Supervisor(Options(**options)).run())
    except OSError as error:
        raise SetupError(f"cannot use {error.filename or options['data_dir']}: {error.strerror}") from None
