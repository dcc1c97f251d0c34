"""The names under which a provider's author imports `pombo.sources.providers`."""

from pombo.sources.providers import BY_NAME, served

__all__ = ["BY_NAME", "served"]
