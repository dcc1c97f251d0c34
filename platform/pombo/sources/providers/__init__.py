"""The providers whose webhooks become events. Each is one module behind `interface.Provider`."""

import logging
import os

from pombo.errors import SetupError
from pombo.settings import Settings
from pombo.sources.providers.asaas import Asaas
from pombo.sources.providers.interface import Provider, Secrets
from pombo.sources.providers.meta import Meta
from pombo.sources.providers.waha import Waha

log = logging.getLogger(__name__)

BY_NAME: dict[str, Provider] = {provider.name: provider for provider in (Waha(), Meta(), Asaas())}

_ALWAYS_BY_DEFAULT = "waha"


def served(settings: Settings) -> dict[Provider, Secrets]:
    """Those that a gateway serves, with their secrets from the environment. Raises `SetupError`."""
    listed = settings.providers
    if listed == ["none"]:
        return {}
    if unknown := set(listed or ()) - BY_NAME.keys():
        raise SetupError(f"POMBO_PROVIDERS: {min(unknown)!a} is not one of {', '.join(BY_NAME)}")
    chosen: dict[Provider, Secrets] = {}
    for name in listed or BY_NAME:
        provider = BY_NAME[name]
        missing = [variable for variable in provider.secrets if not os.environ.get(variable, "").strip()]
        if not missing:
            chosen[provider] = {variable: os.fsencode(os.environ[variable]) for variable in provider.secrets}
        elif listed or name == _ALWAYS_BY_DEFAULT:
            raise SetupError(
                f"set {' and '.join(missing)} to serve {name}, or list only other providers in POMBO_PROVIDERS, or none"
            )
        elif len(missing) < len(provider.secrets):
            log.warning("%s is not served: set %s too", name, " and ".join(missing))
    return chosen
