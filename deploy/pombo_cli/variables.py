"""Environment variables that Pombo should not obey: misspelt ones of its own, and those meant for other programs."""

import difflib
import os
import re
from collections.abc import Collection

PREFIX = "POMBO_"
# Those that a client's shell has. `pombo up` writes the last two for scripts.
OF_CLIENTS = ("URL", "WORKSPACE", "API_KEY", "DATA_DIR", "GATEWAY_URL", "METRICS_URLS")

# The tests' own, and what Kubernetes sets for each service whose name is `pombo` or starts with `pombo-`.
_NOT_OURS = re.compile(
    r"TEST_.*|(\w+_)?(SERVICE_HOST=|SERVICE_PORT\w*=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://).*"
)
# Faust, uvicorn and the Prometheus client obey these, most of them as they are imported.
_OF_LIBRARIES = re.compile(
    r"(FAUST|F)_.*|NO_CYTHON|DEVLOG|DJANGO_SETTINGS_MODULE|WEB_CONCURRENCY|(?i:PROMETHEUS_MULTIPROC_DIR)"
)


def drop_foreign() -> None:
    """Call it before a role's libraries are imported."""
    for name in filter(_OF_LIBRARIES.fullmatch, list(os.environ)):
        del os.environ[name]


def _unknown(known: Collection[str]) -> dict[str, str]:
    """Each variable's name, and that name in upper case without the prefix."""
    short = {
        name: name.upper().removeprefix(PREFIX) for name in os.environ if name.upper().startswith(PREFIX)
    }
    return {
        name: rest
        for name, rest in sorted(short.items())
        if os.environ[name] and rest not in known and not _NOT_OURS.match(f"{rest}={os.environ[name]}")
    }


def _warning(name: str, nearest: list[str]) -> str:
    hint = f"; did you mean {PREFIX}{nearest[0]}?" if nearest else ""
    return f"{ascii(name)[1:-1]} is not a variable that Pombo reads{hint}"


def drop_unknown() -> list[str]:
    """Returns a warning for each unknown variable, and unsets it so that no child process warns again."""
    from pombo.settings import Settings  # slow to import, and a client command has no other use for it

    of_servers, warnings = [name.upper() for name in Settings.model_fields], []
    for name, rest in _unknown([*of_servers, *OF_CLIENTS]).items():
        nearest = difflib.get_close_matches(rest, of_servers, 1) or difflib.get_close_matches(
            rest, OF_CLIENTS, 1
        )
        warnings.append(_warning(name, nearest))
        del os.environ[name]
    return warnings


def misspelt_by_client() -> list[str]:
    """Warnings for a client command, which ignores all that does not look like one of its own variables."""
    return [
        _warning(name, nearest)
        for name, rest in _unknown(OF_CLIENTS).items()
        if (nearest := difflib.get_close_matches(rest, OF_CLIENTS[:4], 1, cutoff=0.65))
    ]
