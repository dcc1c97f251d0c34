import asyncio
import contextlib

import pytest

from tests.support.destinations.kafka import KafkaServer
from tests.support.destinations.rabbitmq import RabbitMQServer
from tests.support.destinations.sqs import SqsServer
from tests.support.destinations.webhook import WebhookServer

SERVERS = (WebhookServer, KafkaServer, RabbitMQServer, SqsServer)


@pytest.fixture(scope="session")
async def every_server(tmp_path_factory):
    """By mode."""
    async with contextlib.AsyncExitStack() as exits:
        servers = {each.mode: each(tmp_path_factory.mktemp(each.mode)) for each in SERVERS}
        await asyncio.gather(*(exits.enter_async_context(each.running()) for each in servers.values()))
        yield servers


@pytest.fixture(params=[each.mode for each in SERVERS])
def server(request, every_server):
    return every_server[request.param]


@pytest.fixture
async def target(server):
    return await server.new_target()
