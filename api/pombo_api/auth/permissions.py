"""Who may use which route."""

from starlette.requests import HTTPConnection

from pombo.errors import PomboError
from pombo.subscriptions import specs
from pombo_api.auth.key_cache import Caller
from pombo_api.auth.token_cache import Token
from pombo_api.http.wire import header


def bearer_of(connection: HTTPConnection) -> str:
    scheme, _, secret = (header(connection, b"authorization") or "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _refuse_browsers(connection: HTTPConnection) -> None:
    origin = header(connection, b"origin")
    if (
        origin is not None
        and origin.partition("://")[2].lower() != connection.headers.get("host", "-").lower()
    ):
        raise PomboError(
            "secret_key_in_browser", "keep this key on a server: a page uses a ticket or a publishable key"
        )


def check_enabled(caller: Caller) -> None:
    if caller.disabled:
        raise PomboError("events_disabled", "this workspace is disabled: ask an operator to enable it")


def check_operator(caller: Caller, connection: HTTPConnection) -> None:
    if caller.key.kind == "publishable":
        raise PomboError("publishable_key_not_allowed", "a publishable key only opens WebSocket streams")
    _refuse_browsers(connection)
    if caller.key.kind != "operator":
        raise PomboError("forbidden", "this route takes an operator key")


def check_member(caller: Caller, connection: HTTPConnection, permission: str, for_pages: bool) -> None:
    """`for_pages` marks the one route that a publishable key may use."""
    key = caller.key
    if key.kind == "operator":
        raise PomboError("account_required", "use a key of this workspace: an operator key has none")
    if key.kind == "secret":
        _refuse_browsers(connection)
    elif not for_pages:
        raise PomboError("publishable_key_not_allowed", "a publishable key only opens WebSocket streams")
    elif connection.headers.get("origin", "").lower() not in key.origins:
        raise PomboError("origin_not_allowed", "connect from one of this key's origins")
    if key.workspace != connection.path_params["workspace"]:
        raise PomboError("forbidden", "this key belongs to another workspace")
    check_enabled(caller)
    check_permission(caller, permission)


def check_permission(caller: Caller, permission: str) -> None:
    if "events:" + permission not in caller.key.permissions:
        raise PomboError("forbidden", f"this key lacks the permission events:{permission}")


def check_customer(
    token: Token, caller: Caller, connection: HTTPConnection, method: str, for_customers: bool
) -> None:
    """`caller` is the key that made the token. As with a ticket, the right to make one is all that the key needs."""
    if not for_customers:
        raise PomboError("forbidden", "a customer's token cannot use this route")
    if caller.key.workspace != connection.path_params["workspace"]:
        raise PomboError("forbidden", "this token belongs to another workspace")
    check_enabled(caller)
    if token.read_only and method != "GET":
        raise PomboError("forbidden", "this token can only read")


def check_customers_mode(mode: object) -> None:
    """A token could otherwise write to the workspace's topics, or with its credentials."""
    if mode not in ("webhook", "pull") and mode in specs.MODES:
        raise PomboError("forbidden", "a customer's token manages webhook and pull subscriptions only")
