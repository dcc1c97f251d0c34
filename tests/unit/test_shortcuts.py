"""The shortcuts for ids and envelopes give what the plain way gives."""

from aiokafka.partitioner import DefaultPartitioner
from hypothesis import given
from hypothesis import strategies as st
from ulid import ULID

from pombo.kafka.partitioner import partition_of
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
    source=st.sampled_from(["100%", "100%", 'ç"},"idempotency_key":']),
    data=st.sampled_from([b"null", b'{"a": "}"}']),
    accepted_us=st.just(0),
    **dict.fromkeys(("idempotency_key", "seat", "ordering_key", "deliver_at", "customer"), optional),
)


@given(st.lists(an_event, max_size=30))
def test_shared_heads_give_each_event_its_own_envelope(batch):
    spliced = [each for run in events.runs_of(batch) for each in events.envelopes(run, "w", "o")]
    assert spliced == [events.envelope(each, "w", "o") for each in batch]


@given(st.binary(max_size=40), st.integers(1, 1000))
def test_a_key_goes_where_kafkas_default_partitioner_puts_it(key, partitions):
    every = list(range(partitions))
    assert partition_of(key, partitions) == DefaultPartitioner()(key, every, every)


@given(
    st.lists(
        st.from_regex(ids.ULID_PATTERN, fullmatch=True) | st.text("078AUé\n", min_size=25, max_size=27),
        max_size=3,
    )
)
def test_many_ids_are_checked_as_each_one_is(texts):
    assert ids.are_ulids(texts) == all(map(ids.is_ulid, texts))
