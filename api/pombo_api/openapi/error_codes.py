"""Which error codes each route can answer with."""

from collections import defaultdict

from pombo.errors import STATUS_OF_CODE
from pombo_api.operations import Operation

_ANY_CREDENTIAL = "invalid_credentials forbidden"
_ANY_KEY = f"{_ANY_CREDENTIAL} secret_key_in_browser rate_limited service_unavailable"
_SETTINGS = (
    "invalid_subscription invalid_delivery invalid_url url_not_https url_has_credentials url_port_not_allowed "
    "url_destination_blocked signing_unavailable"
)

# By operation id: what does not follow from a route's declaration.
OWN_CODES = {
    "get_event": "event_not_found",
    "pull": "wrong_delivery_mode invalid_limit",
    "ack": "wrong_delivery_mode invalid_id",
    "nack": "wrong_delivery_mode invalid_id invalid_limit",
    "extend": "wrong_delivery_mode invalid_id invalid_limit",
    "create_subscription": f"{_SETTINGS} too_many_subscriptions",
    "patch_subscription": _SETTINGS,
    "rotate_secret": "wrong_delivery_mode secret_not_managed signing_unavailable",
    "open_socket": "wrong_delivery_mode upgrade_required too_many_streams",
    "replay_dead_letters": "subscription_not_found",
    "replay_event": "dead_event_not_found",
    "open_account_stream": "too_many_streams",
    "put_channel": "invalid_id channel_taken",
    "get_channel": "channel_not_found",
    "delete_channel": "channel_not_found",
    "create_workspace": "workspace_exists",
    "create_key": "not_found",
    "scrape": "invalid_credentials",
}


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
    codes = [
        "invalid_query",
        *_of_access(operation).split(),
        *OWN_CODES.get(operation.handler.__name__, "").split(),
    ]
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
