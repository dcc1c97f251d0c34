"""Creating, steering and repairing subscriptions."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import msgspec

from .. import jsontext
from ..connection import query_string
from ..records import Attempt, Outcome, Subscription
from .base import Calls, Time, as_list, given, subscription_path

_MAX_RESENT_IDS = 100
_LONGEST_WEBHOOK_SECONDS = 30
# The first that is given decides. RabbitMQ has a `url` too.
_MODE_OF_FIELD = (("topic", "kafka"), ("queue_url", "sqs"), ("exchange", "rabbitmq"), ("url", "webhook"))


def _subscription(answer: bytes) -> Subscription:
    return msgspec.json.decode(answer, type=Subscription)


class SubscriptionCalls(Calls):
    async def create_subscription(
        self,
        types: Sequence[str],
        *,
        url: str | None = None,
        name: str | None = None,
        filter: str | None = None,
        delivery: Mapping[str, Any] | None = None,
        customer: str | None = None,
        idempotency_key: str | None = None,
    ) -> Subscription:
        """`delivery` takes the API's fields. Without a `mode`, a `topic` there means Kafka, a `queue_url` SQS and an
        `exchange` RabbitMQ; otherwise a `url` means a webhook, and none of them pull.

        For a day, the same arguments and `idempotency_key` give the same subscription. With one, the call is
        therefore sent again after a lost answer.
        """
        fields = {**given(url=url), **(delivery or {})}
        fields.setdefault("mode", next((mode for field, mode in _MODE_OF_FIELD if field in fields), "pull"))
        body = given(types=as_list(types), name=name, filter=filter, delivery=fields, customer=customer)
        return _subscription(
            await self._call(
                "POST", "/subscriptions", body, repeatable=False, idempotency_key=idempotency_key
            )
        )

    async def list_subscriptions(self, *, customer: str | None = None) -> list[Subscription]:
        """The workspace's own, or one customer's, oldest first."""
        answer = await self._call("GET", "/subscriptions" + query_string(**given(customer=customer)))
        return msgspec.json.decode(jsontext.members(answer)["subscriptions"], type=list[Subscription])

    async def get_subscription(self, subscription_id: str) -> Subscription:
        """A subscription, with its depth."""
        return _subscription(await self._call("GET", subscription_path(subscription_id)))

    async def update_subscription(self, subscription_id: str, patch: Mapping[str, Any]) -> Subscription:
        """Apply a JSON Merge Patch of `name`, `types`, `filter` and `delivery`: None removes a field."""
        return _subscription(await self._call("PATCH", subscription_path(subscription_id), patch))

    async def delete_subscription(self, subscription_id: str) -> None:
        """Delete it, with its pending deliveries and dead letters."""
        await self._call("DELETE", subscription_path(subscription_id), repeatable=False)

    async def pause(self, subscription_id: str) -> Subscription:
        """Start no attempt or lease. Events keep queueing."""
        return _subscription(await self._call("POST", subscription_path(subscription_id, "/pause")))

    async def resume(self, subscription_id: str) -> Subscription:
        """Go on after a pause."""
        return _subscription(await self._call("POST", subscription_path(subscription_id, "/resume")))

    async def rewind(self, subscription_id: str, since: Time, until: Time | None = None) -> Subscription:
        """Queue again each kept event of that range that matches now."""
        span = given(since=since, until=until)
        return _subscription(
            await self._call("POST", subscription_path(subscription_id, "/rewind"), span, repeatable=False)
        )

    async def rotate_secret(self, subscription_id: str, *, overlap_seconds: int | None = None) -> str:
        """A webhook's new signing secret. During the overlap, a day by default, both sign."""
        path, body = (
            subscription_path(subscription_id, "/rotate-secret"),
            given(overlap_seconds=overlap_seconds),
        )
        return str(jsontext.decode(await self._call("POST", path, body, repeatable=False))["signing_secret"])

    async def retry(self, subscription_id: str) -> int:
        """Make each waiting retry, or a breaker's next probe, due now. Returns how many deliveries that is."""
        answer = await self._call("POST", subscription_path(subscription_id, "/retry"))
        return int(jsontext.decode(answer)["due"])

    async def resend(self, subscription_id: str, event_ids: Sequence[str]) -> int:
        """Queue again those of these kept events that match now, delivered or not. Returns how many."""
        path, ids, total = subscription_path(subscription_id, "/resend"), as_list(event_ids), 0
        for start in range(0, len(ids), _MAX_RESENT_IDS):
            body = {"ids": ids[start : start + _MAX_RESENT_IDS]}
            total += jsontext.decode(await self._call("POST", path, body, repeatable=False))["queued"]
        return total

    async def send_test(self, subscription_id: str, type: str | None = None, data: Any = None) -> Outcome:
        """Send a webhook one signed request now, and store no event. `data` is as for `publish`."""
        body = {
            name: jsontext.checked(value) if isinstance(value, bytes) else jsontext.encode(value)
            for name, value in {"type": type, "data": data}.items()
            if value is not None
        }
        answer = await self._call(
            "POST",
            subscription_path(subscription_id, "/test"),
            jsontext.join(body),
            repeatable=False,
            wait_seconds=_LONGEST_WEBHOOK_SECONDS,
        )
        return msgspec.json.decode(answer, type=Outcome)

    def attempts(
        self,
        subscription_id: str,
        *,
        outcome: Literal["failed", "succeeded"] | None = None,
        since: Time | None = None,
        until: Time | None = None,
    ) -> AsyncGenerator[Attempt, None]:
        """A subscription's attempts, newest first, fetched a page at a time."""
        path, query = (
            subscription_path(subscription_id, "/attempts"),
            given(outcome=outcome, since=since, until=until),
        )
        return self._pages(path, query, "attempts", partial(msgspec.json.decode, type=Attempt))
