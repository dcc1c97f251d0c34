"""What a processor holds of large events."""

from pombo.queue.messages import Message
from pombo.queue.starts import Grant
from pombo_processors.deliver.packing import Packer
from pombo_processors.deliver.prefetch import Prefetch

LARGE = b"x" * 512 * 1024


def request(envelope):
    return [Message("a", 1, 0, 0, envelope)]


def test_a_prefetch_has_room_for_fewer_large_events():
    prefetch = Prefetch()
    for _ in range(500):
        prefetch.count_request(0)
    for envelope, room in ((LARGE, 8), (b"{}", 500)):
        prefetch.fill([request(envelope)], Grant(1, 0), 0)
        assert prefetch.room(0) == room


def test_hanging_receivers_share_the_bytes_and_leave_every_other_a_request():
    free_before, packers, held = Packer.free_large_bytes, [Packer() for _ in range(12)], []
    for packer in packers:
        while packer.slots(1):
            held.append((packer, request(LARGE)))
            packer.begin(held[-1][1])
    counts = [sum(holder is packer for holder, _ in held) for packer in packers]
    assert (counts[0], counts[-1]) == (65, 1) and sum(counts) <= 128 + len(packers)
    for packer, batch in held:
        packer.end(batch, [])
    assert Packer.free_large_bytes == free_before and all(packer.slots(7) == 7 for packer in packers)
