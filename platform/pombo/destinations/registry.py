"""The kinds of destination that a process can push to. A new kind is its folder, and its names here."""

from pombo.destinations.interface import Change, Destination, DestinationKind, Endpoint
from pombo.destinations.kafka.kind import Kafkas
from pombo.destinations.kafka.spec import ListedKafka, NewKafka
from pombo.destinations.rabbitmq.sender import RabbitMQ
from pombo.destinations.rabbitmq.spec import ListedRabbitMQ, NewRabbitMQ
from pombo.destinations.spec import NewPushed
from pombo.destinations.sqs.sender import Sqs
from pombo.destinations.sqs.spec import ListedSqs, NewSqs
from pombo.destinations.webhook.sender import Webhooks
from pombo.destinations.webhook.spec import ListedWebhook, NewWebhook
from pombo.model.validation import InputWarning
from pombo.settings import Settings

AnyNew = NewWebhook | NewKafka | NewRabbitMQ | NewSqs
AnyListed = ListedWebhook | ListedKafka | ListedRabbitMQ | ListedSqs


class Destinations:
    def __init__(self, settings: Settings) -> None:
        self.webhooks = Webhooks(settings)
        self._by_mode: dict[object, DestinationKind] = {
            "webhook": self.webhooks,
            "kafka": Kafkas(settings),
            "rabbitmq": RabbitMQ(settings),
            "sqs": Sqs(settings),
        }

    async def prepare(self, delivery: NewPushed, change: Change) -> list[InputWarning]:
        """May wait for the network, so call it before any lock is held."""
        return await self._by_mode[delivery.__struct_config__.tag].prepare(delivery, change)

    def open(self, endpoint: Endpoint) -> Destination:
        return self._by_mode[endpoint.delivery.__struct_config__.tag].open(endpoint)
