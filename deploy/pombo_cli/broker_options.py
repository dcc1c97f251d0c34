"""The options that say where a subscription to Kafka, RabbitMQ or SQS leads."""

from typing import Any, TextIO

import click


def _read(context: click.Context, option: click.Parameter, file: TextIO | None) -> str | None:
    try:
        return file.read() if file else None
    except UnicodeDecodeError:
        raise click.BadParameter("it must hold PEM certificates") from None


OPTIONS = (
    click.option("--topic", help="Kafka: the topic. Without --brokers, it is made on Pombo's cluster."),
    click.option("--brokers", help="Kafka: another cluster, as host:port, joined by commas."),
    click.option("--tls/--no-tls", default=None, help="Kafka: reach --brokers with TLS."),
    click.option(
        "--sasl-mechanism",
        type=click.Choice(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], case_sensitive=False),
        help="Kafka: how to sign in. [default: PLAIN]",
    ),
    click.option("--sasl-username", help="Kafka: the user."),
    click.option("--sasl-password", help="Kafka: the password, or - to be asked for it."),
    click.option("--exchange", help="RabbitMQ: the exchange, of the broker at --url."),
    click.option(
        "--ca-file",
        "ca_certificate",
        type=click.File(encoding="utf-8-sig"),
        callback=_read,
        help="Kafka, RabbitMQ: PEM certificates to trust.",
    ),
    click.option("--queue-url", help="SQS: the queue."),
    click.option("--region", help="SQS: its region."),
    click.option("--access-key-id", help="SQS: the key's id."),
    click.option("--secret-access-key", help="SQS: the key's secret, or - to be asked for it."),
)


def ask_for_secrets(delivery: dict[str, Any]) -> None:
    """So that they need not be in the shell's history, or in the list of processes."""
    for name in ("sasl_password", "secret_access_key"):
        if delivery.get(name) == "-":
            delivery[name] = click.prompt(name.replace("_", " ").capitalize(), hide_input=True, err=True)
