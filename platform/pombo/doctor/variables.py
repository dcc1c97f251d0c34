"""The settings, apart from what the servers make of them."""

import os

from pombo import settings
from pombo.destinations.webhook.proxy import proxy_of
from pombo.doctor.report import Check
from pombo.errors import SetupError
from pombo.settings import Settings
from pombo.sources import providers


def load(check: Check) -> tuple[Settings, list[str]]:
    """The settings, and the names of the bad variables, which it reports and unsets. Raises `SetupError`."""
    bad: list[str] = []
    while True:
        try:
            return settings.load(), bad
        except SetupError as error:
            name = str(error).partition(":")[0]
            if not (spellings := [each for each in os.environ if each.upper() == name]):
                raise
            check.add("error", str(error))
            bad.append(name)
            for each in spellings:
                del os.environ[each]


def examine(check: Check, loaded: Settings) -> None:
    try:
        proxy_of(loaded)
    except SetupError as error:
        check.add("error", str(error))
    try:
        providers.served(loaded)
    except SetupError as error:  # only a gateway needs these, and the other roles are often not given them
        check.add("warning", f"a gateway would not start with these variables: {error}")
    check.ok("every POMBO_* variable is known and valid")
