import click
import uvloop

from pombo_api.gateway import serve_gateway
from pombo_cli import startup
from pombo_cli.embedded import ports


@click.command("gateway", context_settings={"show_default": True})
@click.option("--host", default=ports.HOST, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), default=3002, help="The port to listen on.")
def command(host: str, port: int) -> None:
    """Run the gateway for providers' webhooks. Any number may run."""
    loaded = startup.configure()
    uvloop.run(serve_gateway(loaded, host, port))
