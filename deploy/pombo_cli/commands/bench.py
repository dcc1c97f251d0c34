import dataclasses
import os
import signal
from typing import TYPE_CHECKING, Any

import click

from pombo.errors import PomboError
from pombo_cli import remote
from pombo_cli.bench.load import MIN_SIZE, Load
from pombo_cli.output import json_option, print_json, print_table

if TYPE_CHECKING:
    from pombo_cli.bench.tally import Result

_COLUMNS = ("step", "events", "per_second", "p50_ms", "p90_ms", "p99_ms", "max_ms")


@click.command("bench", context_settings={"show_default": True})
@click.option(
    "--mode",
    type=click.Choice(["accept", "pull", "webhook"]),
    default=Load.mode,
    help="Only publish; also pull and acknowledge; or also receive webhooks, on loopback.",
)
@click.option("--count", "-n", type=click.IntRange(1, 10**8), default=Load.count, help="Events to publish.")
@click.option("--batch", type=click.IntRange(1, 100), default=Load.batch, help="Events a call.")
@click.option(
    "--connections", type=click.IntRange(1, 512), default=Load.connections, help="Calls under way at once."
)
@click.option(
    "--size", type=click.IntRange(MIN_SIZE, 16_384), default=Load.size, help="Bytes of data an event."
)
@click.option(
    "--rate", type=click.IntRange(0), default=0, help="Events a second, on a fixed schedule; 0 is flat out."
)
@click.option("--keys", is_flag=True, help="Give every event an idempotency key.")
@click.option(
    "--fanout", type=click.IntRange(1, 1000), default=Load.fanout, help="Subscriptions that get each event."
)
@click.option(
    "--pullers", type=click.IntRange(1, 64), default=Load.pullers, help="Connections that pull from each."
)
@click.option(
    "--webhook-batch",
    type=click.IntRange(2, 1000),
    help="Have webhooks sent in batches of up to this many events.",
)
@click.option(
    "--patience-seconds",
    type=click.IntRange(1),
    default=Load.patience_seconds,
    help="How long nothing may arrive before the rest count as missing.",
)
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Load a running Pombo through its API, and report rates, latency, and missing and repeated events.

    The events, of the type bench.event, are real: they are stored, and reach any subscription that matches. So use
    a workspace of its own, and a key without a rate limit. The exit code is 1 if an event is missing.
    """
    import uvloop

    from pombo_cli.bench import generator, target

    load = Load(**options)
    if load.mode == "accept" and load.fanout > 1:
        raise click.UsageError("--fanout needs --mode pull or --mode webhook")
    if load.webhook_batch and load.mode != "webhook":
        raise click.UsageError("--webhook-batch needs --mode webhook")
    # The event loop takes SIGINT as a request to cancel the run, which then deletes its subscriptions.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    with remote.connect():
        pombo = target.Pombo(
            *(os.environ[f"POMBO_{name}"].strip() for name in ("URL", "WORKSPACE", "API_KEY"))
        )
        try:
            result = uvloop.run(generator.run(pombo, load))
        except PomboError as error:
            if error.code == "url_not_https":
                error.message = "Pombo may not reach loopback: start it with `pombo up --allow-local`"
            raise
        except OSError as error:
            raise click.ClickException(f"cannot open the connections: {error}") from None
    if as_json:
        print_json({"load": dataclasses.asdict(load), **dataclasses.asdict(result)})
    else:
        _print(result)
    if result.missing:
        raise click.ClickException(
            f"{result.missing} missing after {load.patience_seconds} s without progress"
        )


def _print(result: "Result") -> None:
    steps = [
        ("accepted", result.accepted, result.accepted_per_second, result.accept_latency_ms),
        ("delivered", result.delivered, result.delivered_per_second, result.delivery_latency_ms),
    ]
    rows = [
        dict.fromkeys(_COLUMNS)
        | {"step": step, "events": f"{count:,}", "per_second": f"{rate:,.0f}"}
        | {f"{name}_ms": f"{value:.1f}" for name, value in (latency or {}).items()}
        for step, count, rate, latency in steps
        if count is not None
    ]
    print_table(rows, _COLUMNS)
    click.echo(
        f"\n{result.missing} missing, {result.repeated} repeated. "
        f"The generator used {result.generator_cpu_seconds} s of CPU."
    )
