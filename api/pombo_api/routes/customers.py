"""Customers, and their tokens."""

import msgspec

from pombo.accounts import tokens
from pombo.errors import PomboError
from pombo.model import validation
from pombo.subscriptions import customers
from pombo_api.operations import WORKSPACE, Call, Router

route = Router("customers")

_CUSTOMER = WORKSPACE + "/customers/{customer}"


class IssuedToken(msgspec.Struct):
    token: str
    expires_at: validation.Time
    portal_url: str


def _customer(call: Call) -> str:
    try:
        return str(msgspec.convert(call.path["customer"], validation.Customer))
    except msgspec.ValidationError:
        raise PomboError(
            "invalid_id", "a customer's id is 1 to 128 of A-Z, a-z, 0-9, _, ., : and -"
        ) from None


@route(
    "GET",
    WORKSPACE + "/customers",
    "subscription.read",
    query=customers.CustomerQuery,
    answer=customers.CustomerPage,
)
async def list_customers(call: Call) -> customers.CustomerPage:
    """List the customers that have subscriptions, in the order of their ids."""
    return await customers.page(call.db, call.workspace, call.query)


@route("DELETE", _CUSTOMER, "customer.write", status=204, errors="invalid_id")
async def delete_customer(call: Call) -> None:
    """Delete a customer's tokens and subscriptions. Their events stay."""
    await revoke_tokens(call)  # first, so that none of them makes another subscription
    await customers.delete_subscriptions(call.db, call.workspace, _customer(call))


@route(
    "POST",
    _CUSTOMER + "/tokens",
    "customer.write",
    status=201,
    body=tokens.NewToken,
    answer=IssuedToken,
    errors="invalid_id",
)
async def create_token(call: Call) -> IssuedToken:
    """Make a token for a customer, and a link to their portal. It is shown only here."""
    token, expires_at = await tokens.create(
        call.db, call.workspace, _customer(call), call.caller.key.key_id, await call.body(tokens.NewToken)
    )
    return IssuedToken(token, expires_at, f"{call.base_url}portal/{call.workspace}#token={token}")


@route("DELETE", _CUSTOMER + "/tokens", "customer.write", status=204, errors="invalid_id")
async def revoke_tokens(call: Call) -> None:
    """Revoke all of a customer's tokens, everywhere within 5 s."""
    await tokens.revoke_all(call.db, call.workspace, _customer(call))
    call.services.tokens.doubt_all()
