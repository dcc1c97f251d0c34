"""The catalogue of types."""

from pombo_api.operations import Router

route = Router("types")
