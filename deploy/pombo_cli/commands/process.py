import click
import uvloop

from pombo.runtime.ports import Address
from pombo_cli import startup
from pombo_cli.port_options import port_options
from pombo_processors.main import STAGES, process


@click.command("process")
@click.argument("stages", nargs=-1, type=click.Choice(list(STAGES)))
@port_options()
def command(stages: tuple[str, ...], host: str, port: int | None, metrics_port: int | None) -> None:
    """Run the given stages, or all of them. Any number of processors may run."""
    loaded = startup.configure()
    chosen = [stage for stage in STAGES if stage in stages or not stages]
    uvloop.run(process(loaded, chosen, Address(host, port, metrics_port)))
