"""Workers whose receivers are not known to work take turns, and so leave most of the process to the healthy."""

import asyncio

_REST_SECONDS = 0.02  # after each turn that others wait for
_REST_SECONDS_AN_ATTEMPT = 0.002  # each may open a connection, and must be settled and retried


class RoundRobin:
    """A queue of workers, each known by the event that wakes it. A worker that is alone never waits."""

    def __init__(self) -> None:
        self._queue: dict[asyncio.Event, None] = {}
        self._resting = False

    def ask(self, worker: asyncio.Event) -> bool:
        """Whether it is this worker's turn. If not, it keeps its place, and is woken when it is."""
        self._queue[worker] = None
        return not self._resting and next(iter(self._queue)) is worker

    def leave(self, worker: asyncio.Event) -> None:
        if worker in self._queue:
            del self._queue[worker]
            self._wake_first()

    def end(self, worker: asyncio.Event, attempts: int) -> None:
        """The worker has had its turn, and started so many attempts."""
        del self._queue[worker]
        if self._queue:
            self._resting = True
            seconds = _REST_SECONDS + attempts * _REST_SECONDS_AN_ATTEMPT
            asyncio.get_running_loop().call_later(seconds, self._end_rest)

    def _end_rest(self) -> None:
        self._resting = False
        self._wake_first()

    def _wake_first(self) -> None:
        if self._queue and not self._resting:
            next(iter(self._queue)).set()


class NewestFirst:
    """A semaphore that serves the latest to ask, so that nobody waits for a crowd that came just before."""

    def __init__(self, places: int) -> None:
        self._free = places
        self._waiting: list[asyncio.Future[None]] = []

    async def __aenter__(self) -> None:
        if self._free:
            self._free -= 1
        else:
            self._waiting.append(place := asyncio.get_running_loop().create_future())
            await asyncio.shield(place)  # workers are cancelled only as the process ends

    async def __aexit__(self, *error: object) -> None:
        if self._waiting:
            self._waiting.pop().set_result(None)
        else:
            self._free += 1
