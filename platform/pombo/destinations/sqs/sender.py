"""The SQS destination."""

import asyncio
from typing import TYPE_CHECKING, Any

from pombo.destinations.brokers import BrokerDestination, DeliveryError, Outcomes, trusting
from pombo.destinations.guard import Guard, Guards, parse_url
from pombo.destinations.interface import Change, Endpoint
from pombo.destinations.loading import Lazy
from pombo.destinations.sqs.entries import entry, refusal
from pombo.destinations.sqs.spec import ListedSqs, NewSqs, is_fifo
from pombo.destinations.webhook.transport import WebhookTransport
from pombo.model.validation import InputWarning
from pombo.queue.messages import Message
from pombo.settings import Settings

if TYPE_CHECKING:
    from pombo.destinations.sqs.client import Client

_MAX_ANSWER_BYTES = 16 * 1024  # for ten entries, of about 300 each


class SqsSender(BrokerDestination):
    def __init__(self, endpoint: Endpoint, guard: Guard) -> None:
        super().__init__(endpoint)
        assert isinstance(endpoint.delivery, ListedSqs)
        self._delivery, self._credentials = endpoint.delivery, endpoint.credentials
        self._is_fifo = is_fifo(self._delivery.queue_url)
        self._transport = WebhookTransport(guard, trusting(None), max_reply_bytes=_MAX_ANSWER_BYTES)
        self._client = Lazy(self._new_client)

    def _new_client(self) -> "Client":
        from pombo.destinations.sqs.client import Client

        origin = parse_url(self._delivery.queue_url)
        return Client(self._delivery, origin, self._credentials, self._transport)

    async def publish(self, messages: list[Message], outcomes: Outcomes) -> None:
        client = await self._client.get()
        entries = [entry(number, each, is_fifo=self._is_fifo) for number, each in enumerate(messages)]
        try:
            answer = await client.send_batch(entries)
        except asyncio.CancelledError:
            self.disconnect()  # the idle connections may be as dead as this one
            raise
        if "Error" in answer:
            error = self._error(answer["Error"])
            if len(messages) == 1 or not error.blames_event:
                raise error
            for message in messages:  # the answer does not say which is at fault
                with outcomes.failing([message]):
                    await self.publish([message], outcomes)
            return
        by_id = {str(number): [each] for number, each in enumerate(messages)}
        for result in answer.get("Failed", ()):
            outcomes.fail(by_id.get(result.get("Id"), ()), self._error(result))
        for result in answer.get("Successful", ()):
            outcomes.confirm(by_id.get(result.get("Id"), ()))

    def _error(self, fields: dict[str, Any]) -> DeliveryError:
        cause, detail = refusal(str(fields.get("Code")), str(fields.get("Message") or ""))
        for name, value in self._credentials.items():  # AWS may quote a request that it could not verify
            detail = detail.replace(value, f"[{name}]")
        return DeliveryError(cause, detail)

    def close_idle(self) -> None:
        self._transport.close_idle()

    def disconnect(self) -> None:
        self._transport.close_idle(0)


class Sqs:
    """The `DestinationKind` of the mode `sqs`."""

    def __init__(self, settings: Settings) -> None:
        self._guards = Guards(settings)

    async def prepare(self, delivery: NewSqs, change: Change) -> list[InputWarning]:
        if "queue_url" in change.fields:
            await self._guards.of(change.customer).check(delivery.queue_url, "queue_url")
        return []

    def open(self, endpoint: Endpoint) -> SqsSender:
        return SqsSender(endpoint, self._guards.of(endpoint.customer))
