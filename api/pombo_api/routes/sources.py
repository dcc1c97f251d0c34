"""Sources."""

from pombo_api.operations import Router

route = Router("sources")
