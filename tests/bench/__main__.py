"""`python -m tests.bench`."""

import contextlib
import os
import platform
import tempfile
from functools import partial
from pathlib import Path

import click
import uvloop

from pombo.errors import PomboError, SetupError
from pombo_cli.bench.target import Pombo
from pombo_cli.output import json_option, print_json, print_table
from tests.bench import (
    brokers,
    catalog,
    costs,
    customers,
    erasure,
    growth,
    isolation,
    jetstream,
    kafka,
    kafka_in,
    outages,
    outpost,
    peers,
    publisher,
    relay,
    rig,
    search,
    sources,
)
from tests.support.up import Up

_MODULES = (
    isolation,
    costs,
    outages,
    search,
    customers,
    sources,
    kafka_in,
    relay,
    publisher,
    brokers,
    catalog,
    erasure,
)
_SCENARIOS = {
    each.__name__: each for each in (growth.keys, *(each for module in _MODULES for each in module.SCENARIOS))
}


@contextlib.asynccontextmanager
async def _targets(needed, outpost_url, outpost_key, synced):
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pombo-bench-")))
        variables = (await stack.enter_async_context(Up(folder, "--allow-local"))).variables
        targets = {
            "pombo": Pombo(variables["POMBO_URL"], variables["POMBO_WORKSPACE"], variables["POMBO_API_KEY"]),
            "kafka": partial(kafka.target, variables["POMBO_KAFKA"]),
        }
        if "jetstream" in needed:
            targets["jetstream"] = await stack.enter_async_context(jetstream.server(folder))
        if "jetstream-synced" in needed and synced:
            targets["jetstream-synced"] = await stack.enter_async_context(jetstream.server(folder, synced))
        if outpost_url:
            targets["outpost"] = partial(outpost.target, outpost_url, outpost_key)
        yield targets


def _note(name, side, run):
    rate = run["delivered_per_second"] or run["accepted_per_second"]
    click.echo(
        f"{name}: {side} {rate:,.0f}/s, {run['missing']} missing, {run['repeated']} repeated", err=True
    )


async def _measure(names, rounds, scale, **peer_options):
    needed = {peer for name in names for peer in peers.WORKS[name].peers}
    async with _targets(needed, **peer_options) as targets:
        return {
            name: await peers.compare(peers.WORKS[name], targets, rounds, scale, partial(_note, name))
            for name in names
        }


@click.command(context_settings={"show_default": True})
@click.option(
    "--work", "names", type=click.Choice(peers.WORKS), multiple=True, help="Only this. Repeat for each."
)
@click.option("--scenario", "scenarios", type=click.Choice(_SCENARIOS), multiple=True, help="Likewise.")
@click.option(
    "--synced", is_flag=True, help="Also JetStream with `sync_interval: always`: needs nats-server 2.10."
)
@click.option("--rounds", type=click.IntRange(1), default=3, help="Paired runs of each work.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies every count.")
@click.option(
    "--outpost-url", envvar="OUTPOST_URL", help="An Outpost on this machine, such as http://127.0.0.1:3333."
)
@click.option("--outpost-key", envvar="OUTPOST_API_KEY", help="Its API key.")
@json_option
def main(names, scenarios, as_json, **options):
    """Measure `pombo up` beside its peers, with 256-byte events. Then run each scenario on a Pombo of its own: keys, a
    quiet workspace beside heavy ones, what size, age and waiting cost, outages, searches, customers, each way in, and
    types. A scenario prints one line of JSON.
    """
    if bool(options["outpost_url"]) != bool(options["outpost_key"]):
        raise click.UsageError("give both --outpost-url and --outpost-key")
    if names or not scenarios:
        _compare(names or tuple(peers.WORKS), as_json, options)
    if scenarios or not names:
        rig.run([_SCENARIOS[name] for name in scenarios or _SCENARIOS])


def _compare(names, as_json, options):
    try:
        runs = uvloop.run(_measure(names, **options))
    except (SetupError, PomboError) as error:
        raise click.ClickException(str(error)) from None
    rows = [row for name in runs for row in peers.summarize(peers.WORKS[name], runs[name])]
    if as_json:
        machine = {
            "cores": os.cpu_count(),
            "platform": platform.platform(),
            "python": platform.python_version(),
        }
        print_json({"machine": machine, "summary": rows, "runs": runs})
    else:
        shown = [
            row | {side: row[side] and f"{row[side]:,.1f}" for side in ("pombo", "theirs")} for row in rows
        ]
        print_table(shown, list(rows[0]))
    if missing := sum(run["missing"] for work in runs.values() for side in work.values() for run in side):
        raise click.ClickException(f"{missing} events went missing")


if __name__ == "__main__":
    main(prog_name="python -m tests.bench")
