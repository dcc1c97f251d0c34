import click
import uvloop

from pombo_cli import startup
from pombo_cli.embedded import ports
from pombo_processors.main import STAGES, process


@click.command("process")
@click.argument("stages", nargs=-1, type=click.Choice(list(STAGES)))
@click.option("--host", default=ports.HOST, show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), help="Serve /health and /metrics on this port.")
def command(stages: tuple[str, ...], host: str, port: int | None) -> None:
    """Run the given stages, or all of them. Any number of processors may run."""
    loaded = startup.configure()
    uvloop.run(process(loaded, [stage for stage in STAGES if stage in stages or not stages], host, port))
