"""What a subscription was sent, and sending it again."""

from pombo.store import attempts, resend
from pombo_api.operations import SUBSCRIPTION, Call, Router

route = Router("subscriptions")


@route(
    "GET",
    SUBSCRIPTION + "/attempts",
    "event.read",
    query=attempts.AttemptQuery,
    answer=attempts.AttemptPage,
    for_customers=True,
)
async def list_attempts(call: Call) -> attempts.AttemptPage:
    """List a subscription's attempts, newest first."""
    kept_days = call.services.settings.log_retention_days
    return await attempts.page(call.db, call.workspace, call.subscription, call.query, kept_days)


@route(
    "POST",
    SUBSCRIPTION + "/resend",
    "dead.replay",
    status=202,
    body=resend.Resend,
    answer=resend.Resent,
    errors="invalid_id",
    for_customers=True,
)
async def resend_events(call: Call) -> resend.Resent:
    """Queue again those of these kept events that match the subscription now, delivered or not."""
    return await resend.resend(call.db, call.workspace, call.subscription, await call.body(resend.Resend))
