"""Prints this checkout's OpenAPI document without its routes: the client's types are made from its schemas."""

import json

from pombo_api.openapi.document import document
from pombo_api.server import OPERATIONS

print(json.dumps(document(OPERATIONS) | {"paths": {}, "webhooks": {}}))
