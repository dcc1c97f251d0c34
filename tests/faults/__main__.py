"""`python -m tests.faults`: progress and figures go to stderr, and the figures as one line of JSON to stdout."""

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

from tests.faults.cluster import Cluster
from tests.faults.run import run
from tests.faults.schedule import FAULTS

_SHOWN_VIOLATIONS = 20
_MODEL_TEST = Path(__file__).parents[1] / "queue/test_ledger_model.py"


async def _run_in(folder, *options):
    async with Cluster(folder) as cluster:
        return await run(cluster, *options)


def _model_agrees(report):
    """On histories that the test suite does not play."""
    seed = secrets.randbelow(10**9)
    report(f"playing the ledger's model with LEDGER_MODEL_SEED={seed}")
    command = sys.executable, "-m", "pytest", "--quiet", str(_MODEL_TEST)
    env = os.environ | {"LEDGER_MODEL_SEED": str(seed)}
    return subprocess.run(command, env=env, stdout=sys.stderr).returncode == 0


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Decides the faults' order and victims, and the events.")
@click.option("--events", default=130_000, type=click.IntRange(1000), help="Publish at least this many.")
@click.option("--faults", default=34, type=click.IntRange(0), help="Inject this many.")
@click.option("--only", multiple=True, type=click.Choice(list(FAULTS)), help="Inject only these.")
@click.option("--keep", is_flag=True, help="Keep the logs and data of a run that passes, too.")
def main(seed, events, faults, only, keep):
    """Break a real cluster under load, and check that it kept every promise. Exits with 1 if it did not."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    gc.set_threshold(50_000, 20, 1000)  # a full collection walks the whole history, and stalls every consumer
    report = partial(click.echo, err=True)
    if not (only or _model_agrees(report)):
        sys.exit(1)
    folder = Path(tempfile.mkdtemp(prefix="pombo-faults-"))
    report(f"logs and data are in {folder}")
    figures, violations = uvloop.run(_run_in(folder, seed, events, faults, only or tuple(FAULTS), report))
    for name, figure in figures.items():
        report(f"{name:40}{figure}")
    for kind, detail in violations[:_SHOWN_VIOLATIONS]:
        report(f"VIOLATION {kind}: {detail}")
    click.echo(json.dumps(figures))
    if not (violations or keep):
        shutil.rmtree(folder)
    sys.exit(1 if violations else 0)


main()
