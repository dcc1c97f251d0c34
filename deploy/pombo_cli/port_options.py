"""The options that say where a role listens."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from pombo_cli.embedded.ports import HOST

F = TypeVar("F", bound=Callable[..., Any])

_PORT = click.IntRange(1, 65535)


def port_options(default_port: int | None = None) -> Callable[[F], F]:
    """Gives a command `host`, `port` and `metrics_port`. A role without a default port serves only its probes."""
    purpose = "The port to listen on." if default_port else "Serve /live, /health and /metrics on this port."
    host = click.option("--host", default=HOST, show_default=True, help="The address to listen on.")
    port = click.option("--port", type=_PORT, default=default_port, show_default=True, help=purpose)
    metrics_port = click.option("--metrics-port", type=_PORT, help="Serve /metrics here, and not on --port.")
    return lambda command: host(port(metrics_port(command)))
