"""`python -m tests.faults`: progress and figures go to stderr, and the figures as one line of JSON to stdout."""

import asyncio
import gc
import json
import logging
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import uvloop

from pombo_cli.embedded import programs
from tests.faults import machine, schedule
from tests.faults.cluster import Cluster
from tests.faults.run import Plan, run

_SHOWN_VIOLATIONS = 20
_MODEL_TEST = Path(__file__).parents[1] / "queue/test_ledger_model.py"


async def _run_in(folder, is_quick, *options):
    async with Cluster(folder, is_quick=is_quick) as cluster:
        return await run(cluster, *options)


def _model_agrees(report):
    """On histories that the test suite does not play."""
    seed = secrets.randbelow(10**9)
    report(f"playing the ledger's model with LEDGER_MODEL_SEED={seed}")
    command = sys.executable, "-m", "pytest", "--quiet", str(_MODEL_TEST)
    env = os.environ | {"LEDGER_MODEL_SEED": str(seed)}
    return subprocess.run(command, env=env, stdout=sys.stderr).returncode == 0


async def _download():
    """A namespace has no way out."""
    await asyncio.gather(programs.java(), programs.kafka_jars(), programs.postgres())


def _choose(only, report):
    names = only or tuple(schedule.KINDS)
    left_out = [name for name in names if name not in schedule.possible()]
    for need in sorted({schedule.KINDS[name].needs for name in left_out}):
        which = ", ".join(name for name in left_out if schedule.KINDS[name].needs == need)
        if only:
            raise click.UsageError(f"{which}: this needs {need}")
        report(f"without {need}, these faults are left out: {which}")
    return tuple(name for name in names if name not in left_out)


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Decides the faults' order and victims, and the events.")
@click.option("--events", default=130_000, type=click.IntRange(1000), help="Publish at least this many.")
@click.option("--rate", default=400, type=click.IntRange(0), help="Offer this many more events a second.")
@click.option("--faults", type=click.IntRange(0), help="Inject this many.  [default: one of each kind]")
@click.option(
    "--overlap", default=0.0, type=click.FloatRange(0, 1), help="The chance that one more fault joins."
)
@click.option("--only", multiple=True, type=click.Choice(list(schedule.KINDS)), help="Inject only these.")
@click.option("--quick", is_flag=True, help="Shorten the sessions of processors and of brokers.")
@click.option("--hurry", is_flag=True, help="Go on once every consumer gets anything, even an old event.")
@click.option("--keep", is_flag=True, help="Keep the logs of a run that passes, too.")
def main(seed, events, rate, faults, overlap, only, quick, hurry, keep):
    """Break a real cluster under load, and check that it kept every promise. Exits with 1 if it did not."""
    uvloop.run(_download())
    machine.enter_namespaces()
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    gc.set_threshold(50_000, 20, 1000)  # a full collection walks the whole history, and stalls every consumer
    report = partial(click.echo, err=True)
    names = _choose(only, report)
    plan = Plan(seed, names, len(names) if faults is None else faults, events, rate, overlap, hurry)
    if not (only or _model_agrees(report)):
        sys.exit(1)
    folder = Path(tempfile.mkdtemp(prefix="pombo-faults-"))
    folder.chmod(0o711)  # Postgres runs as another user
    report(f"logs and data are in {folder}")
    figures, violations = uvloop.run(_run_in(folder, quick, plan, report))
    for name, figure in figures.items():
        report(f"{name:40}{figure}")
    for kind, detail in violations[:_SHOWN_VIOLATIONS]:
        report(f"VIOLATION {kind}: {detail}")
    click.echo(json.dumps(figures))
    if not (violations or keep):
        shutil.rmtree(folder)
    sys.exit(1 if violations else 0)


main()
