"""How a route is declared, and what happens around every call: guard, answer or refuse, time and log.

The declarations also make the OpenAPI document. FastAPI's dependency injection is left out: it would cost more
than accepting an event does.
"""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from fastapi import Request, Response
from starlette.requests import HTTPConnection

from pombo.accounts import tokens
from pombo.accounts.keys import Permission
from pombo.errors import MisconfiguredError, PomboError, UnavailableError, subscription_not_found
from pombo.model import ids, validation
from pombo.runtime import failures, logs, turns
from pombo.subscriptions import customers, registry
from pombo_api.auth import permissions
from pombo_api.auth.key_cache import Caller
from pombo_api.auth.token_cache import Allowance, Token
from pombo_api.http import cors, wire
from pombo_api.services import Services

log = logging.getLogger(__name__)

T = TypeVar("T")
Handler = Callable[["Call"], Awaitable[Any]]

WORKSPACE = "/v1/workspaces/{workspace}"
SUBSCRIPTION = WORKSPACE + "/subscriptions/{subscription_id}"

_QUERY_CODES = {"": "invalid_query", "limit": "invalid_limit"}


@dataclass(frozen=True)
class Operation:
    tag: str
    method: str
    path: str
    handler: Handler
    needs: Permission | Literal["operator", "ticket", "nothing"]
    status: int = 200
    body: Any = None  # this and the next two are msgspec types
    query: Any = None
    answer: Any = None
    errors: str = ""  # its own error codes, with spaces between: those that the other fields do not imply
    media_type: str = "application/json"
    for_pages: bool = False  # open to publishable keys
    for_customers: bool = False  # open to customers' tokens: its handler must keep to `call.customer`
    waits: bool = False  # for a message or a receiver, and so takes none of a customer's few places
    headers: Mapping[str, str] = field(default_factory=dict)  # of every answer, errors too


class Router:
    def __init__(self, tag: str) -> None:
        self._tag = tag  # generated clients name their classes after it
        self.operations: list[Operation] = []

    def __call__(self, method: str, path: str, needs: Any, **details: Any) -> Callable[[Handler], Handler]:
        """Declare a route. Its handler returns a `Response`, or what to send as JSON."""

        def declare(handler: Handler) -> Handler:
            self.operations.append(Operation(self._tag, method, path, handler, needs, **details))
            return handler

        return declare


def error_response(error: PomboError, request_id: str, headers: Mapping[str, str] | None = None) -> Response:
    headers = {"x-request-id": request_id, **(headers or {})}
    if error.status in (429, 503):
        headers["retry-after"] = str(math.ceil(error.retry_after_seconds or 1))
    if error.status == 401:
        headers["www-authenticate"] = "Bearer"
    body = {"error": {"code": error.code, "message": error.message, "request_id": request_id}}
    return wire.json_response(body, error.status, headers)


class Call:
    caller: Caller  # for a customer's token, the key that made it
    token: Token | None = None
    allowance: Allowance
    query: Any

    def __init__(self, services: Services, operation: Operation, connection: HTTPConnection) -> None:
        self.services = services
        self.db = services.db
        self.operation = operation
        self.connection = connection
        self.path: dict[str, str] = connection.path_params
        self.workspace = self.path.get("workspace", "")
        self._began = time.perf_counter()
        self._ulid = ids.mint(1)[0]
        self.request_id = "req_" + self._ulid
        logs.request_id.set(self.request_id)
        turns.workspace.set(None)

    @property
    def request(self) -> Request:
        assert isinstance(self.connection, Request)
        return self.connection

    @property
    def subscription(self) -> str:
        if not registry.is_id(self.path["subscription_id"]):
            raise subscription_not_found()
        return self.path["subscription_id"]

    @property
    def customer(self) -> str | None:
        """The customer whose token made this call, if one did."""
        return self.token.customer if self.token else None

    def customer_for(self, given: str | None) -> str | None:
        """The customer to whom a list is narrowed: a token's own, whatever it asks for."""
        return self.customer or given

    def customer_to_change(self, given: object) -> Any:
        """The same for a write, which must not fall on another customer than the one that it names."""
        if self.customer and given not in (None, self.customer):
            raise PomboError("forbidden", "a token acts for its own customer: leave out customer")
        return self.customer or given

    @property
    def base_url(self) -> str:
        """With its last slash."""
        base = self.request.base_url
        if self.request.headers.get("x-forwarded-proto") == "https":  # a secure page may not open an http URL
            base = base.replace(scheme="https")
        return str(base)

    async def fields(self) -> dict[str, Any]:
        return validation.parse_object(await wire.read_body(self.request))

    async def body(self, shape: type[T], **codes: str) -> T:
        """`codes` are the error codes of the fields for which it is not `invalid_body`. Null counts as absent."""
        fields = {name: value for name, value in (await self.fields()).items() if value is not None}
        return validation.convert(fields, shape, {"": "invalid_body", **codes})

    async def authorize(self, secret: str) -> None:
        """Check the credential, its rate and its rights, and read the query."""
        needs = self.operation.needs
        if needs == "nothing" or needs == "ticket":
            pass
        elif secret.startswith(tokens.PREFIX):
            await self._authorize_customer(secret)
        else:
            self.caller = await self.services.keys.by_secret(secret)
            turns.workspace.set(self.caller.key.workspace)
            rate = self.caller.key.rate
            self.caller.calls.count(self.services.settings.rate_per_minute if rate is None else rate)
            if needs == "operator":
                permissions.check_operator(self.caller, self.connection)
            else:
                permissions.check_member(self.caller, self.connection, needs, self.operation.for_pages)
        if self.operation.query:
            given = self.connection.query_params
            if len(given.multi_items()) > len(given):
                raise PomboError("invalid_query", "give each query parameter once")
            self.query = validation.convert(dict(given), self.operation.query, _QUERY_CODES, from_text=True)
        elif self.connection.scope["query_string"]:
            raise PomboError("invalid_query", "this route takes no query parameters")

    async def _authorize_customer(self, secret: str) -> None:
        token = self.token = await self.services.tokens.by_secret(secret)
        try:
            self.caller = await self.services.keys.by_hash(token.key_hash)
        except PomboError as error:
            raise tokens.invalid() if error.status == 401 else error from None
        workspace, operation = self.caller.key.workspace, self.operation
        turns.workspace.set(workspace)
        self.allowance = self.services.tokens.allowance(workspace, token.customer)
        self.allowance.calls.count(self.services.settings.rate_per_minute, "customer")
        permissions.check_customer(
            token, self.caller, self.connection, operation.method, operation.for_customers
        )
        if "subscription_id" in self.path:
            async with self.allowance.places:
                await customers.require_own(self.db, self.workspace, token.customer, self.subscription)

    def refuse(self, error: Exception) -> Response:
        if isinstance(error, MisconfiguredError) or not isinstance(error, PomboError):
            log.error("%s %s failed", self.operation.method, self.operation.path, exc_info=error)
        if isinstance(error, UnavailableError):
            failures.count(error.kind)
        elif not isinstance(error, PomboError):
            failures.count("bug")
            error = PomboError("internal_error", "Pombo has a bug: report this request's id to its operator")
        return error_response(error, self.request_id, self.operation.headers)

    def record(self, status: int) -> None:
        seconds, route, method = time.perf_counter() - self._began, self.operation.path, self.operation.method
        wire.timer(route, method, status).observe(seconds)
        if (caller := getattr(self, "caller", None)) and (workspace := caller.key.workspace):
            self.services.activity.add(
                (self._ulid, workspace, caller.key.key_id, method, route, status, seconds * 1000)
            )


async def answer(services: Services, operation: Operation, request: Request) -> Response:
    call = Call(services, operation, request)
    secret = permissions.bearer_of(request)
    try:
        await call.authorize(secret)
        if call.token and not operation.waits:
            async with call.allowance.places:
                response = await operation.handler(call)
        else:
            response = await operation.handler(call)
        if response is None:
            response = Response(status_code=operation.status)
        elif not isinstance(response, Response):
            response = wire.json_response(response, operation.status)
        response.raw_headers.append((b"x-request-id", call.request_id.encode()))
    except Exception as error:
        response = call.refuse(error)
    if secret.startswith(tokens.PREFIX):
        response.raw_headers += cors.READABLE_ANYWHERE
    call.record(response.status_code)
    return response
