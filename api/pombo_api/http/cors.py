"""What lets a page of any origin call the API with a customer's token.

A preflight carries no credential, so it passes for every route that a token may use. A key that a page then sends is
refused, and the page cannot read the answer.
"""

from collections.abc import Iterable

from fastapi import Response

READABLE_ANYWHERE = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-expose-headers", b"retry-after, x-request-id"),
]


def preflight(methods: Iterable[str], request_id: str) -> Response:
    headers = {
        "access-control-allow-origin": "*",
        "access-control-allow-methods": ", ".join(methods),
        "access-control-allow-headers": "authorization, content-type, idempotency-key",
        "access-control-max-age": "7200",
        "x-request-id": request_id,
    }
    return Response(status_code=204, headers=headers)
