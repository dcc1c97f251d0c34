"""NATS JetStream with file storage, through nats-py."""

import asyncio
import contextlib
import shutil
from functools import partial

import nats
from nats.js.api import AckPolicy, ConsumerConfig, StorageType

from pombo.errors import SetupError
from pombo_cli.bench.generator import Ends
from pombo_cli.embedded.child import Child
from pombo_cli.embedded.ports import free_port


@contextlib.asynccontextmanager
async def server(folder, synced=False):
    """Gives the target. If `synced`, it syncs each write before it answers, which needs version 2.10 or later."""
    program = shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin")
    if not program:
        raise SetupError("nats-server is not installed: `make test-tools` installs it")
    folder = folder / ("nats-synced" if synced else "nats")
    folder.mkdir()
    (folder / "nats.conf").write_text("jetstream { sync_interval: always }" if synced else "jetstream {}")
    child, port = Child("nats-server", folder / "nats.pid", folder / "nats.log"), free_port()
    try:
        await child.spawn(
            [program, "-c", folder / "nats.conf", "-sd", folder, "-a", "127.0.0.1", "-p", str(port)]
        )
        await child.wait_until(lambda: "Server is ready" in child.log.read_text(), timeout_seconds=30)
        yield partial(_target, f"nats://127.0.0.1:{port}")
    finally:
        await child.stop()


async def _publish(jetstream, subject, numbers, data):
    acknowledgements = [await jetstream.publish_async(subject, each) for each in data]
    async with asyncio.timeout(30):
        for acknowledgement in acknowledgements:
            await acknowledgement


async def _pull(subscription, tally):
    while True:
        try:
            messages = await subscription.fetch(100, timeout=5)
        except TimeoutError:
            continue
        tally.note_delivered(b"".join([message.data for message in messages]))
        for message in messages:
            await message.ack()


@contextlib.asynccontextmanager
async def _target(url, load, tally):
    name = tally.events.mark.decode()
    async with contextlib.AsyncExitStack() as stack:

        async def connect():
            connection = await nats.connect(url, allow_reconnect=False)
            stack.push_async_callback(connection.close)
            return connection.jetstream()

        async def count_stored():
            return (await admin.stream_info(name)).state.messages

        admin = await connect()
        await admin.add_stream(name=name, subjects=[name], storage=StorageType.FILE)
        stack.push_async_callback(admin.delete_stream, name)
        consumers = []
        if load.mode == "pull":
            config = ConsumerConfig(durable_name=name, ack_policy=AckPolicy.EXPLICIT, max_ack_pending=-1)
            await admin.add_consumer(name, config)
            for _ in range(load.pullers):
                subscription = await (await connect()).pull_subscribe_bind(name, stream=name)
                consumers.append(partial(_pull, subscription, tally))
        publishers = [partial(_publish, await connect(), name) for _ in range(load.connections)]
        yield Ends(publishers, consumers, count_stored)
