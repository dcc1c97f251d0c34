import click
import uvloop

from pombo_api.server import serve_api
from pombo_cli import startup
from pombo_cli.embedded import ports


@click.command("api", context_settings={"show_default": True})
@click.option("--host", default=ports.HOST, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), default=8080, help="The port to listen on.")
def command(host: str, port: int) -> None:
    """Run the API. Any number may run."""
    loaded = startup.configure()
    uvloop.run(serve_api(loaded, host, port))
