"""Each key's records come out once and in order, however little fits in memory, and a commit never claims too much."""

from collections import Counter, defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from pombo.kafka import progress
from pombo.kafka.progress import Position, Progress
from pombo.kafka.records import Record
from pombo_processors.consumer.key_queues import KeyQueues, size_of

PLACE = ("intake", 0)
MAX_BYTES = 3000


def new_record(offset, key, size_bytes=500):
    return Record(*PLACE, offset, key.encode(), bytes(size_bytes), offset)


class Run:
    def __init__(self, log):
        self.log, self.unread = log, iter(log)
        self.queues, self.by_key, self.applied = KeyQueues(MAX_BYTES), {}, defaultdict(list)
        self.pages = 0

    def read(self, count):
        for _, record in zip(range(count), self.unread, strict=False):
            self.by_key[record.key] = self.queues.add(record)

    def read_again(self, count):
        if wanted := self.queues.next_to_read_again():
            self.pages += 1
            self.queues.refill(*wanted, [each for each in self.log if each.offset >= wanted[1]][:count])

    def apply(self, key):
        if (queue := self.by_key.get(key.encode())) and (batch := queue.batch()[:2]):
            self.applied[key] += batch
            self.queues.finish(queue, len(batch))

    def check(self):
        held = [each for queue in self.by_key.values() for each in queue.records]
        assert sum(map(size_of, held)) < MAX_BYTES + max(map(size_of, self.log))
        for made in self.queues.progress().values():
            committed = progress.of_commit(made.offset, made.note())
            claimed = {each for each in self.log if each.offset < committed.next_of(each.key.decode())}
            assert claimed == {each for records in self.applied.values() for each in records}


keys = st.sampled_from("aaabc")
steps = st.tuples(st.sampled_from(["read", "read_again"]), st.integers(1, 9)) | st.tuples(
    st.just("apply"), keys
)


def test_any_history_gives_each_key_its_records_once_and_in_order():
    seen = Counter()

    @settings(max_examples=200)
    @given(
        st.lists(st.tuples(keys, st.integers(0, 2000), st.booleans()), min_size=10),
        st.lists(steps, min_size=10),
    )
    def play(records, steps):
        run = Run([new_record(2 * n + gap, key, size) for n, (key, size, gap) in enumerate(records)])
        to_the_end = [("read", 1), ("read_again", 3), *(("apply", key) for key in "abc")] * 2 * len(records)
        for step, argument in steps + to_the_end:
            getattr(run, step)(argument)
            run.check()
        for key in "abc":
            assert run.applied[key] == [each for each in run.log if each.key == key.encode()]
        assert run.queues.progress() == {PLACE: Progress(run.log[-1].offset + 1)}
        seen["read again"] += run.pages > 0

    play()
    assert seen["read again"] > 50


def test_a_key_that_never_moves_leaves_room_for_the_others():
    run = Run([*(new_record(n, "a") for n in range(100)), new_record(100, "b")])
    run.read(101)
    run.apply("b")
    assert run.queues.progress() == {PLACE: Progress(101, {"a": Position(0, 0)})}
    assert run.queues.next_to_read_again() is None


def test_a_note_that_would_be_too_long_claims_less():
    made = Progress(5000, {f"workspace-{n}": Position(10 * n, n) for n in range(1, 400)})
    committed = progress.of_commit(made.offset, made.note())
    assert len(made.note()) <= 1000 and committed.offset == 10 and len(committed.behind) > 10
    assert all(committed.next_of(key) <= made.next_of(key) for key in [*made.behind, "other"])


def test_a_note_is_ignored_once_someone_has_moved_the_offset():
    note = Progress(90, {"a": Position(40, 0)}).note()
    assert progress.of_commit(40, note).next_of("b") == 90
    for offset, metadata in (0, note), (40, "someone else's"), (40, None):
        assert progress.of_commit(offset, metadata) == Progress(offset)
