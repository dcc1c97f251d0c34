"""What a run sends: numbered events of one size."""

import re
import secrets
from dataclasses import dataclass
from typing import Literal

TYPE = "bench.event"
MIN_SIZE = 40

_PADS = 1024


@dataclass(frozen=True)
class Load:
    mode: Literal["accept", "pull", "webhook"] = "pull"
    count: int = 20_000
    batch: int = 100
    connections: int = 8
    size: int = 256
    rate: float = 0  # events a second; 0 is as fast as they are accepted
    keys: bool = False
    fanout: int = 1
    pullers: int = 4
    patience_seconds: float = 30  # without any progress, before the rest count as missing
    webhook_batch: int | None = None  # events of a request, at most


class Events:
    """Each run marks its own, so that another's are never counted."""

    def __init__(self, size: int) -> None:
        self.mark = b"b" + secrets.token_hex(4).encode()
        self.numbers_in = re.compile(self.mark + rb"-([0-9]{9})").findall
        head = b'{"n":"%b-%%09d","pad":"' % self.mark
        room = size - len(head % 0) - len(b'"}')
        # Random and varied, so that no compression makes the events smaller than real ones.
        self._templates = [b'%b%b"}' % (head, secrets.token_hex(room).encode()[:room]) for _ in range(_PADS)]

    def data(self, numbers: range) -> list[bytes]:
        """JSON objects of exactly the size."""
        templates = self._templates
        return [templates[number % _PADS] % number for number in numbers]
