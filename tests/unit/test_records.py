"""Whatever bytes a record holds, it is read or it is poison."""

import math

import pytest

from pombo.errors import PoisonError
from pombo.kafka.records import EventBatch, Wakeup, decode_record, encode_record
from pombo.model.events import Event

BATCH = EventBatch("w", [Event("0" * 26, "a", "app", b"1", 5, "key")])


@pytest.mark.parametrize(
    ("record", "shape"),
    [
        *((encode_record(Wakeup("s", at)), Wakeup) for at in (math.nan, math.inf, -math.inf)),
        (b"\x01\x92\xa1w\xdd\xff\xff\xff\xff", EventBatch),  # promises four billion events
        (b"\x01\x93\xa1s\xc0" + b"\x91" * 100_000, Wakeup),
        (b"\x01\x91\xa1\xff", Wakeup),
    ],
    ids=["nan", "infinity", "minus infinity", "long", "deep", "not UTF-8"],
)
def test_a_record_that_would_do_harm_is_poison(record, shape):
    with pytest.raises(PoisonError):
        decode_record(record, shape)


@pytest.mark.parametrize("value", [BATCH, Wakeup("s", 1_798_000_000.5), Wakeup("s")])
def test_a_record_is_read_whole_or_not_at_all(value):
    record = encode_record(value)

    assert decode_record(record, type(value)) == value
    for size in range(len(record)):
        with pytest.raises(PoisonError):
            decode_record(record[:size], type(value))


def test_only_a_batch_with_a_customer_has_the_version_that_older_processors_set_aside():
    batch = EventBatch("w", [*BATCH.events, Event("1" * 26, "a", "app", b"1", 5, customer="acme")])

    assert (encode_record(BATCH)[0], encode_record(batch)[0]) == (1, 2)
    assert decode_record(encode_record(batch), EventBatch) == batch
