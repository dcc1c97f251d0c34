"""Bodies that take long to read are read away from the event loop, with the same result."""

import json
import os
import sys
from functools import partial

import pytest

from pombo.errors import PomboError, UnavailableError
from pombo.kafka.records import decode_record
from pombo.sources import ingest, offload, providers
from pombo.sources.providers import values
from pombo.sources.providers.interface import InboundRequest
from tests.support.senders import compact, meta_body, meta_change, waha_message


class Writes(list):
    """Stands for the producer."""

    async def send(self, topic, *record):
        self.append([record])

    async def send_many(self, topic, records):
        self.append(records)


def contents(records):
    requests = [(key, decode_record(value, InboundRequest)) for key, value, _ in records]
    return [(key, request.request_id, request.body) for key, request in requests]


@pytest.mark.parametrize(
    ("provider", "body", "is_heavy"),
    [
        ("waha", waha_message("a"), False),
        ("waha", waha_message("a", body="\\" * 300_000), True),
        ("waha", waha_message("a", _data=[[]] * 3000), True),
        ("meta", meta_body(meta_change("a", statuses=list(range(20_000)))), True),
    ],
    ids=["usual", "long", "nested", "crowded"],
)
async def test_only_a_light_body_is_parsed_on_the_loop(monkeypatch, provider, body, is_heavy):
    arguments = providers.BY_NAME[provider], {"x-webhook-request-id": "r1"}, compact(body)
    expected, writes, parsed = contents(ingest.records_of(*arguments)), Writes(), []
    monkeypatch.setattr(values, "parse", lambda body, parse=values.parse: parsed.append(body) or parse(body))

    await ingest.accept(writes, *arguments)

    assert contents(record for write in writes for record in write) == expected
    assert len(parsed) == (0 if is_heavy else 1)
    assert max(map(len, writes)) < 5000


async def test_a_childs_refusal_is_the_callers_and_its_death_is_503():
    with pytest.raises(PomboError, match="invalid_body: the body is nested too deep"):
        await offload.run(partial(values.parse, b'{"a":' * 100_000))
    with pytest.raises(UnavailableError, match="ended with 9"):
        await offload.run(partial(os._exit, 9))


def test_events_past_the_limit_are_not_even_made():
    assert len(providers.BY_NAME["meta"].split(meta_body(meta_change("a", messages=[0] * 60_000)))) == 50_001


def test_an_integer_too_long_for_an_id_is_not_written_out():
    too_long_to_write = 10 ** (sys.get_int_max_str_digits() + 1)

    assert (values.identifier(too_long_to_write), values.number(too_long_to_write)) == (None, None)
    assert values.identifier(10**512 - 1) == "9" * 512


@pytest.mark.parametrize(
    "text",
    [
        r"\ud83d\ude00",
        r"\uD83D",
        r"\ude00\ud83d",
        r"\ud83d\ud83d\ude00\ude00",
        r"\\ud83d\ude00",
        r"\\\ud83d\\",
    ],
)
def test_only_half_of_a_pair_is_replaced(text):
    body = f'{{"text": "{text}"}}'
    whole = json.loads(body)["text"].encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    assert values.parse(body.encode()) == {"text": whole}
