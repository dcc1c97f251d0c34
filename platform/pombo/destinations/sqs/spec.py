"""An SQS subscription's settings: as sent, and as stored."""

import re
from typing import Annotated, Any, ClassVar

from pombo.destinations.batch import Batch
from pombo.destinations.brokers import ListedBroker
from pombo.destinations.guard import parse_url
from pombo.destinations.spec import Credentials, NewPushed
from pombo.errors import PomboError
from pombo.model import validation

_EXAMPLE = "https://sqs.us-east-1.amazonaws.com/123456789012/orders"
# The present form, with its FIPS, private and dual-stack variants, and then the legacy one.
_AWS_HOST = re.compile(
    r"(?:.+\.)?sqs(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)\.?"
    r"|(?:([a-z0-9-]+)\.)?queue\.amazonaws\.com(?:\.cn)?\.?"
)

_Region = Annotated[
    str, validation.text(r"[a-z0-9]+(-[a-z0-9]+)*", "a region, such as us-east-1", max_length=63)
]
_Key = Annotated[str, validation.text(r"[!-~]{1,256}", "1 to 256 ASCII characters, without spaces")]


def is_fifo(queue_url: str) -> bool:
    return queue_url.endswith(".fifo")


class NewSqs(NewPushed, kw_only=True, tag="sqs"):
    queue_url: str
    region: _Region
    access_key_id: _Key
    secret_access_key: _Key

    def check_rules(self) -> None:
        super().check_rules()
        if self.queue_url.startswith("arn:"):
            raise PomboError("invalid_url", f"queue_url must be the queue's URL, not its ARN: {_EXAMPLE}")
        url = parse_url(self.queue_url, "queue_url")
        if url.path.endswith("/") or "?" in self.queue_url or "#" in self.queue_url:
            raise PomboError("invalid_url", f"queue_url must end with the queue's name: {_EXAMPLE}")
        if aws := _AWS_HOST.fullmatch(url.raw_host.decode()):
            region = aws[1] or aws[2] or "us-east-1"
            if region != self.region:
                raise PomboError("invalid_delivery", f"queue_url is in {region}, but region is {self.region}")

    def warnings(self) -> list[validation.InputWarning]:
        if self.ordered or not is_fifo(self.queue_url):
            return []
        message = "a key's events may reach this FIFO queue out of order: create the subscription with ordered set to true"
        return [validation.InputWarning("fifo_not_ordered", message)]

    def credentials(self) -> Credentials:
        return {"access_key_id": self.access_key_id, "secret_access_key": self.secret_access_key}


class ListedSqs(ListedBroker, kw_only=True, tag="sqs"):
    ADDRESS_FIELDS: ClassVar[frozenset[str]] = frozenset(
        {"queue_url", "region", "access_key_id", "secret_access_key"}
    )
    # SQS takes 10 messages and 1 MiB in a call. Escaping can double a message.
    BATCH: ClassVar[Batch] = Batch(max_events=10, max_bytes=512 * 1024)

    queue_url: str
    region: str

    def sent_fields(self, credentials: Credentials, patch: dict[str, Any]) -> dict[str, Any]:
        return super().sent_fields(credentials, patch) | credentials
