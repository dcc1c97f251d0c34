"""The busy paths' shortcuts give what the plain way gives."""

import asyncio
import itertools
import json

from hypothesis import given
from hypothesis import strategies as st
from ulid import ULID

from pombo.model import events, ids


@given(st.lists(st.tuples(st.sampled_from([0, 0, 1, 1023, 5000, -1]), st.integers(1, 100)), max_size=40))
def test_minted_ids_are_unique_ulids_of_their_time_that_ascend_with_the_clock(calls):
    mint, now_ms, minted = ids._Mint(), 1_800_000_000_000, []
    for step_ms, count in calls:
        now_ms += step_ms
        fresh = mint.at(now_ms, count)
        assert (
            {ULID.from_str(each).milliseconds for each in fresh}
            == {ids.milliseconds_of(fresh[0])}
            == {now_ms}
        )
        assert fresh == sorted(fresh) and (step_ms < 0 or not minted or minted[-1] < fresh[0])
        minted += fresh
    assert len(set(minted)) == sum(count for _, count in calls)


def test_a_millisecond_may_have_more_calls_than_the_counter_has_values():
    mint = ids._Mint()
    assert len({mint.at(1_800_000_000_000, 1)[0] for _ in range(3000)}) == 3000


optional = st.sampled_from([None, None, None, 'é"%b'])
an_event = st.builds(
    events.Event,
    id=st.sampled_from([time + rest * 16 for time in ("01JFZ0V8Q3", "01JFZ0V8Q4") for rest in "AB"]),
    type=st.sampled_from(["a", "a", "b.c"]),
    source=st.sampled_from(["100%", "100%", "ç"]),
    data=st.sampled_from([b"null", b'{"a": "}"}']),
    accepted_us=st.just(0),
    **dict.fromkeys(("idempotency_key", "seat", "ordering_key", "deliver_at"), optional),
)


@given(st.lists(an_event, max_size=30))
def test_shared_heads_give_each_event_its_own_envelope(batch):
    spliced = [
        head + each.data + b"}" for head, each in zip(events.heads(batch, "w", "o"), batch, strict=True)
    ]
    assert spliced == [events.envelope(each, "w", "o") for each in batch]


async def test_calls_that_share_a_query_each_get_their_own_answer(tenant):
    subscription = await tenant.subscribe()
    published = await tenant.publish_all([{"type": "t", "data": None}] * 300)
    await tenant.stats_reach(depth=300)
    wishes = range(1, 25)

    pulls = await asyncio.gather(
        *(tenant.pull(subscription, max=n, lease_seconds=30 + n % 2) for n in wishes)
    )
    assert [len(messages) for messages in pulls] == list(wishes)
    assert sorted(each["event_id"] for each in itertools.chain(*pulls)) == sorted(published)

    counts = await asyncio.gather(*(tenant.ack(subscription, messages) for messages in pulls * 2))
    assert [once + again for once, again in zip(counts[:24], counts[24:], strict=True)] == list(wishes)


async def test_held_answers_keep_their_order_and_survive_a_close(pombo, tenant):
    body = json.dumps({"event": {"type": "t", "data": None}})
    head = f"HTTP/1.1\r\nhost: h\r\nauthorization: Bearer {tenant.key}\r\n"
    post = f"POST /v1/workspaces/{tenant.workspace}/events {head}content-length: {len(body)}\r\n"
    reader, writer = await asyncio.open_connection("127.0.0.1", pombo.role("api").port)

    writer.write(f"{post}\r\n{body}GET /nowhere {head}\r\n{post}connection: close\r\n\r\n{body}".encode())
    answers = (await asyncio.wait_for(reader.read(), 30)).split(b"HTTP/1.1 ")[1:]
    writer.close()

    assert [(each[:3], each[-1:]) for each in answers] == [(b"202", b"}"), (b"404", b"}"), (b"202", b"}")]
