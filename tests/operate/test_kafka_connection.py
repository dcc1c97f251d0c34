"""What Pombo mends in aiokafka's connections."""

import asyncio

import pytest
import uvloop
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from pombo.kafka import connection


async def test_a_write_just_after_a_reset_is_an_error_that_aiokafkas_tasks_survive(servers):
    async def write_after_reset():
        opened = await create_conn(*connection.addresses([servers.kafka])[0])
        assert (await opened.send(MetadataRequest([]))).brokers
        opened._writer.transport.abort()
        await asyncio.sleep(0)  # the socket has gone, and the connection's reader has yet to hear of it
        with pytest.raises(KafkaConnectionError):
            await opened.send(MetadataRequest([]))

    await asyncio.to_thread(uvloop.run, write_after_reset())
