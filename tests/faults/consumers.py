"""Consumers of every kind. Each writes down what it gets, repeats too."""

import asyncio
import contextlib
import itertools
import time

import httpx
import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.faults.history import NOTICES, Arrival
from tests.faults.producers import PROVIDER_TYPE, SOURCE_TYPE
from tests.support.receiver import Reply

# Leases, of 6 s and 5 s, are shorter than a freeze.
_WEBHOOK = {"mode": "webhook", "timeout_seconds": 3}
_PULL = {"mode": "pull", "lease_seconds": 5}
_RETRY = {"initial_seconds": 0.1, "max_seconds": 1, "max_attempts": 100}

# An outage of the receiver is twice as long as all these attempts. Each outage may use two and a crash one, and an
# event that a fault holds up meets several outages, so there are some to spare.
_BREAKER = {
    **_WEBHOOK,
    "breaker": {},
    "retry": {"initial_seconds": 0.1, "max_seconds": 0.2, "max_attempts": 9},
}
_OUTAGE_SECONDS, _OUTAGE_EVERY_SECONDS = 3, 9

DOOMED, NOTIFIED, OWN_TOPIC = "doomed webhook", "notices", "own topic"
WITH_OUTAGES = {
    "breaker": (("both",), _BREAKER),
    "ordered breaker": (("line.pushed",), {**_BREAKER, "ordered": True}),
    "batched breaker": (("both", "line.pushed"), {**_BREAKER, "ordered": True, "batch": {}}),
}
CUSTOMERS = {"ana's webhook": "ana", "bia's webhook": "bia"}
SUBSCRIPTIONS = {
    "webhook": (("pushed", "both"), {**_WEBHOOK, "retry": _RETRY}),
    "ordered webhook": (("line.pushed",), {**_WEBHOOK, "retry": _RETRY, "ordered": True, "batch": {}}),
    OWN_TOPIC: (
        ("line.pushed",),
        {**_WEBHOOK, "mode": "kafka", "topic": "own", "retry": _RETRY, "ordered": True},
    ),
    DOOMED: (("doomed",), {**_WEBHOOK, "retry": {**_RETRY, "max_attempts": 2}}),
    "pull": (("pulled", "both", PROVIDER_TYPE, SOURCE_TYPE), _PULL),
    "ordered pull": (("line.pulled",), {**_PULL, "ordered": True}),
    NOTIFIED: (NOTICES, {**_PULL, "ordered": True}),
    **WITH_OUTAGES,
    **dict.fromkeys(CUSTOMERS, (("pushed", *NOTICES), {**_WEBHOOK, "retry": _RETRY, "breaker": {}})),
}
# When these get something says nothing of how soon Pombo recovered.
UNSTEADY = {DOOMED, NOTIFIED, *WITH_OUTAGES}


class _Data(msgspec.Struct):
    id: str | None = None


class _Envelope(msgspec.Struct):
    event_id: str
    data: _Data
    customer: str | None = None

    def arrival(self, seq=None):
        return Arrival(self.event_id, self.data.id, time.monotonic(), seq, self.customer)


class _Pulled(msgspec.Struct):
    messages: list[_Envelope]


class _Batch(msgspec.Struct):
    events: list[_Envelope]


class _Streamed(msgspec.Struct):
    id: str
    payload: _Data


def _arrival(body, seq=None):
    return msgspec.json.decode(body, type=_Envelope).arrival(seq)


def _arrivals_of(request):
    if "x-event-count" in request.headers:
        return [each.arrival() for each in msgspec.json.decode(request.body, type=_Batch).events]
    return [_arrival(request.body)]


def webhook(receiver, arrivals, random):
    """A receiver's answer. It refuses some requests, and keeps some under way for a fault to find."""

    def answer(request):
        receiver.requests.clear()
        if (luck := random.random()) < 0.01:
            return 500
        arrivals.extend(_arrivals_of(request))
        return Reply(delay_seconds=0.3 if luck > 0.98 else 0)

    return answer


def webhook_with_outages(receiver, arrivals, random, ended):
    """A receiver's answer. It refuses everything for some seconds, again and again, until `ended` is set."""
    began = time.monotonic() - random.uniform(0, _OUTAGE_EVERY_SECONDS)

    def answer(request):
        receiver.requests.clear()
        if (request.at - began) % _OUTAGE_EVERY_SECONDS < _OUTAGE_SECONDS and not ended.is_set():
            return 503
        arrivals.extend(_arrivals_of(request))
        return 200

    return answer


async def pull(caller, path, arrivals):
    """Acknowledges by a call of its own and in the next pull, in turns."""
    ack = None
    async with caller.http:
        for in_next_pull in itertools.cycle([False, True]):
            response = await caller.insist(f"{path}/pull", {"max": 100, "wait_seconds": 2, "ack": ack})
            messages = msgspec.json.decode(response.content, type=_Pulled).messages
            arrivals += [each.arrival() for each in messages]
            ack = {"ids": [each.event_id for each in messages]} if messages else None
            if ack and not in_next_pull:
                await caller.insist(f"{path}/ack", ack)
                ack = None
            if len(messages) < 40:
                caller.turn()
                await asyncio.sleep(0.25)


async def stream(caller, path, arrivals, opened):
    """As `EventSource` does: it resumes from the last id, and would take any status but 200 for the end."""
    headers = {}
    async with caller.http:
        while True:
            with contextlib.suppress(httpx.TransportError):
                async with caller.http.stream("GET", caller.url + path, headers=headers) as response:
                    if response.status_code != 200:
                        caller.troubles.append(f"the stream answered {response.status_code}")
                    rest = b""
                    async for chunk in response.aiter_raw():
                        *blocks, rest = (rest + chunk).split(b"\n\n")
                        for block in blocks:
                            fields = dict(line.split(b": ", 1) for line in block.split(b"\n"))
                            if b"id" in fields:
                                headers["last-event-id"] = fields[b"id"]
                                opened.set()
                            if fields.get(b"event") == b"event":
                                event = msgspec.json.decode(fields[b"data"], type=_Streamed)
                                arrivals.append(Arrival(event.id, event.payload.id, time.monotonic()))
            caller.turn()
            await asyncio.sleep(0.2)


async def topics(kafka, names, partition_count, arrivals_by_workspace):
    """One client for the whole run, so one that stops reading is a stall."""
    partitions, offsets = [TopicPartition(name, at) for name in names for at in range(partition_count)], {}
    consumer = AIOKafkaConsumer(
        bootstrap_servers=kafka,
        auto_offset_reset="earliest",
        request_timeout_ms=3000,
        metadata_max_age_ms=2000,
    )
    try:
        await consumer.start()
        consumer.assign(partitions)
        while True:
            _note_announced(await consumer.getmany(timeout_ms=1000), offsets, arrivals_by_workspace)
            await asyncio.sleep(0.1)
    finally:
        # In a task of its own, because it can hang, and can raise its own tasks' cancellation.
        await asyncio.wait([asyncio.create_task(consumer.stop())], timeout=1)


def _note_announced(batches, offsets, arrivals_by_workspace):
    for partition, records in batches.items():
        for record in records:
            # A client that is unsure of its place reads again, and that is not Pombo's repeat.
            if record.offset > offsets.get(partition, -1):
                offsets[partition], headers = record.offset, dict(record.headers)
                arrivals = arrivals_by_workspace.get(headers["ce_workspace"].decode())
                if arrivals is not None:
                    arrivals.append(_arrival(record.value, int(headers["ce_sequence"])))
