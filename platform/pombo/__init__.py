"""Pombo: publish an event once, and each interested party gets it at least once.

The names in `__all__` are the public Python API. Each loads on first use, so that importing this costs little.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pombo.errors import PomboError
    from pombo.recording import publish_event, record_event, stream_event

__all__ = ["PomboError", "publish_event", "record_event", "stream_event"]

_MODULES = {
    "PomboError": "errors",
    "publish_event": "recording",
    "record_event": "recording",
    "stream_event": "recording",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'pombo' has no attribute {name!r}")
    return getattr(import_module(f"pombo.{_MODULES[name]}"), name)
