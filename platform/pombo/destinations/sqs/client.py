"""aiobotocore, cut off from the host's AWS settings and from the network: it only writes, signs and reads."""

import asyncio
import os
import time
from functools import cache
from typing import Any

import httpx
from aiobotocore.awsrequest import AioAWSResponse
from aiobotocore.config import AioConfig
from aiobotocore.credentials import AioCredentialResolver
from aiobotocore.session import AioSession
from botocore.configprovider import BOTOCORE_DEFAUT_SESSION_VARIABLES, ConfigValueStore, ConstantProvider
from botocore.exceptions import ClientError
from botocore.handlers import add_recursion_detection_header
from botocore.loaders import Loader
from botocore.tokens import TokenProviderChain

from pombo.destinations.spec import Credentials
from pombo.destinations.sqs.spec import ListedSqs
from pombo.destinations.webhook.transport import WebhookTransport, opening


@cache
def _session() -> AioSession:
    """Holds the service model, once for all clients. It has no credentials, and nowhere to look for any."""
    session = AioSession()
    settings = {name: default for name, (_, _, default, _) in BOTOCORE_DEFAUT_SESSION_VARIABLES.items()}
    settings |= {"config_file": os.devnull, "credentials_file": os.devnull, "defaults_mode": "legacy"}
    components = {
        "config_store": ConfigValueStore({name: ConstantProvider(value) for name, value in settings.items()}),
        "data_loader": Loader([Loader.BUILTIN_DATA_PATH], include_default_search_paths=False),
        "credential_provider": AioCredentialResolver([]),
        "token_provider": TokenProviderChain([]),
    }
    for name, component in components.items():
        session.register_component(name, component)
    session.unregister("before-call", add_recursion_detection_header)
    return session


class _Body:
    def __init__(self, content: bytes) -> None:
        self._content = content

    async def read(self) -> bytes:
        return self._content


class Client:
    """Slow to make, so it is made in a thread. Its requests go through `transport`, and it holds no connection."""

    def __init__(
        self, delivery: ListedSqs, origin: httpx.URL, credentials: Credentials, transport: WebhookTransport
    ) -> None:
        self._delivery, self._origin, self._transport = delivery, origin, transport
        creation = _session().create_client(
            "sqs",
            region_name=delivery.region,
            endpoint_url=f"{origin.scheme}://{origin.netloc.decode()}",
            aws_access_key_id=credentials["access_key_id"],
            aws_secret_access_key=credentials["secret_access_key"],
            config=AioConfig(
                retries={"total_max_attempts": 1, "mode": "legacy"},
                proxies={},
                user_agent="Pombo",
                ignore_configured_endpoint_urls=True,
                parameter_validation=False,
            ),
        )
        self._sdk = asyncio.run(creation.__aenter__())
        self._sdk.meta.events.register("before-send", self._exchange)

    async def _exchange(self, request: Any, **_: object) -> AioAWSResponse:
        """Stands in for the SDK's own HTTP client, which would look the host up and read any answer whole."""
        response = await self._transport.handle_async_request(
            httpx.Request(
                "POST",
                self._origin,
                headers=list(request.headers.items()),
                stream=httpx.ByteStream(request.body),
                extensions={
                    "opening": opening(b"/", {b"host": self._origin.netloc}),
                    "deadline": time.monotonic() + self._delivery.timeout_seconds,
                },
            )
        )
        return AioAWSResponse(request.url, response.status_code, {}, _Body(response.read()))

    async def send_batch(self, entries: list[dict[str, str]]) -> dict[str, Any]:
        """The answer has `Successful` and `Failed`, or else `Error` for the whole call."""
        answer: dict[str, Any]
        try:
            answer = await self._sdk.send_message_batch(QueueUrl=self._delivery.queue_url, Entries=entries)
        except ClientError as error:
            answer = error.response
        return answer
