"""Loopback ports."""

import os
import random
import socket

from pombo.errors import SetupError

HOST = "127.0.0.1"

# Below the ephemeral range, where an outgoing connection could take a port while its server restarts.
_CHOICES = range(20_000, 32_000)
_handed_out: set[int] = set()


def _bind_error(port: int) -> str | None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        return os.strerror(error.errno or 0)
    return None


def require_free(port: int, option: str) -> None:
    if reason := _bind_error(port):
        raise SetupError(f"cannot listen on {HOST}:{port} ({reason}); choose another with {option}")


def claim(port: int, option: str) -> socket.socket:
    """Keep a free port from another `pombo up` while the returned socket is open.

    The server that is to listen on the port takes seconds to start. The UDP port of the same number stands
    in for it, so that two runs started together cannot take each other's servers for their own.
    """
    require_free(port, option)
    marker = socket.socket(type=socket.SOCK_DGRAM)
    try:
        marker.bind((HOST, port))
    except OSError:
        marker.close()
        raise SetupError(f"port {port} is already in use; choose another with {option}") from None
    return marker


def free_port(preferred: int | None = None) -> int:
    """A port on which nothing listens, and which this process has not been given before."""
    for port in (preferred, *random.SystemRandom().sample(_CHOICES, 100)):
        if port and port not in _handed_out and not _bind_error(port):
            _handed_out.add(port)
            return port
    raise SetupError(f"found no free port on {HOST}")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0
