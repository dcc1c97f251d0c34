"""What a command that logs does first."""

import logging

from pombo import settings
from pombo.runtime import logs
from pombo_cli import variables


def configure() -> settings.Settings:
    """Read the settings, and start the log. Raises `SetupError`."""
    loaded = settings.load()
    logs.configure(loaded)
    for warning in variables.drop_unknown():
        logging.getLogger("pombo.settings").warning("%s", warning)
    return loaded
