"""Whatever a body holds, no content leaves the topics meant for it, and no stage crashes."""

import json
import random
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from pombo.errors import PoisonError, PomboError
from pombo.kafka import topics
from pombo.model.events import TYPE_PATTERN
from tests.support.senders import MARKER, PATHS, Line, marked, samples, translated

SAMPLES = samples("identity")

scalars = st.sampled_from(
    [None, True, 0, -1, 10**30, 1.5, 1e300, "", ".", "nan", "1e999", "\0", "\ud83d", "İ" * 200, "x" * 600]
)
names = st.sampled_from(["id", "status", "from", "type", "value", "", "\0"])
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(max_examples=20)
@given(st.integers())
def test_no_translation_shows_a_marker(seed):
    chance = random.Random(seed)
    for provider, body, type, _ in SAMPLES:
        [event] = translated(provider, marked(body, chance))

        assert event.type == type
        assert MARKER not in repr(event._replace(content=event.content and event.content._replace(json=b"")))


@settings(max_examples=25)
@given(anything)
def test_any_value_in_any_place_gives_a_valid_event_or_a_stated_refusal(value):
    for provider, sample, *_ in SAMPLES:
        body = json.loads(json.dumps(sample))
        for holder, key in list(places(body)):
            holder[key], original = value, holder[key]
            try:
                for event in translated(provider, body):
                    assert re.fullmatch(TYPE_PATTERN, event.type) and len(event.type) <= 128
                    assert len(event.data.encode()) <= 16_384 and "\\u0000" not in event.data
            except PomboError as error:
                assert error.code == "invalid_body" and holder is body
            except PoisonError as error:
                assert "not an object" in str(error)
            holder[key] = original


async def test_a_marker_reaches_only_the_messages_and_the_raw_topics(new_deployment):
    pombo = await new_deployment(POMBO_LOG_LEVEL="debug")
    await pombo.start_all()
    line, db = await Line.open(pombo, await pombo.new_tenant()), await pombo.db()
    cases = samples(line.identity)
    for seed, (provider, body, *_) in enumerate(cases + samples("no channel")):
        await line.send(provider, marked(body, random.Random(seed)))
    await line.send("meta", {"entry": [{"id": line.identity, "changes": [MARKER]}]})
    for provider in PATHS:
        assert (await line.post(provider, {MARKER: MARKER})).status_code == 400

    assert len(await line.events(*PATHS)) == len(cases)

    await pombo.read_topic("events", count=len(cases))
    await pombo.read_topic("provider.aside", count=1)
    places = {name: repr(await pombo.read_topic(name)) for name in topics.ALL}
    for (table,) in await db.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'pombo'"):
        places[f"table {table}"] = repr(
            [tuple(row) for row in await db.fetch(f"SELECT * FROM pombo.{table}")]
        )
    for role in pombo.roles:
        places[f"log of {role.name}"] = role.log.read_text()
        places[f"metrics of {role.name}"] = (await line.tenant.http.get(role.url + "/metrics")).text
    assert line.identity in places["table events"]
    assert {name for name, text in places.items() if MARKER in text} == {
        "messages",
        "provider.aside",
        *topics.PROVIDER_TOPICS,
    }
