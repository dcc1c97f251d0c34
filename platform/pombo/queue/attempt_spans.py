"""A span for each attempt to deliver an event that has a trace."""

from collections.abc import Iterable

from pombo.queue.messages import Attempt, Message
from pombo.runtime import tracing


def record_attempts(workspace: str, subscription: str, attempts: Iterable[Attempt]) -> None:
    """Call it as soon as they have ended."""
    if not (spans := tracing.spans):
        return
    for attempt in attempts:
        if traceparent := attempt.message.traceparent:
            attributes: dict[str, str | int | None] = {
                "pombo.subscription_id": subscription,
                "pombo.event_id": "evt_" + attempt.message.id,
                "pombo.attempt": attempt.message.count,
                "http.response.status_code": attempt.status,
            }
            spans.record("attempt", traceparent, workspace, attempt.at_ms / 1000, attributes, attempt.error)


def record_leases(workspace: str, subscription: str, messages: Iterable[Message], began: float) -> None:
    """A consumer's attempt may end in another process, so its span covers only the leasing, since the Unix time `began`."""
    if tracing.spans:
        at_ms = int(began * 1000)
        record_attempts(
            workspace, subscription, (Attempt(each, at_ms) for each in messages if each.traceparent)
        )
