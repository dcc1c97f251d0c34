import click
import uvloop

from pombo.runtime.ports import Address
from pombo_api.server import serve_api
from pombo_cli import startup
from pombo_cli.port_options import port_options


@click.command("api")
@port_options(8080)
def command(host: str, port: int, metrics_port: int | None) -> None:
    """Run the API. Any number may run."""
    loaded = startup.configure()
    uvloop.run(serve_api(loaded, Address(host, port, metrics_port)))
