import click
import uvloop

from pombo.runtime.ports import Address
from pombo_api.gateway import serve_gateway
from pombo_cli import startup
from pombo_cli.port_options import port_options


@click.command("gateway")
@port_options(3002)
def command(host: str, port: int, metrics_port: int | None) -> None:
    """Run the gateway for providers' webhooks. Any number may run."""
    loaded = startup.configure()
    uvloop.run(serve_gateway(loaded, Address(host, port, metrics_port)))
