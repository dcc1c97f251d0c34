"""Pombo as a run's target, through its API."""

import contextlib
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

from pombo import AsyncClient, PomboError
from pombo_cli.bench import http
from pombo_cli.bench.generator import Ends
from pombo_cli.bench.load import TYPE, Load
from pombo_cli.bench.tally import Tally

_HEAD = b'{"type":"%b","data":' % TYPE.encode()
_receipts_in = re.compile(rb'"rcp_[^"]+"').findall


async def _publish(line: http.Line, key_stem: bytes | None, numbers: range, data: list[bytes]) -> None:
    if key_stem:
        data = [
            b'%b,"idempotency_key":"%b.%d"' % (text, key_stem, n)
            for n, text in zip(numbers, data, strict=True)
        ]
    answer = await line.post(b"/events", b'{"events":[%b%b}]}' % (_HEAD, (b"}," + _HEAD).join(data)))
    if answer.count(b'"duplicate":false') != len(data):
        raise PomboError(
            "invalid_event", f"not every event was accepted: {answer[-200:].decode(errors='replace')}"
        )


async def _pull(line: http.Line, subscription_id: str, subscriber: int, tally: Tally) -> None:
    path, ack = f"/subscriptions/{subscription_id}/pull".encode(), b""
    while True:
        answer = await line.post(path, b'{"max":100,"wait_seconds":5%b}' % ack)
        tally.note_delivered(answer, subscriber)
        receipts = _receipts_in(answer)
        ack = b',"ack":{"receipts":[%b]}' % b",".join(receipts) if receipts else b""


@dataclass(frozen=True)
class Pombo:
    url: str
    workspace: str
    api_key: str

    @contextlib.asynccontextmanager
    async def __call__(self, load: Load, tally: Tally) -> AsyncIterator[Ends]:
        lines = partial(http.lines, f"{self.url.rstrip('/')}/v1/workspaces/{self.workspace}", self.api_key)
        async with contextlib.AsyncExitStack() as stack:
            enter = stack.enter_async_context
            client = await enter(AsyncClient(self.url, self.workspace, self.api_key, retries=2))

            async def subscribe(url: str | None = None) -> str:
                batch = {"batch": {"max_events": load.webhook_batch}} if load.webhook_batch else None
                made = await client.create_subscription(TYPE, url=url, name="pombo bench", delivery=batch)
                stack.push_async_callback(_delete, client, made.subscription_id)
                return made.subscription_id

            async def count_stored() -> int:
                return (await client.stats()).published - stored_before

            consumers = []
            if load.mode == "accept":
                stored_before = (await client.stats()).published
            elif load.mode == "webhook":
                for url in await enter(http.sink(tally, load.fanout)):
                    await subscribe(url)
            else:
                for subscriber in range(load.fanout):
                    id = await subscribe()
                    consumers += [
                        partial(_pull, line, id, subscriber, tally)
                        for line in await enter(lines(load.pullers))
                    ]
            key_stem = tally.events.mark if load.keys else None
            publishers = [partial(_publish, line, key_stem) for line in await enter(lines(load.connections))]
            yield Ends(publishers, consumers, count_stored)


async def _delete(client: AsyncClient, subscription_id: str) -> None:
    try:
        await client.delete_subscription(subscription_id)
    except PomboError as error:
        error.message += f"; run `pombo subscription delete {subscription_id}` to clean up"
        raise
