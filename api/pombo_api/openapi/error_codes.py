"""Which error codes each route can answer with."""

from collections import defaultdict

from pombo.errors import STATUS_OF_CODE
from pombo_api.operations import Operation

_ANY_ROUTE = "invalid_query request_timeout headers_too_large internal_error"
_ANY_CREDENTIAL = "invalid_credentials forbidden"
_ANY_KEY = f"{_ANY_CREDENTIAL} secret_key_in_browser rate_limited service_unavailable"


def _of_access(operation: Operation) -> str:
    match operation.needs:
        case "nothing":
            return ""
        case "ticket":
            return f"{_ANY_CREDENTIAL} events_disabled"
        case "operator":
            return f"{_ANY_KEY} publishable_key_not_allowed"
    publishable = "origin_not_allowed" if operation.for_pages else "publishable_key_not_allowed"
    return f"{_ANY_KEY} {publishable} account_required events_disabled"


def codes_by_status(operation: Operation) -> dict[int, list[str]]:
    codes = f"{_ANY_ROUTE} {_of_access(operation)} {operation.errors}".split()
    if operation.body:
        codes += ["invalid_body", "payload_too_large"]
    if operation.query and "limit" in operation.query.__struct_fields__:
        codes.append("invalid_limit")
    if "{" in operation.path:
        codes.append("not_found")  # also for a parameter that is empty or holds a slash
    if "{subscription_id}" in operation.path:
        codes.append("subscription_not_found")
    by_status = defaultdict(list)
    for code in sorted(set(codes), key=lambda code: (STATUS_OF_CODE[code], code)):
        by_status[STATUS_OF_CODE[code]].append(code)
    return by_status
